"""Square grey crops and their pyramids: the only step that reads the user's pixels."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, islice

import torch
from torch import Tensor

from lmk import core
from lmk.backend import kernels_for
from lmk.features.constants import LUMA, WHITE, gain
from lmk.features.kernels.examples import cut_examples, halve_examples
from lmk.features.kernels.twins import Twins
from lmk_runtime.core import View, view_pixels

_WEIGHTS_AT_ONCE = 1 << 24
_STACKED_BYTES = 1 << 27


def cut(images: Tensor, index: Tensor, windows: Tensor, size: int, out: Tensor | None = None) -> Tensor:
    """Cut crops from a batch with the device's fused kernel. ``cut_reference`` defines the result."""
    if kernels_for(images.device) == "core":
        return _cut_in_core(*views_of(images, index), windows, size, out)
    crops = CUT.attempt(images.device, lambda: CUT.kernel(images, index, windows, size, out))
    if crops is None:
        crops = cut_reference(images, index, windows, size)
        return crops if out is None else out.copy_(crops)
    return crops


def cut_each(images: Sequence[Tensor], windows: Tensor, size: int, out: Tensor | None = None) -> Tensor:
    """One crop from each ``(1|3, H, W)`` image, of any sizes, on the device of ``windows``."""
    device = windows.device
    if kernels_for(device) == "core":
        return _cut_in_core(*views_of(images), windows, size, out)
    crops = torch.empty(len(images), size, size, dtype=torch.int16, device=device) if out is None else out
    photos = [list(group) for _, group in groupby(images, key=id)]  # a group photo is uploaded once
    counts, done = (len(photo) for photo in photos), 0
    for run in runs_of_frames((photo[0] for photo in photos), lambda image: _STACKED_BYTES // image.nbytes):
        numbers = [number for number in range(len(run)) for _ in range(next(counts))]
        if len(run) in (1, len(numbers)):  # as usual, and then the index need not be uploaded
            index = torch.arange(len(run), device=device).expand(len(numbers))
        else:
            index = torch.tensor(numbers).to(device)
        rows, done = slice(done, done + len(numbers)), done + len(numbers)
        cut(stacked(run, device), index, windows[rows], size, crops[rows])
    return crops


def runs_of_frames(images: Iterable[Tensor], most: Callable[[Tensor], int]) -> Iterator[list[Tensor]]:
    """The images in their order, as runs of one shape and type. A run has at most ``most(its first image)``."""
    for _, alike in groupby(images, lambda image: (image.shape, image.dtype)):
        for first in alike:
            yield [first, *islice(alike, max(most(first) - 1, 0))]  # noqa: B031 - the group is taken a run at a time


def stacked(run: Sequence[Tensor], device: torch.device) -> Tensor:
    """Each is uploaded as it lies in memory, since reordering its channels is far quicker on the device."""
    return run[0].to(device)[None] if len(run) == 1 else torch.stack([image.to(device) for image in run])


def views_of(images: Sequence[Tensor] | Tensor, index: Tensor | None = None) -> tuple[list[View], Tensor]:
    """The core's views of ``(1|3, H, W)`` images, and the int32 number of each instance's view."""
    if index is not None:
        used, numbers = index.unique(return_inverse=True)
        return [view_pixels(images[row].numpy(force=True).transpose(1, 2, 0)) for row in used.tolist()], numbers.int()
    views = [view_pixels(image.numpy(force=True).transpose(1, 2, 0)) for image in images]
    return views, torch.arange(len(views), dtype=torch.int32)


def _cut_in_core(views: list[View], index: Tensor, windows: Tensor, size: int, out: Tensor | None) -> Tensor:
    assert size % 16 == 0, "the core writes whole vectors"
    crops = torch.empty(len(index), size, size, dtype=torch.int16) if out is None else out
    core.crop(b"".join(described for described, _ in views), index, windows, size, size, crops)
    return crops


def cut_reference(images: Tensor, index: Tensor, windows: Tensor, size: int) -> Tensor:
    """Each crop pixel is the mean grey of the square that it covers, widened to at least one image pixel.

    That is area averaging when shrinking, and bilinear interpolation when enlarging. The border repeats outward.

    Args:
        images: ``(B, 1|3, H, W)``, uint8 or float32 from 0 to 1.
        index: ``(N,)``, each crop's image, from 0 to B - 1.
        windows: ``(N, 3)``: the crop's left and top edges in the image, and the image pixels to one of its own.
    Returns:
        ``(N, size, size)`` int16, from 0 to ``WHITE``.
    """
    grey, (height, width) = grey_of(images), images.shape[2:]
    at_once = max(1, _WEIGHTS_AT_ONCE // (max(height, size) * max(width, size)))
    parts = zip(index.split(at_once), windows.split(at_once), strict=True)
    return torch.cat([resampled(grey, *part, size) for part in parts])


def grey_of(images: Tensor) -> Tensor:
    """``(B, H, W)``, from 0 to ``WHITE``."""
    grey = images[:, 0].float()
    if images.shape[1] == 3:
        grey = LUMA[0] * grey + LUMA[1] * images[:, 1].float() + LUMA[2] * images[:, 2].float()
    return grey * gain(images.dtype)


def resampled(grey: Tensor, index: Tensor, windows: Tensor, size: int) -> Tensor:
    down = _coverage(windows[:, 1], windows[:, 2], size, grey.shape[1])
    across = _coverage(windows[:, 0], windows[:, 2], size, grey.shape[2])
    return (down @ grey[index] @ across.mT + 0.5).nan_to_num().clamp(0, WHITE).to(torch.int16)


def _coverage(edge: Tensor, step: Tensor, size: int, length: int) -> Tensor:
    """``(N, size, length)``: the share of each crop pixel that falls on each image pixel, along one axis."""
    span = step.clamp(min=1)[:, None, None]
    centres = edge[:, None] + step[:, None] * (torch.arange(size, device=edge.device) + 0.5)
    borders = torch.arange(length - 1, device=edge.device) + 0.5
    before = ((borders - centres[..., None]) / span + 0.5).clamp(0, 1)
    ends = before.new_zeros(edge.shape[0], size, 1)
    return torch.cat([ends, before, ends + 1], 2).diff(dim=2)


def pyramid(crops: Tensor, levels: int) -> list[Tensor]:
    """The crops, then blurred ones of half the side, a quarter, …"""
    scales = [crops]
    while len(scales) < levels:
        scales.append(halve(scales[-1]))
    return scales


def halve(crops: Tensor) -> Tensor:
    """Halve with the device's fused kernel. ``halve_reference`` defines the result."""
    if kernels_for(crops.device) == "core":
        size = crops.shape[1]
        core.halve(crops, size, halves := torch.empty(len(crops), size // 2, size // 2, dtype=torch.int16))
        return halves
    return HALVE(crops.device, crops)


def halve_reference(crops: Tensor) -> Tensor:
    """Blur ``(N, S, S)`` with [1, 3, 3, 1] / 8 along both axes, and keep every other pixel. S is even."""
    sums = crops.int()
    for _ in range(2):
        padded = torch.cat([sums[:, :1], sums, sums[:, -1:]], 1)
        sums = (padded[:, :-3:2] + 3 * (padded[:, 1:-2:2] + padded[:, 2:-1:2]) + padded[:, 3::2]).mT
    return ((sums + 32) // 64).to(torch.int16).contiguous()


CUT = Twins("crop", "lmk.features.kernels.crops_triton.cut", cut_reference, cut_examples, 4)
HALVE = Twins("pyramid", "lmk.features.kernels.crops_triton.halve", halve_reference, halve_examples, 0)
