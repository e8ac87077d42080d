"""Training the landmarks' U-Net."""

import math
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from lmk.features.unet import FEWEST_LEVELS, STRIDE
from lmk.heatmap.unet.network import HeatmapUNet, Maps
from lmk.heatmap.unet.views import Decoys, PosedViews, UNetSettings, view_size
from lmk.training.body_frames import BodyFrames
from lmk.training.examples import Examples
from lmk.training.folds import Folds
from lmk.training.run import Run
from lmk.training.unet import train_in_two_cycles

_COARSEST = 4  # cells along the longer side: a level with fewer would see nothing more
_VOTERS, _PEAK_DEVIATION = 4, 0.65  # cells: along a side of the square around a landmark; of its peak
_VOTE_WEIGHT, _ERROR_WEIGHT, _IDENTITY_WEIGHT = 0.5, 0.05, 0.3


def train_heatmap_unet(
    examples: Examples,
    frames: BodyFrames,
    folds: Folds,
    identities: Tensor,
    decoys: Decoys,
    settings: UNetSettings,
    run: Run,
) -> tuple[HeatmapUNet, HeatmapUNet]:
    """One that has not seen the validation fold, and the final one.

    Args:
        identities: ``(N,)``, the number of each instance's individual, or -1.
    """
    size, scale = view_size(examples, frames, settings.resolution)
    widths = settings.widths[: max(int(math.log2(max(size) / (_COARSEST * STRIDE))) + 1, FEWEST_LEVELS)]
    build = partial(HeatmapUNet, widths, size, scale, frames.shapes.shape[1], int(identities.max()) + 1, True)
    with run.computing():
        views = PosedViews(examples, frames, folds, identities, decoys, size, scale, settings, run)
    return train_in_two_cycles("U-Net", build, _loss, views, settings, run)


def _loss(network: HeatmapUNet, maps: Maps, points: Tensor, unsure: Tensor, identities: Tensor) -> Tensor:
    """Cross-entropy over the cells and "hidden", the votes' distance, and a Laplace likelihood for their errors.

    Args:
        points: ``(N, K, 2)`` from the picture's centre, NaN where hidden.
        unsure: ``(N, K)``, true where nothing is known.
    """
    logits, steps = maps.logits.float(), torch.arange(_VOTERS, device=points.device)
    seen, lines, weights = points[..., 0].isfinite(), [], []
    for along, side in zip(points.nan_to_num().unbind(2), network.size[::-1], strict=True):
        place, count = along / STRIDE + (side / STRIDE - 1) / 2, side // STRIDE
        seen = seen & (along.abs() < side / 2 + 1)
        lines.append((place.floor().long() - (_VOTERS // 2 - 1)).clamp(0, count - _VOTERS)[..., None] + steps)
        weights.append((-((lines[-1] - place[..., None]) / _PEAK_DEVIATION).square() / 2).clamp(min=-30).softmax(2))
    cells = (lines[1][..., None] * (network.size[1] // STRIDE) + lines[0][..., None, :]).flatten(2)
    shares = (weights[1][..., None] * weights[0][..., None, :]).flatten(2) * seen[..., None]
    entropy = functional.softplus(logits.logsumexp(2)) - (logits.gather(2, cells) * shares).sum(2)
    places, log_errors = network.votes(maps, cells)
    misses = ((places - points.nan_to_num()[:, :, None]).square().sum(3) + 0.01).sqrt()
    votes = _VOTE_WEIGHT * misses + _ERROR_WEIGHT * (misses.detach() * (-log_errors).exp() + log_errors)
    named = identities[:, None] == torch.arange(maps.identities.shape[1], device=points.device)
    naming = -(maps.identities.float().log_softmax(1) * named).sum(1).mean()
    return (entropy * ~unsure + (votes * shares).sum(2)).mean() + _IDENTITY_WEIGHT * naming
