"""A small U-Net (Ronneberger et al. 2015): features at every fourth pixel, from a wide field of view."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from lmk.errors import require

STRIDE = 4
SIDE_STEP = 16  # a picture's sides are multiples of this
_FAINT = 0.15  # of the usual contrast: less is not raised in full
FEWEST_LEVELS, _MOST_LEVELS, _MOST_WIDTH = 3, 6, 1024


class UNet(nn.Module):
    """Each square of 4×4 pixels becomes 16 channels, so nothing is computed at the full resolution, and none is lost.

    Args:
        widths: the channels at strides 4, 8, 16 and so on. Multiples of 16 suit ONNX Runtime best.
        learning: whether it has batch normalisation, until ``fold`` is called.
        size: the pictures' height and width, if they are fixed. It then learns what each place in them means.
    """

    def __init__(self, widths: Sequence[int], learning: bool, size: Sequence[int] | None = None) -> None:
        super().__init__()
        check_widths("the U-Net's widths", widths)

        def layer(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
            convolution = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=not learning)
            return nn.Sequential(convolution, *[nn.BatchNorm2d(outputs)] * learning, nn.ReLU(inplace=True))

        self.widths = list(widths)
        self.stem = layer(STRIDE**2, widths[0])
        self.down = nn.ModuleList(layer(fine, coarse, 2) for fine, coarse in pairwise(widths))
        self.across = nn.ModuleList(layer(width, width) for width in widths[1:])
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1, bias=False) for fine, coarse in pairwise(widths))
        self.up = nn.ModuleList(layer(width, width) for width in widths[:-1])
        self.places = None if size is None else nn.Parameter(torch.zeros(1, widths[2], *(n // 16 for n in size)))
        self.grey: Tensor = nn.Buffer(torch.tensor([0.5, 0.25]))  # the training pictures' mean and deviation

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """The finest features, ``(N, C, H / 4, W / 4)``, and the coarsest, of ``(N, H, W)`` pictures from 0 to 1."""
        levels = [self._first(self._standardised(pictures[:, None]))]
        for number, (down, across) in enumerate(zip(self.down, self.across, strict=True)):
            values = down(levels[-1])
            if number == 1 and self.places is not None:
                values = values + self.places.to(values.dtype)
            levels.append(across(values))
        values = levels[-1]
        for number, skip in reversed(list(enumerate(levels[:-1]))):
            values = functional.interpolate(self.narrow[number](values), scale_factor=2.0)
            if number > 1:  # only beyond a stride of 16 can a side be odd
                values = values[:, :, : skip.shape[2], : skip.shape[3]]
            values = self.up[number](values + skip)
        return values, levels[-1]

    def _standardised(self, pictures: Tensor) -> Tensor:
        """A picture that frames its object is its own measure of brightness and contrast. A scene is not."""
        if self.places is None:
            return (pictures - self.grey[0]) * self.grey[1].reciprocal()
        centred = pictures - pictures.mean((2, 3), keepdim=True)
        return centred * ((centred * centred).mean((2, 3), keepdim=True) + (_FAINT * self.grey[1]) ** 2).rsqrt()

    def _first(self, values: Tensor) -> Tensor:
        """The two forms are the same sums. Each runtime is much quicker at one of them."""
        if not torch.compiler.is_exporting():
            return self.stem(functional.pixel_unshuffle(values, STRIDE).contiguous(memory_format=torch.channels_last))
        kernels = self.stem.get_parameter("0.weight").unflatten(1, (STRIDE, STRIDE)).permute(0, 3, 1, 4, 2)
        kernels = kernels.reshape(-1, 1, 3 * STRIDE, 3 * STRIDE)
        return functional.conv2d(values, kernels, self.stem.get_parameter("0.bias"), STRIDE, STRIDE).relu()

    def fold(self) -> None:
        """Fold each batch normalisation into its convolution."""
        for layer in self.eval().modules():
            if isinstance(layer, nn.Sequential) and isinstance(norm := layer[1], nn.BatchNorm2d):
                assert isinstance(layer[0], nn.Conv2d)
                layer[0] = fuse_conv_bn_eval(layer[0], norm)
                del layer[1]


def check_widths(key: str, widths: Sequence[int]) -> None:
    sound = FEWEST_LEVELS <= len(widths) <= _MOST_LEVELS and all(width in range(1, _MOST_WIDTH + 1) for width in widths)
    require(sound, f"{key}: give {FEWEST_LEVELS} to {_MOST_LEVELS} numbers from 1 to {_MOST_WIDTH}")


def cell_centres(cells: Tensor, width: int) -> Tensor:
    """``(…, 2)``: the pixels that cells of the finest features stand for. They count along rows of ``width``."""
    rows = cells // width
    return torch.stack([cells - rows * width, rows], -1).float() * STRIDE + (STRIDE - 1) / 2
