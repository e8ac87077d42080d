"""What someone who measures specimens wants to know of an error, beyond its mean."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from lmk.metrics import Evaluation, is_fraction
from lmk.morphometry import procrustes_share
from lmk.report.tables import aligned, in_units
from lmk.scheme import Scheme

_MILLIMETRES = 2, 2.5, 3, 4  # cephalometry's rates of success


@dataclass(frozen=True)
class Accuracy:
    """In the unit of the result's normaliser."""

    result: Evaluation
    scheme: Scheme
    bias: Tensor  # (K, 2): prediction minus label, with y downward
    procrustes_share: float

    @classmethod
    def of(
        cls, result: Evaluation, scheme: Scheme, offsets: Tensor, points: tuple[Tensor, Tensor, Tensor]
    ) -> "Accuracy":
        """``points`` are the predicted, the labelled, and those of all specimens."""
        return cls(result, scheme, offsets.nanmean(0), procrustes_share(*points) if len(scheme) >= 3 else torch.nan)

    def figures(self) -> dict[str, float]:
        errors, each = self.result.image_errors, self.result.errors
        errors, each = errors[errors.isfinite()].double(), each[~each.isnan()]
        deviation = float(errors.std()) if len(errors) > 1 else torch.nan
        figures = {"standard_deviation": deviation, "standard_error": deviation / max(len(errors), 1) ** 0.5}
        figures["procrustes_share"] = self.procrustes_share
        for limit in _MILLIMETRES if self.result.normaliser == "mm" else ():
            figures[f"within_{limit:g}_mm"] = float((each <= limit).double().mean())
        return figures

    def by_point(self) -> dict[str, Any]:
        return dict(zip(self.scheme.names, self.bias.tolist(), strict=True))

    def headline(self, split: str) -> str:
        figures, unit = self.figures(), self.result.normaliser
        mean, deviation, error = (
            in_units(each, unit) for each in (self.result.mean_error, *list(figures.values())[:2])
        )
        parts = [f"{split}: {mean} ± {deviation} between specimens (standard error {error})"]
        if self.procrustes_share >= 0:
            parts.append(f"the Procrustes error is {self.procrustes_share:.1%} of the variation between specimens")
        if unit == "mm":
            rates = ", ".join(f"{figures[f'within_{limit:g}_mm']:.1%}" for limit in _MILLIMETRES)
            parts.append(f"points within {', '.join(map(str, _MILLIMETRES))} mm: {rates}")
        return "\n  ".join(parts)

    def table(self) -> str:
        gain = 100 if is_fraction(self.result.normaliser) else 1
        values = (torch.cat([self.result.point_errors[:, None], self.bias], 1) * gain).tolist()
        rows = [
            [name, f"{a:.3g}", f"{x:+.3g}", f"{y:+.3g}"]
            for name, (a, x, y) in zip(self.scheme.names, values, strict=True)
        ]
        return aligned([["point", "mean error", "bias right", "bias down"], *rows])
