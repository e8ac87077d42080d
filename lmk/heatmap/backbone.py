"""The frozen backbone: the first three stages of torchvision's ResNet, with batch normalisation folded in."""

from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_weights

from lmk.errors import require
from lmk.heatmap.pretrained import pretrained
from lmk.training.run import Tensors, under

STRIDES = 4, 8, 16
_STAGES = "layer1", "layer2", "layer3"
_EPSILON, _NORM_TENSORS = 1e-5, ("running_mean", "running_var", "weight", "bias")


class Backbone(nn.Module):
    """From normalised images to feature maps at ``STRIDES``.

    Args:
        tensors: a ``weight`` and a ``bias`` for each convolution, under torchvision's names.
    """

    def __init__(self, tensors: Tensors) -> None:
        from torchvision.models.resnet import BasicBlock  # slow to import, and no other model needs it

        super().__init__()
        self.conv1 = _convolution(tensors, "conv1", 2)
        for stage in _STAGES:
            self.add_module(stage, blocks := nn.Sequential())
            while f"{(name := f'{stage}.{len(blocks)}')}.conv1.weight" in tensors:
                stride = 1 if stage == _STAGES[0] or blocks else 2
                skip = nn.Sequential(_convolution(tensors, f"{name}.downsample.0", 2)) if stride == 2 else None
                blocks.append(block := BasicBlock(1, 1, stride, skip, norm_layer=nn.Identity))
                block.conv1 = _convolution(tensors, f"{name}.conv1", stride)  # with a bias, and of the file's width
                block.conv2 = _convolution(tensors, f"{name}.conv2", 1)
            require(len(blocks), f"it lacks {stage}")

    def forward(self, images: Tensor) -> list[Tensor]:
        """``(N, C, S / stride, S / stride)`` each, from ``(N, 3, S, S)``."""
        maps = [functional.max_pool2d(self.conv1(images).relu_(), 3, 2, 1)]
        for stage in _STAGES:
            maps.append(self.get_submodule(stage)(maps[-1]))
        return maps[1:]


def _convolution(tensors: Tensors, name: str, stride: int) -> nn.Conv2d:
    outputs, inputs, side, _ = tensors[f"{name}.weight"].shape
    layer = nn.Conv2d(inputs, outputs, side, stride, side // 2, device="meta")
    layer.load_state_dict(under(f"{name}.", tensors), assign=True)
    return layer.requires_grad_(False)


def pretrained_backbone(source: str) -> Backbone:
    """From weights in the layout that timm and torchvision share."""
    return pretrained("model.heatmap.backbone", source, "a ResNet-18 or -34", lambda each: Backbone(_folded(each)))


def _folded(weights: Tensors) -> Tensors:
    require("layer1.0.conv3.weight" not in weights, "it has bottleneck blocks")
    folded: Tensors = {}
    for name in (key.removesuffix(".weight") for key, each in weights.items() if each.ndim == 4):
        norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
        mean, variance, gain, shift = (weights[f"{norm}.{each}"].float() for each in _NORM_TENSORS)
        fused = fuse_conv_bn_weights(weights[f"{name}.weight"].float(), None, mean, variance, _EPSILON, gain, shift)
        folded[f"{name}.weight"], folded[f"{name}.bias"] = fused
    return folded
