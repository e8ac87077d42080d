import errno

import pytest
import torch

from lmk import LmkError
from lmk.augment.row_store import RowStore
from lmk.augment.transfers import upload
from tests.support.device_waits import WaitCounter
from tests.support.simulated_device import DEVICE

CPU = torch.device("cpu")
VALUES, NUMBERS = torch.arange(60, dtype=torch.float16).view(10, 2, 3), torch.tensor([7, 0, 7, 9, 2])


def filled(device, room):
    store = RowStore(VALUES.shape, VALUES.dtype, device, room)
    for part in VALUES.split(4):
        store.append(upload(part, device))
    return store


@pytest.mark.parametrize(("room", "host_bytes"), [(120, 120), (119, 0)])
def test_rows_past_the_room_go_to_a_file(room, host_bytes, device, monkeypatch):
    monkeypatch.setattr("lmk.augment.row_store.free_memory", lambda _: 0)
    store = filled(device, room)
    rows, index = store.take(NUMBERS)
    assert rows[index].cpu().equal(VALUES[NUMBERS]) and rows.device.type == device.type
    assert (len(store), store.host_bytes, store.is_in_file) == (10, host_bytes, not host_bytes)


@pytest.mark.parametrize(("free", "room", "sent"), [(240, 0, 10), (239, 120, 4), (239, 0, 4)])
def test_a_device_keeps_what_fits_and_is_sent_the_rest_without_a_wait(free, room, sent, monkeypatch):
    monkeypatch.setattr("lmk.augment.row_store.free_memory", lambda _: free)
    with WaitCounter() as counter:
        store, before = filled(DEVICE, room), counter.waits
        rows, index = store.take(NUMBERS)
        assert (counter.waits, len(rows), rows.device) == (before, sent, DEVICE)
        assert rows[index].cpu().equal(VALUES[NUMBERS])


def test_a_full_disk_is_told_in_one_line(monkeypatch):
    def write(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    store = RowStore(VALUES.shape, VALUES.dtype, CPU, 0)
    monkeypatch.setattr(store._file, "write", write)
    with pytest.raises(LmkError, match=r"No space left on device\); set TMPDIR"):
        store.append(VALUES)
