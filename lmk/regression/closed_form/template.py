"""Learning a closed-form cascade's score: a linear template that tells its right fits from wrong ones."""

import math

import torch
from torch import Tensor

from lmk.augment.clutter import clutter
from lmk.augment.image_cache import ImageCache
from lmk.augment.photometric import grainy
from lmk.augment.transfers import upload
from lmk.features.constants import WHITE
from lmk.features.crops import cut
from lmk.geometry import turned
from lmk.regression.cascade import Cascade
from lmk.training.run import Run

MOST_INSTANCES = 128
_COPIES, _TURNS = 3, 6
_RIGHT, _WRONG = 0.1, 0.2  # object sizes from its labels. A fit between the two teaches nothing
_TILT = 0.25  # radians, the most that a grainy copy starts from upright
_PICTURES, _SIDE, _VIEWS = 64, 256, 4  # of clutter
_AT_ONCE = 16
_RIDGE = 2


def trial_fits(cascade: Cascade, cache: ImageCache, instances: Tensor, truth: Tensor, size: float, run: Run) -> Tensor:
    """Fit each instance from its box, in a grainy copy from rolls near upright, and from rolls far from upright.

    Args:
        truth: ``(n, K, 2)``, those instances' shapes.
    Returns:
        ``(n, 1 + _COPIES + _TURNS, S, 128)``: the last descriptors, or zeros for a wrong grainy or right turned fit.
    """
    grain = upload(torch.randn([cascade.crop.size] * 2, generator=run.generator()), truth.device)

    def fits(part: slice) -> Tensor:
        crops, shares = cache[instances[part]], instances[part, None] * 0.618 % 1  # alike in any number of processes

        def tried(crops: Tensor, first: float, last: float, count: int) -> tuple[Tensor, Tensor]:
            """From so many rolls in that range: the descriptors, and the mean errors in object sizes."""
            rolls = first + (last - first) / count * (torch.arange(count, device=crops.device) + shares).flatten()
            rows = torch.arange(len(crops), device=crops.device).repeat_interleave(count)
            estimate, features = cascade.last_step(crops, cascade.start(turned(rolls)), rows)
            errors = (estimate.in_box_units() - truth[part][rows]).norm(dim=2).mean(1) / size
            return features.unflatten(0, (-1, count)), errors.view(-1, count, 1, 1)

        near, errors = tried(grainy(crops, shares[..., None], grain).clamp(0, WHITE).short(), -_TILT, _TILT, _COPIES)
        far, misses = tried(crops, math.pi / 4, 1.75 * math.pi, _TURNS)
        return torch.cat([cascade.last_step(crops)[1][:, None], near * (errors < _RIGHT), far * (misses > _WRONG)], 1)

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
        return cascade.last_step(crops)[1]

    return torch.cat(list(run.batcher.each("learning the score", fits, count, _AT_ONCE)))


def fit_template(own: Tensor, others: Tensor) -> tuple[Tensor, Tensor]:
    """A ridge regression from descriptors to 1 or 0. It has no bias, so a row of zeros changes nothing.

    Args:
        own: the training instances' ``trial_fits``. The ``others`` are the ``clutter_fits``.
    Returns:
        The ``(S, 128)`` weights, and what each instance's first fit would get if that instance had been left out.
    """
    (count, each), inputs = own.shape[:2], torch.cat([own.flatten(0, 1), others]).flatten(1).nan_to_num(0, 0, 0)
    rows = torch.arange(len(inputs), device=inputs.device)
    targets = ((rows < count * each) & (rows % each < each - _TURNS)).float()
    kernel = inputs @ inputs.T
    kernel.diagonal().add_(_RIDGE * (kernel.diagonal().mean() - kernel.mean()) + 1e-3)
    inverse = torch.linalg.inv_ex(kernel).inverse
    duals, groups = inverse @ targets, rows[: count * each].view(count, each)
    residuals = torch.linalg.solve_ex(inverse[groups[:, :, None], groups[:, None]], duals[groups][..., None]).result
    return (duals @ inputs).view(own.shape[2:]), 1 - residuals[:, 0, 0]
