"""The network that scores a window, and tells the pose of the instance in it."""

import math
from collections.abc import Iterator, Sequence
from typing import Self

from torch import Tensor, nn
from torch.nn import functional

from lmk.errors import require
from lmk.geometry import affine, compose
from lmk.training.run import Tensors, under

WINDOW = 32  # pixels
SIDE = 20  # of a box in the window, if the network corrects nothing
OUTPUTS = 5  # a logit; and x, y, the logarithm of the side and the roll in radians, beside that box's
MOST_ACTIVATION = 32767
CHANNEL_STEP, MOST_CHANNELS, MOST_LAYERS = 16, 256, 8
_MOST_CHANGE = 1.5  # of each of the pose's four outputs
_LARGEST_STEP = 1024  # between the sizes that a GPU is given


class Convolution(nn.Module):
    """Without padding or bias. Its inputs and outputs are whole numbers, from 0 to ``MOST_ACTIVATION``.

    Args:
        codes: ``(outputs, kernel, kernel, inputs)`` int8.
        scale: ``(outputs,)``, of the sums.
    """

    def __init__(self, codes: Tensor, scale: Tensor, stride: int) -> None:
        super().__init__()
        self.codes: Tensor = nn.Buffer(codes)
        self.scale: Tensor = nn.Buffer(scale)
        self.stride = stride

    def forward(self, pictures: Tensor) -> Tensor:
        sums = functional.conv2d(pictures, self.codes.permute(0, 3, 1, 2).float(), stride=self.stride)
        return sums.mul_(self.scale[:, None, None]).nan_to_num_().clamp_(0, MOST_ACTIVATION).round_()


class Network(nn.Module):
    """Convolutions that take a window down to one vector of features, and a linear head on that vector's direction.

    The first layer's kernels sum to 0, and no layer has a bias. So brightness changes nothing, and contrast only the
    vector's length. A dark photo gives the same outputs as a bright one.

    Args:
        weight: ``(OUTPUTS, features)``.
        floor: ``(1,)``, is added to the features' mean square, so that a flat window has no direction.
    """

    def __init__(self, layers: Sequence[Convolution], weight: Tensor, bias: Tensor, floor: Tensor) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)
        self.weight: Tensor = nn.Buffer(weight)
        self.bias: Tensor = nn.Buffer(bias)
        self.floor: Tensor = nn.Buffer(floor)

    def __iter__(self) -> Iterator[Convolution]:
        return (layer for layer in self.layers if isinstance(layer, Convolution))

    @classmethod
    def of(cls, strides: Sequence[int], tensors: Tensors) -> Self:
        """From its ``state_dict``, which is checked."""
        require(1 <= len(strides) <= MOST_LAYERS, "a network of its locator has too many layers, or none")
        layers, size, channels = [], WINDOW, 1
        for number, stride in enumerate(strides):
            layers.append(layer := Convolution(**under(f"layers.{number}.", tensors), stride=stride))
            outputs, kernel = layer.codes.shape[:2]
            sound = layer.codes.shape[2:] == (kernel, channels) and layer.scale.shape == (outputs,)
            sound &= outputs in range(CHANNEL_STEP, MOST_CHANNELS + 1, CHANNEL_STEP) and kernel * channels % 2 == 0
            sound &= isinstance(stride, int) and 1 <= stride <= kernel <= size and (size - kernel) % stride == 0
            require(sound, "a layer of its locator does not fit the one before")
            size, channels = (size - kernel) // stride + 1, outputs
        head = [tensors[name] for name in ("weight", "bias", "floor")]
        shaped = [each.shape for each in head] == [(OUTPUTS, channels), (OUTPUTS,), (1,)]
        require(size == 1 and shaped, "a network of its locator does not end in one vector for its head")
        return cls(layers, *head)

    def forward(self, pictures: Tensor) -> Tensor:
        """``(N, rows, columns, OUTPUTS)``, for the windows in ``(N, H, W)`` pictures that run from 0 to ``WHITE``."""
        features, stride = pictures.float(), math.prod(layer.stride for layer in self)
        rows, columns = ((side - WINDOW) // stride + 1 for side in pictures.shape[1:])
        if features.device.type != "cpu":
            features = functional.pad(features, [n for size in pictures.shape[::-1] for n in (0, _padding(size))])
        features = features[:, None]
        for layer in self:
            features = layer(features)
        return apply_head(features[: len(pictures), :, :rows, :columns], self.weight, self.bias, self.floor)


def _padding(size: int) -> int:
    """cuDNN makes a plan for each new shape, which takes longer than the work. So it gets few shapes.

    >>> [size + _padding(size) for size in (0, 1, 32, 33, 1025, 2049)]
    [0, 1, 32, 64, 2048, 3072]
    """
    return -size % min(1 << (size - 1).bit_length(), _LARGEST_STEP)


def apply_head(features: Tensor, weight: Tensor, bias: Tensor, floor: Tensor | float) -> Tensor:
    features = features.permute(0, 2, 3, 1)
    return functional.linear(features, weight) * (features.square().mean(3, keepdim=True) + floor).rsqrt() + bias


def corrected(poses: Tensor, changes: Tensor) -> Tensor:
    """The instances' poses, from the ``(n, 2, 3)`` of their windows' boxes and a network's last four outputs."""
    return compose(poses, as_similarities(changes.nan_to_num().clamp(-_MOST_CHANGE, _MOST_CHANGE)))


def as_similarities(changes: Tensor) -> Tensor:
    scales, rolls = changes[:, 2].exp(), changes[:, 3]
    return affine(scales * rolls.cos(), changes[:, :2], scales * rolls.sin())
