"""The model. As in MTCNN and PCN, a proposal network scans a pyramid, and a refinement network judges what it finds."""

import copy
import math
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from lmk.backend import batch_size, full_precision
from lmk.errors import require
from lmk.features.crops import halve_reference
from lmk.geometry import affine, scale_of, transform
from lmk.locate.convolutional.network import SIDE, WINDOW, Network, corrected
from lmk.locate.locator import Room
from lmk.locate.scanning import Proposals, Scanner, constant
from lmk.training.run import Tensors, under

STRIDE = 8  # pixels between the windows of a scan
SMALLEST_SIDE = 14  # of the boxes that a level is for. The largest have twice that
_LEAST = 10  # pixels across the last level
_MOST_WINDOWS = 4096  # that a scan proposes
_SAME_WINDOW, _SAME_PLACE = 0.6, 0.3  # the overlap past which one is dropped: before the last pass, and after it
_USUAL_LENIENCE, _MOST_LENIENCE = 0.75, 8
# In a crowd, neighbours fill the windows and lower their scores. So this many finds call for a more lenient scan.
_CROWD, _CROWD_LENIENCE = 12, 3
_WINDOWS_A_PROPOSAL = 16  # that are refined, where the number of proposals is limited


class ConvolutionalLocator(Scanner):
    """
    Args:
        thresholds: ``(3,)``, the least logits to keep: after the scan, and after each of two passes of refinement.
        framing: ``(4,)``, a last correction of every pose, as a network gives one.
        lenience: what is taken off the first threshold at each level, whose windows are ever fewer.
    """

    part_type, tells_roll = "convolutional", True

    def __init__(
        self,
        proposal: Network,
        refinement: Network,
        thresholds: Tensor,
        framing: Tensor,
        aspect: float,
        lenience: float = _USUAL_LENIENCE,
    ) -> None:
        super().__init__(SMALLEST_SIDE, aspect)
        require((thresholds.shape, framing.shape) == ((3,), (4,)), "a tensor of its locator is of the wrong shape")
        require(math.prod(layer.stride for layer in proposal) == STRIDE, f"its locator's stride is not {STRIDE}")
        require(0 <= lenience <= _MOST_LENIENCE, "its locator's lenience is out of range")
        self.proposal, self.refinement, self.lenience = proposal, refinement, lenience
        self.thresholds: Tensor = nn.Buffer(thresholds)
        self.framing: Tensor = nn.Buffer(framing)

    def describe(self) -> dict[str, Any]:
        strides = {name: [layer.stride for layer in getattr(self, name)] for name in ("proposal", "refinement")}
        return {**strides, "aspect": self.aspect, "lenience": self.lenience}

    @classmethod
    def build(cls, description: dict[str, Any], tensors: Tensors) -> Self:
        first, second = (Network.of(description[key], under(f"{key}.", tensors)) for key in ("proposal", "refinement"))
        lenience = description.get("lenience", _USUAL_LENIENCE)
        return cls(first, second, tensors["thresholds"], tensors["framing"], description["aspect"], lenience)

    def reframed(self, scale: float, shift: Tensor) -> Self:
        """A copy for another convention of boxes, in whose box units a point p lies at ``scale * p + shift``."""
        framing, other = self.framing.cpu(), copy.deepcopy(self)
        centre = framing[:2] - shift.cpu() / scale * framing[2].exp()
        other.framing = torch.cat([centre, framing[2:3] - math.log(scale), framing[3:]]).to(self.framing)
        return other

    def scan(self, pictures: Tensor, room: Room | None) -> Proposals:
        if min(pictures.shape[1:]) < _LEAST:
            return Proposals.none(len(pictures), pictures.device)
        levels = [pictures]
        while min(levels[-1].shape[1:]) >= 2 * _LEAST:
            levels.append(halve_reference(levels[-1]))
        levels = [level.float() for level in levels]
        with full_precision(pictures.device):
            windows, numbers = self._windows(levels)
            found = self._find(levels, windows, self.thresholds[0] - self.lenience * numbers, room)
            crowded = (found.scores > 0).sum(1, keepdim=True) >= _CROWD
            if bool(crowded.any()) if room is None else room.most >= _CROWD:
                least = self.thresholds[0] - _CROWD_LENIENCE * crowded
                found = self._find(levels, windows, least - self.lenience * numbers, room)
        return Proposals(corrected(found.poses.flatten(0, 1), self.framing[None]).view_as(found.poses), found.scores)

    def _windows(self, levels: list[Tensor]) -> tuple[Proposals, Tensor]:
        """What the proposal network makes of every window, and the number of each one's level."""
        outputs, poses, numbers = [], [], []
        for number, level in enumerate(levels):
            grid = self.proposal(padded(level))
            places = torch.meshgrid(
                [torch.arange(count, device=grid.device) for count in grid.shape[1:3]], indexing="ij"
            )
            outputs.append(grid.flatten(1, 2))
            poses.append(window_poses(torch.stack(places, 2).flatten(0, 1), number))
            numbers.append(grid.new_full([len(poses[-1])], number))
        return _judged(torch.cat(poses).expand(len(grid), -1, -1, -1), torch.cat(outputs, 1)), torch.cat(numbers)

    def _find(self, levels: list[Tensor], windows: Proposals, least: Tensor, room: Room | None) -> Proposals:
        found = _above(windows, least).best(_MOST_WINDOWS)
        at_once = max(2 * batch_size(least.device) // len(found.scores), 1)
        for threshold in self.thresholds[1:]:
            poses, scores = found.distinct(_SAME_WINDOW, room and Room(room.most * _WINDOWS_A_PROPOSAL, room.full))
            outputs = torch.cat([self._refined(levels, some) for some in poses.split(at_once, 1)], 1)
            found = _above(_judged(poses, outputs), torch.where(scores.isneginf(), torch.inf, threshold))
        return found.distinct(_SAME_PLACE, room)

    def _refined(self, levels: list[Tensor], poses: Tensor) -> Tensor:
        """``(B, n, 5)``: the refinement network's outputs."""
        return self.refinement(_patches(levels, poses))[:, 0, 0].unflatten(0, poses.shape[:2])


def _judged(poses: Tensor, outputs: Tensor) -> Proposals:
    """From the poses of a batch's windows, and a network's outputs for them."""
    changed = corrected(poses.flatten(0, 1), outputs.flatten(0, 1)[:, 1:])
    return Proposals(changed.unflatten(0, poses.shape[:2]), outputs[..., 0])


def _above(found: Proposals, least: Tensor) -> Proposals:
    return found._replace(scores=torch.where(found.scores > least, found.scores, -torch.inf))


def padded(levels: Tensor) -> Tensor:
    """``(N, H, W)`` with the border repeated, so that a window is centred on each square of ``STRIDE`` pixels."""
    margin, (height, width) = (WINDOW - STRIDE) // 2, levels.shape[1:]
    margins = [margin, margin + -width % STRIDE, margin, margin + -height % STRIDE]
    return functional.pad(levels.float(), margins, "replicate")


def window_poses(places: Tensor, level: int) -> Tensor:
    """Of the windows in these ``(n, 2)`` rows and columns, in the first level's pixels from its top left edge."""
    centres = (places.flip(1) + 0.5) * (STRIDE << level)
    return affine(torch.full_like(centres[:, 0], SIDE << level), centres)


def level_for(poses: Tensor, count: int) -> Tensor:
    """Of ``count``, the one on which a window's pixels lie from 1 to 2 apart."""
    return (scale_of(poses) / SIDE).log2().floor().clamp(0, count - 1).long()


def window_places(count: int, device: torch.device | None = None) -> Tensor:
    """``(count * count, 2)`` in box units, row by row, from a window's first pixel to its last."""
    steps = torch.linspace(-1, 1, count, dtype=torch.float32, device=device) * ((WINDOW - 1) / 2 / SIDE)
    return torch.stack(torch.meshgrid(steps, steps, indexing="xy"), 2).flatten(0, 1)


def _patches(levels: list[Tensor], poses: Tensor) -> Tensor:
    """``(B * n, WINDOW, WINDOW)`` at ``(B, n, 2, 3)`` poses, sampled bilinearly and rounded. The border repeats."""
    flat = poses.flatten(0, 1)
    places = transform(flat, window_places(WINDOW, flat.device)[None]).unflatten(0, poses.shape[:2])
    patches, numbers = places.new_zeros(places.shape[:3]), level_for(flat, len(levels)).view(*poses.shape[:2], 1)
    for number, level in enumerate(levels):
        sides = constant([2 / 2**number / side for side in level.shape[:0:-1]], flat.device)
        samples = functional.grid_sample(level[:, None], places * sides - 1, padding_mode="border", align_corners=False)
        patches = torch.where(numbers == number, samples[:, 0], patches)
    return patches.round_().view(len(flat), WINDOW, WINDOW)
