"""The frozen backbone: a ResNet's first three stages, with batch normalisation folded into the convolutions."""

from itertools import count, takewhile
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from lmk.errors import LmkError, require
from lmk.training.run import Tensors

STRIDES = 4, 8, 16
_WEIGHTS_FILE = "model.safetensors"
_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_EPSILON = 1e-5


class Backbone(nn.Module):
    """From grey images to feature maps at ``STRIDES``.

    Args:
        tensors: a ``_weight`` and a ``_bias`` for ``stem``, and for each block's ``sNbN_first``, ``_second`` and
            perhaps ``_skip``.
    """

    def __init__(self, tensors: Tensors) -> None:
        super().__init__()
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor)
        self.blocks = [
            list(takewhile(lambda block: f"{block}_first_weight" in tensors, (f"s{stage}b{n}" for n in count())))
            for stage in range(len(STRIDES))
        ]

    def forward(self, images: Tensor) -> list[Tensor]:
        """``(N, C, S / stride, S / stride)`` each, from ``(N, S, S)`` values between 0 and 1."""
        colours = [(images - mean) / spread for mean, spread in zip(_IMAGENET_MEAN, _IMAGENET_DEVIATION, strict=True)]
        values = self._convolve("stem", torch.stack(colours, 3).permute(0, 3, 1, 2), 2).relu_()
        values, maps = functional.max_pool2d(values, 3, 2, 1), []
        for stage, blocks in enumerate(self.blocks):
            for number, block in enumerate(blocks):
                stride = 2 if stage and not number else 1
                residual = self._convolve(f"{block}_second", self._convolve(f"{block}_first", values, stride).relu_())
                values = residual.add_(self._convolve(f"{block}_skip", values, 2) if stride == 2 else values).relu_()
            maps.append(values)
        return maps

    def _convolve(self, name: str, values: Tensor, stride: int = 1) -> Tensor:
        weight, bias = self.get_buffer(f"{name}_weight"), self.get_buffer(f"{name}_bias")
        return functional.conv2d(values, weight, bias, stride, weight.shape[3] // 2)


def pretrained_backbone(source: str) -> Backbone:
    """From a file or folder, or else by name from the Hub, in the layout that timm and torchvision share."""
    path = Path(source).expanduser()
    path = path / _WEIGHTS_FILE if path.is_dir() else path
    if not path.is_file():
        require(path.suffix != ".safetensors", f"model.heatmap.backbone={source}: no such file")
        path = _downloaded(source)
    try:
        weights = safetensors.torch.load_file(path)
        require("layer1.0.conv3.weight" not in weights, "it has bottleneck blocks")
        tensors = _folded(weights, "stem", "conv1", "bn1")
        for stage in range(len(STRIDES)):
            for block in count():
                ours, theirs = f"s{stage}b{block}", f"layer{stage + 1}.{block}"
                if block and f"{theirs}.conv1.weight" not in weights:
                    break
                tensors |= _folded(weights, f"{ours}_first", f"{theirs}.conv1", f"{theirs}.bn1")
                tensors |= _folded(weights, f"{ours}_second", f"{theirs}.conv2", f"{theirs}.bn2")
                if stage and not block:
                    tensors |= _folded(weights, f"{ours}_skip", f"{theirs}.downsample.0", f"{theirs}.downsample.1")
    except (safetensors.SafetensorError, KeyError, LmkError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise LmkError(f"model.heatmap.backbone={source}: not a ResNet-18 or -34 in safetensors ({cause})") from error
    return Backbone(tensors)


def _downloaded(name: str) -> Path:
    """A copy in the cache is used without asking the network."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(name, _WEIGHTS_FILE)
        return Path(cached if isinstance(cached, str) else hf_hub_download(name, _WEIGHTS_FILE))
    except Exception as error:  # the Hub's client passes on the errors of whichever HTTP library it uses
        raise LmkError(
            f"model=deep needs the backbone {name}, and could not download it from the Hugging Face Hub "
            f"({type(error).__name__}); go online once, or fetch its {_WEIGHTS_FILE} elsewhere and give "
            "model.heatmap.backbone=FILE"
        ) from error


def _folded(weights: Tensors, name: str, convolution: str, norm: str) -> Tensors:
    gain = weights[f"{norm}.weight"].float() / (weights[f"{norm}.running_var"].float() + _EPSILON).sqrt()
    weight = weights[f"{convolution}.weight"].float() * gain[:, None, None, None]
    bias = weights[f"{norm}.bias"].float() - weights[f"{norm}.running_mean"].float() * gain
    return {f"{name}_weight": weight, f"{name}_bias": bias}
