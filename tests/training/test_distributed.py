"""What torchrun's processes refuse. ``tests/workflows/test_resuming.py`` has them train together."""

import pytest
import torch

from lmk import LmkError
from lmk.training.distributed import init_distributed


@pytest.mark.parametrize(("name", "message"), [("cuda", "each process needs a GPU; give at most 2"), ("mps", "share")])
def test_processes_without_a_device_each_are_refused(name, message, monkeypatch):
    for key, value in ("WORLD_SIZE", "4"), ("LOCAL_WORLD_SIZE", "4"), ("LOCAL_RANK", "0"):
        monkeypatch.setenv(key, value)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    with pytest.raises(LmkError, match=message), init_distributed(torch.device(name)):
        pass
