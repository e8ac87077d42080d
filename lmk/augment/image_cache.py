"""The image cache: all that training keeps of an image is a crop around each instance, and its pyramid."""

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor

from lmk.augment.row_store import RowStore
from lmk.augment.transfers import upload
from lmk.features.crops import cut_each, pyramid
from lmk.features.framing import Crop
from lmk.progress import Observer, Progress


class ImageCache:
    """For the device of ``boxes``. Each level is a ``RowStore``, and together they take at most ``room`` of the host.

    Args:
        images: one for each of the rows. Only one is held at a time, and it is uploaded once.
        rows: which of the ``(N, 4)`` boxes to cut, in rising order.
    """

    def __init__(
        self,
        crop: Crop,
        images: Iterable[Tensor],
        boxes: Tensor,
        rows: Tensor,
        depth: int,
        room: float,
        observer: Observer,
    ) -> None:
        self.crop, self._rows, self._rows_there = crop, rows.cpu(), upload(rows, boxes.device)
        self._levels: list[RowStore] = []
        for side in (crop.size >> level for level in range(depth)):
            self._levels.append(RowStore([len(rows), side, side], torch.int16, boxes.device, room))
            room -= self._levels[-1].host_bytes
        if not self._levels[0].is_resident:  # crops that must wait on the host are cut there
            boxes = boxes.cpu()
        windows = crop.windows(boxes[upload(rows, boxes.device)])
        for number, image in zip(range(len(rows)), _uploaded(images, boxes.device), strict=False):
            crops = cut_each([image], windows[number : number + 1], crop.size)
            for store, shrunken in zip(self._levels, pyramid(crops, depth), strict=True):
                store.append(shrunken)
            observer(Progress("reading images", number + 1, len(rows)))

    def take(self, rows: Tensor, level: int = 0) -> tuple[Tensor, Tensor]:
        """Some ``(M, S, S)`` crops, and where each of these rows is among them."""
        known = self._rows if rows.is_cpu else self._rows_there
        return self._levels[level].take(torch.searchsorted(known, rows.contiguous()))

    @property
    def host_bytes(self) -> int:
        return sum(level.host_bytes for level in self._levels)

    def is_in_file(self, level: int) -> bool:
        """Whether ``take`` reads the crops that it is asked for into new memory."""
        return self._levels[level].is_in_file

    def __getitem__(self, rows: Tensor) -> Tensor:
        crops, index = self.take(rows)
        return crops[index]


def _uploaded(images: Iterable[Tensor], device: torch.device) -> Iterator[Tensor]:
    """The instances of a group photo share one tensor, and one upload."""
    last = None
    for image in images:
        if image is not last:
            last, there = image, upload(image, device)
        yield there
