"""The perceptron behind ``lmk.blendshapes``. runtime/core/faces/blendshapes.c runs it, from the tables written here."""

import textwrap
from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional

from lmk_runtime.expressions import BLENDSHAPES

# The points that it reads: one on the image's left and its twin, or one on the midline twice.
_STILL = (33, 263), (133, 362), (127, 356), (234, 454), (10, 10), (168, 168), (6, 6), (2, 2)
_LIDS = (160, 387), (159, 386), (158, 385), (144, 373), (145, 374), (153, 380)
_BROWS = (70, 300), (63, 293), (105, 334), (66, 296), (107, 336)
_LIPS = (61, 291), (40, 270), (37, 267), (91, 321), (84, 314), (78, 308), (81, 311), (178, 402), (88, 318)
_REST = (468, 473), (98, 327), (129, 358), (50, 280), (132, 361), (172, 397), (150, 379), (149, 378), (148, 377)
_MIDLINE = tuple((point, point) for point in (4, 0, 13, 14, 17, 200, 152))
_TWINS = {
    one: other for pair in _STILL + _LIDS + _BROWS + _LIPS + _REST + _MIDLINE for one, other in (pair, pair[::-1])
}
POINTS = torch.tensor([[*_TWINS], [*_TWINS.values()]])
LID_ROWS = [[*_TWINS].index(point) for pair in _LIDS for point in pair]
_AXES = torch.tensor([[-1, 1, -1, 1, -1, 1, -1, 1, 0, 0, 0, 0], [0, 0, 0, 0, 0, 0, 0, 0, -1, -1, 1, 1]])
_UNITS = 80
_OTHER_SIDE = [name.replace("Left", "*").replace("Right", "Left").replace("*", "Right") for name in BLENDSHAPES]
_SHAPE_TWINS = torch.tensor([BLENDSHAPES.index(name) for name in _OTHER_SIDE])
_MOST = 127  # of a stored weight


def inputs_of(meshes: Tensor) -> Tensor:
    """``(N, 2, D)``: ``(N, 478, 3)`` meshes in the head's frame, and the line of sight; plain, and in a mirror."""
    places, still = meshes[:, POINTS] * torch.tensor([[[1, 1, 1]], [[-1, 1, 1]]]), _AXES.shape[1]
    places = places - places[:, :, :still].mean(2, keepdim=True)
    across, down = (_AXES.float() @ places[:, :, :still]).unbind(2)
    across = functional.normalize(across, dim=2)
    down = functional.normalize(down - (down * across).sum(2, keepdim=True) * across, dim=2)
    axes = torch.stack([across, down, torch.linalg.cross(across, down)], 3)
    sizes = places[:, :, :still].square().sum(3).mean(2, keepdim=True).sqrt()
    return torch.cat([(places @ axes).flatten(2) / sizes, axes[:, :, 2]], 2)


class ExpressionNetwork(nn.Module):
    def __init__(self, inputs: Tensor, noise: float) -> None:
        """It whitens its inputs as far as their ``(N, D)`` examples vary by more than this noise."""
        super().__init__()
        variances, directions = torch.linalg.eigh(inputs.T.cov())
        self.mean, self.whitening = inputs.mean(0), directions / (variances.clamp(min=0) + (3 * noise) ** 2).sqrt()
        sizes = (inputs.shape[1], _UNITS), (_UNITS, _UNITS), (_UNITS, len(BLENDSHAPES))
        self.first, self.second, self.last = (nn.Linear(*size) for size in sizes)

    def forward(self, inputs: Tensor) -> Tensor:
        """``(N, 52)``, before they are clamped."""
        hidden = (inputs - self.mean) @ self._first_weights() + self.first.bias
        views = self.last(self.second(hidden.relu()).relu())
        return (views[:, 0] + views[:, 1, _SHAPE_TWINS]) / 2

    def _first_weights(self) -> Tensor:
        return self.whitening @ self.first.weight.T

    @torch.no_grad()
    def c_source(self) -> str:
        weights = self._first_weights(), self.second.weight.T, self.last.weight.T
        tables, layers = [], []
        for number, (matrix, layer) in enumerate(zip(weights, (self.first, self.second, self.last), strict=True)):
            scales = matrix.abs().amax(0).clamp(min=1e-9) / _MOST
            tables += [
                _table(f"static const int8_t WEIGHTS_{number}[]", (matrix / scales).round().int().flatten().tolist()),
                _table(f"static const float SCALES_{number}[]", _floats(scales)),
                _table(f"static const float BIASES_{number}[]", _floats(layer.bias)),
            ]
            layers.append(f"{{{len(matrix)}, {len(scales)}, WEIGHTS_{number}, SCALES_{number}, BIASES_{number}}}")
        tables += [
            _table(f"const ExpressionLayer lmk_expression_layers[{len(layers)}]", layers),
            _table(f"const uint16_t lmk_read_points[2][{len(_TWINS)}]", map(_braced, POINTS.tolist())),
            _table(f"const int8_t lmk_still_axes[2][{_AXES.shape[1]}]", map(_braced, _AXES.tolist())),
            _table(f"const float lmk_mean_inputs[{len(self.mean)}]", _floats(self.mean)),
            _table("const uint8_t lmk_blendshape_twins[]", _SHAPE_TWINS.tolist()),
            _table("const char *const lmk_blendshape_names[]", (f'"{name}"' for name in BLENDSHAPES)),
        ]
        return _HEAD + "\n\n".join(tables) + "\n"


_HEAD = """\
/* Written by recipes/faces/blendshapes.py. Learned from ICT-FaceKit (copyright (c) 2020 USC Institute for Creative
 * Technologies, MIT licence), and from FairFace's training photos (Karkkainen and Joo 2021, CC BY 4.0). */
#include "faces/blendshape_tables.h"

/* clang-format off */
"""


def _floats(values: Tensor) -> list[str]:
    return [f"{value:.5e}f" for value in values.tolist()]


def _braced(values: Iterable[object]) -> str:
    return "{" + ", ".join(map(str, values)) + "}"


def _table(declaration: str, values: Iterable[object]) -> str:
    return textwrap.fill(f"{declaration} = {_braced(values)};", 120, subsequent_indent="    ")
