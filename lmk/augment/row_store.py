"""A tensor that may be too large for its device, and is read a few rows at a time."""

import math
import tempfile
import weakref
from collections.abc import Sequence
from typing import IO

import torch
from torch import Tensor

from lmk.augment.transfers import free_memory, upload
from lmk.errors import LmkError

_DEVICE_SHARE = 0.5  # of a GPU's free memory; the rest is for computing


class RowStore:
    """It is on the GPU if it fits there, or else in the host's memory if it fits in ``room``, or else in a file.

    From the host or the file, rows are streamed to a GPU through pinned memory.
    """

    def __init__(self, shape: Sequence[int], dtype: torch.dtype, device: torch.device, room: float) -> None:
        self.shape, self.device, self._filled = tuple(shape), device, 0
        size = math.prod(shape) * dtype.itemsize
        self.is_resident = size <= (room if device.type == "cpu" else _DEVICE_SHARE * free_memory(device))
        self._file: IO[bytes] | None = None
        if not self.is_resident and size > room:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115 - closed with the store
            weakref.finalize(self, self._file.close)
        self._rows = torch.empty(
            0 if self._file else shape[0], *shape[1:], dtype=dtype, device=device if self.is_resident else "cpu"
        )

    def __len__(self) -> int:
        return self._filled

    @property
    def is_in_file(self) -> bool:
        return self._file is not None

    @property
    def host_bytes(self) -> int:
        return self._rows.nbytes if self._rows.is_cpu else 0

    def append(self, rows: Tensor) -> None:
        if self._file is None:
            self._rows[self._filled : self._filled + len(rows)] = upload(rows, self._rows.device)
        else:
            try:
                self._file.write(rows.cpu().contiguous().numpy().data)
                self._file.flush()
            except OSError as error:
                problem = f"{tempfile.gettempdir()}: cannot hold the training data that does not fit in memory"
                raise LmkError(
                    f"{problem} ({error.strerror}); set TMPDIR to another folder, or raise memory"
                ) from error
        self._filled += len(rows)

    def take(self, numbers: Tensor) -> tuple[Tensor, Tensor]:
        """On the device: some rows, and where each of these is among them. Numbers on the host never cost a wait."""
        if self.is_resident:
            return self._rows, upload(numbers, self.device)
        numbers, index = numbers.cpu().unique(return_inverse=True)
        rows = torch.empty(len(numbers), *self.shape[1:], dtype=self._rows.dtype, pin_memory=self.device.type == "cuda")
        if self._file is None:
            torch.index_select(self._rows, 0, numbers, out=rows)
        else:
            for number, row in zip(numbers.tolist(), rows.numpy(), strict=True):
                self._file.seek(number * row.nbytes)
                self._file.readinto(row.data)  # type: ignore[attr-defined]
        return upload(rows, self.device), upload(index, self.device)
