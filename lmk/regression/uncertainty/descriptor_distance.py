"""A closed-form cascade's score and expected errors, from how like the usual ones a fit's descriptors look."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

_OWN, _WHOLE = 0.5, 1.0  # the exponents on a landmark's own distance, and on its instance's mean
# A fit's likeness is 1 for the median instance, about 0 on a blank image, and seldom over 0.4 on other things.
_STRICT_LIMITS, _MOST_LIMIT = (0.5, 0.6), 0.45  # of the likeness that scores a half
_MARGIN, _FEW, _SHARE = 0.1, 0.7, 0.5  # below the least likeness: fixed, over their number, and of its gap from 1
_ODDEST = 0.03  # the share of the training specimens that may be left to a search
_BLANK_MARGIN, _USUAL_LOGIT = 0.3, 6.0
_RIDGE, _SOFTENING = 0.1, 0.2  # on the slopes, where an instance weighs 1; added to an error, in its landmark's means


class DescriptorDistance(nn.Module):
    """A confidence head in closed form: the distance from the mean descriptors, and a match to a template.

    Args:
        usual: ``(S, 128)``, the mean descriptors at the last stage.
        bias: ``(K,)``, on the logarithm of the errors.
        nearest: ``(K,)``: which descriptor stands for each landmark, unless each has its own.
        template: ``(S, 128)``. Its product with the descriptors, plus the ``(1,)`` ``offset``, is the score's logit.
        slopes: ``(S, 128)``. Some ways to differ bode worse than others, so these weigh each distance.
    """

    usual: Tensor
    bias: Tensor
    nearest: Tensor | None
    template: Tensor | None
    offset: Tensor
    slopes: Tensor | None

    def __init__(
        self,
        usual: Tensor,
        bias: Tensor,
        nearest: Tensor | None = None,
        template: Tensor | None = None,
        offset: Tensor | None = None,
        slopes: Tensor | None = None,
    ) -> None:
        super().__init__()
        names = "usual", "bias", "nearest", "template", "offset", "slopes"
        for name, tensor in zip(names, (usual, bias, nearest, template, offset, slopes), strict=True):
            self.register_buffer(name, tensor)

    def forward(self, features: Tensor, offsets: Tensor) -> Tensor:
        """``(N, K, 2)``: the logarithms of the errors, and the logit, which is NaN without a template."""
        gaps = features - self.usual
        distance = gaps.square().sum(2) * (1 if self.slopes is None else (gaps * self.slopes).sum(2).exp()) + 1e-4
        logs = _OWN * distance.log() + _WHOLE * distance.mean(1, keepdim=True).log()
        logs = (logs if self.nearest is None else logs.index_select(1, self.nearest)) + self.bias
        if self.template is None:
            return torch.stack([logs, torch.full_like(logs, torch.nan)], 2)
        logits = (features * self.template).sum((1, 2)) + self.offset
        return torch.stack([logs, logits[:, None].expand_as(logs)], 2)

    def products(self, batches: Iterable[tuple[Tensor, Tensor]]) -> Tensor:
        """``(S, 130, 130)``: the Gram matrices that ``fit_slopes`` takes.

        Args:
            batches: descriptors, and their ``(n, S)`` out-of-fold errors in each point's mean error, or NaN.
        """
        total = self.usual.new_zeros(len(self.usual), *[self.usual.shape[1] + 2] * 2)
        for features, errors in batches:
            gaps = features - self.usual
            rest = (errors[..., None] + _SOFTENING).log() / _OWN - (gaps.square().sum(2, keepdim=True) + 1e-4).log()
            rows = torch.cat([torch.ones_like(rest), gaps, rest], 2).masked_fill(rest.isnan(), 0).transpose(0, 1)
            total.baddbmm_(rows.mT, rows)
        return total

    def fit_slopes(self, products: Tensor, per_instance: float) -> None:
        """A ridge regression, for each point, of what the plain distance leaves unexplained."""
        centred = products[:, 1:, 1:] - products[:, 1:, :1] * products[:, :1, 1:] / products[:, :1, :1].clamp(min=1)
        ridge = _RIDGE * per_instance * torch.eye(self.usual.shape[1], device=products.device)
        self.slopes = torch.linalg.solve(centred[:, :-1, :-1] + ridge, centred[:, :-1, -1]).contiguous()

    def calibrate(self, pattern: Tensor, matches: Tensor, boxed: bool, lined_up: bool) -> None:
        """Make the template from a ``(S, 128)`` pattern, and its ``(N,)`` products with held-out fits' descriptors.

        Where they vary too much to be told from clutter, the score still tells them from a blank image.

        Args:
            boxed: a given box keeps its points whatever the score, so the limit can be strict.
            lined_up: so it can where a search takes over, but only for the oddest few, since that may fail too.
        """
        usual = matches.median().clamp(min=1e-6)
        worst = matches.min() / usual - _FEW / len(matches)
        lenient = (worst - _MARGIN - _SHARE * (1 - worst)).clamp(max=_MOST_LIMIT)
        least = (worst - _MARGIN).clamp(*_STRICT_LIMITS) if boxed or lined_up else lenient
        least = least.minimum(matches.quantile(_ODDEST) / usual - _MARGIN) if lined_up else least
        texture, gain = (_BLANK_MARGIN - least).clamp(min=0), _USUAL_LOGIT / (1 - least)
        self.template = gain * (pattern / usual + texture / self.usual.sum().clamp(min=1e-6))
        self.offset = -(gain * (least + texture))[None]
