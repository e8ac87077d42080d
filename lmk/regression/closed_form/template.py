"""Learning a closed-form cascade's score: a linear template that tells its right fits from wrong ones."""

import math
from collections import deque

import torch
from torch import Tensor

from lmk.augment.clutter import clutter
from lmk.augment.image_cache import ImageCache
from lmk.augment.transfers import upload
from lmk.features.constants import WHITE
from lmk.features.crops import cut
from lmk.geometry import affine, identity
from lmk.regression.cascade import Cascade, Estimate
from lmk.training.run import Run

MOST_INSTANCES = 200
_TURNS = 3
_RIGHT, _WRONG = 0.1, 0.2  # object sizes from its labels. A fit between the two teaches nothing
_GRAIN = 0.25  # the most, as a share of a crop's deviation
_PICTURES, _SIDE, _VIEWS = 64, 256, 4  # of clutter
_AT_ONCE = 16
_RIDGE = 0.3


def trial_fits(cascade: Cascade, cache: ImageCache, instances: Tensor, truth: Tensor, size: float, run: Run) -> Tensor:
    """Fit each instance upright in a grainy copy, as another camera would give it, and from rolls far from upright.

    Args:
        truth: ``(n, K, 2)``, those instances' shapes.
    Returns:
        ``(n, 1 + _TURNS, S, 128)``: the last descriptors. Zeros replace a wrong grainy fit, and a right turned one.
    """
    grain = upload(torch.randn([cascade.crop.size] * 2, generator=run.generator()), truth.device)

    def fits(part: slice) -> Tensor:
        some, shapes = instances[part], truth[part]
        crops, count = cache[some], len(some)
        shares, rows = some * 0.618 % 1, torch.arange(count, device=some.device)  # alike in any number of processes
        grainy = (crops + grain * (_GRAIN * shares * crops.float().std((1, 2)))[:, None, None]).clamp(0, WHITE)
        estimate, upright = _last_step(cascade, grainy.short(), identity(count, some.device), rows)
        right = (estimate.in_box_units() - shapes).norm(dim=2).mean(1) < _RIGHT * size

        steps = (torch.arange(_TURNS, device=some.device) + shares[:, None]).flatten() / _TURNS
        rolls, rows = math.pi / 4 + 1.5 * math.pi * steps, rows.repeat_interleave(_TURNS)
        estimate, turned = _last_step(
            cascade, crops, affine(rolls.cos(), shapes.new_zeros(len(rows), 2), rolls.sin()), rows
        )
        wrong = (estimate.in_box_units() - shapes[rows]).norm(dim=2).mean(1) > _WRONG * size
        turned = (turned * wrong[:, None, None]).unflatten(0, (count, _TURNS))
        return torch.cat([(upright * right[:, None, None])[:, None], turned], 1)

    return torch.cat(list(run.batcher.each("learning the score", fits, len(instances), _AT_ONCE)))


def clutter_fits(cascade: Cascade, run: Run) -> Tensor:
    """``(n, S, 128)``: the last descriptors of fits to pictures that hold no object."""
    device, size, count, generator = cascade.mean.device, cascade.crop.size, _PICTURES * _VIEWS, run.generator()
    pictures = upload(clutter(_PICTURES, _SIDE, generator)[:, None], device)
    draws = torch.rand(count, 3, generator=generator)
    sides = _SIDE * (0.5 + draws[:, :1] / 2)
    windows = upload(torch.cat([(_SIDE - sides) * draws[:, 1:], sides / size], 1), device)

    def fits(some: slice) -> Tensor:
        crops = cut(pictures, torch.arange(some.start, some.stop, device=device) % _PICTURES, windows[some], size)
        return _last_step(cascade, crops, identity(len(crops), device), None)[1]

    return torch.cat(list(run.batcher.each("learning the score", fits, count, _AT_ONCE)))


def fit_template(fits: Tensor, trials: Tensor, others: Tensor) -> tuple[Tensor, Tensor]:
    """A ridge regression from descriptors to 1 or 0. It has no bias, so a row of zeros changes nothing.

    Args:
        fits: ``(n, S, 128)``, of the training instances, with their ``trial_fits`` and the ``clutter_fits``.
    Returns:
        The ``(S, 128)`` weights, and what each of the fits would get if its instance had been left out.
    """
    own = torch.cat([fits[:, None], trials], 1)
    (count, each), inputs = own.shape[:2], torch.cat([own.flatten(0, 1), others]).flatten(1).nan_to_num(0, 0, 0)
    rows = torch.arange(len(inputs), device=inputs.device)
    targets = ((rows < count * each) & (rows % each < each - _TURNS)).float()
    kernel = inputs @ inputs.T
    kernel.diagonal().add_(_RIDGE * (kernel.diagonal().mean() - kernel.mean()) + 1e-3)
    inverse = torch.linalg.inv_ex(kernel).inverse
    duals, groups = inverse @ targets, rows[: count * each].view(count, each)
    residuals = torch.linalg.solve_ex(inverse[groups[:, :, None], groups[:, None]], duals[groups][..., None]).result
    return (duals @ inputs).view(fits.shape[1:]), 1 - residuals[:, 0, 0]


def _last_step(cascade: Cascade, crops: Tensor, frames: Tensor, index: Tensor | None) -> tuple[Estimate, Tensor]:
    return deque(cascade.steps(crops, cascade.start(frames), index), 1)[0]
