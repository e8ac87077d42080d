"""A closed-form cascade's score and expected errors, from how like the usual ones a fit's descriptors look."""

import torch
from torch import Tensor, nn

_OWN, _WHOLE = 0.5, 1.0  # the exponents on a landmark's own distance, and on its instance's mean
# A fit's likeness is 1 for the median instance, and up to about 0.5 on anything else.
_MARGIN, _SHARE, _FEW = 0.1, 0.15, 0.7  # below the least likeness: fixed, of its gap from 1, and over their number
_STRICTEST, _LEAST_IF_STRICT = 0.7, 0.55
_BLANK_MARGIN, _USUAL_LOGIT = 0.4, 6.0


class DescriptorDistance(nn.Module):
    """A confidence head that needs no negatives: the distance from the mean descriptors, and a match to their pattern.

    Args:
        usual: ``(S, 128)``, the mean descriptors at the last stage.
        bias: ``(K,)``, on the logarithm of the errors.
        nearest: ``(K,)``: which descriptor stands for each landmark, unless each has its own.
        template: ``(S, 128)``. Its product with the descriptors, plus the ``(1,)`` ``offset``, is the score's logit.
    """

    usual: Tensor
    bias: Tensor
    nearest: Tensor | None
    template: Tensor | None
    offset: Tensor

    def __init__(
        self,
        usual: Tensor,
        bias: Tensor,
        nearest: Tensor | None = None,
        template: Tensor | None = None,
        offset: Tensor | None = None,
    ) -> None:
        super().__init__()
        for name, tensor in dict(usual=usual, bias=bias, nearest=nearest, template=template, offset=offset).items():  # noqa: C408
            self.register_buffer(name, tensor)

    def forward(self, features: Tensor, offsets: Tensor) -> Tensor:
        """``(N, K, 2)``: the logarithms of the errors, and the logit, which is NaN without a template."""
        distance = (features - self.usual).square().sum(2) + 1e-4
        logs = _OWN * distance.log() + _WHOLE * distance.mean(1, keepdim=True).log()
        logs = (logs if self.nearest is None else logs.index_select(1, self.nearest)) + self.bias
        if self.template is None:
            return torch.stack([logs, torch.full_like(logs, torch.nan)], 2)
        logits = (features * self.template).sum((1, 2)) + self.offset
        return torch.stack([logs, logits[:, None].expand_as(logs)], 2)

    @property
    def pattern(self) -> Tensor:
        """What sets the usual descriptors apart from those of a texture with no direction."""
        return self.usual - self.usual.mean(1, keepdim=True)

    def calibrate(self, matches: Tensor, strict: bool) -> None:
        """Make the template, from the ``(N,)`` products of the training instances' descriptors with the pattern.

        Where they vary too much to be told from clutter, the score still tells them from a blank image.

        Args:
            strict: whether a low score loses nothing, since a search takes over or a given box keeps its points.
        """
        usual = matches.median().clamp(min=1e-6)
        least = matches.min() / usual
        least = least - _MARGIN - _SHARE * (1 - least) - _FEW / len(matches)
        least = least.clamp(_LEAST_IF_STRICT if strict else None, _STRICTEST)
        texture, gain = (_BLANK_MARGIN - least).clamp(min=0), _USUAL_LOGIT / (1 - least)
        self.template = gain * (self.pattern / usual + texture / self.usual.sum().clamp(min=1e-6))
        self.offset = -(gain * (least + texture))[None]
