"""Calibrating expected errors on validation instances.

A confidence head learns from instances that the cascade was trained on, so it underestimates the errors on new ones.
"""

import torch
from torch import Tensor, nn

CALIBRATION_INPUTS = 3
FLOOR = 1e-4  # keeps an input's logarithm finite

_TRUSTED = 2.5  # standard deviations; an input beyond them says no more
_RIDGE = 10  # instances' worth of belief that the confidence head is right
_TRUSTED_FROM = 10  # with this many validation instances, a landmark's own scale counts as much as the common one
_TEMPERING = -0.45  # the power that suited held-out radiographs
_GROSS = 4, 20  # an instance's error, in median ones: below the first it is never gross, and above the second always
_GROSS_POINT = 2.5  # a single point's error varies this much more


class UncertaintyCalibration(nn.Module):
    """A factor on all of an instance's expected errors: a product of powers of its ``calibration_inputs``.

    Args:
        powers: ``(3,)``.
        least, most: ``(3,)``: the limits on the inputs' logarithms.
        bias: ``(1,)``, on the factor's.
    """

    def __init__(self, powers: Tensor, least: Tensor, most: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.powers: Tensor = nn.Buffer(powers)
        self.least: Tensor = nn.Buffer(least)
        self.most: Tensor = nn.Buffer(most)
        self.bias: Tensor = nn.Buffer(bias)

    @classmethod
    def fitted(cls, inputs: Tensor, true: Tensor, expected: Tensor) -> "UncertaintyCalibration":
        """From ``(n, 3)`` inputs and ``(n,)`` errors. It leaves the expected ones with the true ones' mean."""
        usual, spread = inputs.mean(0), inputs.std(0, correction=0) + 1e-3
        scaled, logs = ((inputs - usual) / spread).clamp(-_TRUSTED, _TRUSTED), ((true + FLOOR) / expected).log()
        system = scaled.T @ scaled + _RIDGE * torch.eye(CALIBRATION_INPUTS, device=inputs.device)
        powers = torch.linalg.solve(system, scaled.T @ (logs - logs.mean())) / spread
        calibration = cls(powers, usual - _TRUSTED * spread, usual + _TRUSTED * spread, -(usual * powers).sum(0, True))
        calibration.bias += ((true.sum() + FLOOR) / (expected * calibration(inputs).exp()).sum()).log()
        return calibration

    @classmethod
    def tempering(cls, expected: Tensor) -> "UncertaintyCalibration":
        """From ``(n, K)`` errors of a likeness head. Among such instances, true errors vary less than those do."""
        logs, first = (expected.mean(1) + FLOOR).log(), torch.eye(CALIBRATION_INPUTS, device=expected.device)[0]
        usual, reach = logs.mean(), _TRUSTED * logs.std(correction=0)
        return cls(_TEMPERING * first, (usual - reach) * first, (usual + reach) * first, -_TEMPERING * usual[None])

    def forward(self, inputs: Tensor) -> Tensor:
        """``(N,)``: the factors' logarithms."""
        return (inputs.clamp(self.least, self.most) * self.powers).sum(1) + self.bias


def calibration_inputs(expected: Tensor, offsets: Tensor, path: Tensor) -> Tensor:
    """``(N, 3)`` logarithms, of lengths in the last frame.

    Args:
        expected: ``(N, K)``, the confidence head's errors.
        offsets: ``(N, K, 2)``, of the shape from the mean. Rare shapes are fitted worse.
        path: ``(N,)``: how far the stages after the first have moved a landmark, on average.
    """
    return (torch.stack([expected.mean(1), offsets.norm(dim=2).mean(1), path], 1) + FLOOR).log()


def without_gross_errors(errors: Tensor, expected: Tensor) -> Tensor:
    """``(n, K)`` errors, with NaN for those so far beyond the expected ones that they must be the labels'.

    An instance goes if it alone would raise the mean by half. Lesser failures stay, since the mean must include them.
    """
    ratios, known = errors / expected, errors.isfinite()
    overall = errors.nansum(1) / (expected * known).sum(1)
    limit = min(max(1 + int(known.any(1).sum()) / 2, _GROSS[0]), _GROSS[1])
    usual = ratios.nanmedian(0).values.maximum(ratios.nanmedian())
    gross = (overall > limit * overall.nanmedian())[:, None] | (ratios > _GROSS_POINT * limit * usual)
    return errors.masked_fill(gross, torch.nan)


def log_scales(errors: Tensor, expected: Tensor) -> Tensor:
    """``(K,)``: the logarithms of the factors that give ``(n, K)`` expected errors the true ones' means."""
    errors = without_gross_errors(errors, expected)
    known = errors.isfinite()
    true, told = (torch.where(known, each, 0).sum(0) for each in (errors, expected))
    common = (true.sum() + 1e-9) / (told.sum() + 1e-9)
    own = torch.where(known.any(0), true / told.clamp(min=1e-12), common)
    return common.lerp(own, known.sum(0) / (known.sum(0) + _TRUSTED_FROM)).clamp(min=1e-6).log()
