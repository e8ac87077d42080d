"""The multi-layer perceptron (MLP) of neural stages and of the confidence head, for training and for prediction."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from lmk.backend import half_products
from lmk.errors import require
from lmk.training.run import Tensors, under

OFFSET_GAIN = 16  # brings a shape's offsets to the size of the other inputs


class Linear(nn.Module):
    """A trainable ``x @ weight + bias``. With a ``(S, inputs, outputs)`` weight, it is S separate layers."""

    def __init__(self, weight: Tensor, bias: bool = True) -> None:
        super().__init__()
        self.weight = nn.Parameter(weight)
        self.bias = nn.Parameter(torch.zeros_like(weight[..., :1, :]), requires_grad=bias)

    def forward(self, inputs: Tensor) -> Tensor:
        return _affine(inputs.to(self.weight.dtype), self.weight, self.bias)


class QuantizedLinear(nn.Module):
    """A ``Linear`` whose weight is stored as 8-bit codes and a scale for each output.

    Args:
        codes: ``(…, inputs, outputs)`` int8.
        scale: ``(…, 1, outputs)``, as the bias is.
    """

    def __init__(self, codes: Tensor, scale: Tensor, bias: Tensor) -> None:
        super().__init__()
        shaped = scale.shape == bias.shape == (*codes.shape[:-2], 1, codes.shape[-1])
        require(shaped, "a layer's scales do not match its weights")
        self.codes: Tensor = nn.Buffer(codes.contiguous())
        self.scale: Tensor = nn.Buffer(scale.contiguous())
        self.bias: Tensor = nn.Buffer(bias.contiguous())

    @classmethod
    def of(cls, weight: Tensor, bias: Tensor) -> "QuantizedLinear":
        scale = weight.abs().amax(-2, keepdim=True).clamp(min=1e-20) / 127
        return cls((weight / scale).round().to(torch.int8), scale, bias.clone())

    @property
    def weight(self) -> Tensor:
        """Computed at each use, since a stored copy would miss changes to the codes."""
        return self.codes.to(self.scale.dtype) * self.scale

    def forward(self, inputs: Tensor) -> Tensor:
        return _affine(inputs, self.weight, self.bias)


def _affine(inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return (torch.baddbmm if inputs.ndim == 3 else torch.addmm)(bias, inputs, weight)


class MLPHead(nn.Module):
    """From ``(N, S, D)`` descriptors and the shape's ``(N, K, 2)`` offsets to two outputs for each landmark.

    Args:
        sampling_points: ``(S,)``, the landmarks whose descriptors it reads.
        layers: ``local`` is a ReLU layer for each descriptor. ``wide`` and ``deep`` are GELU layers over all of those
            and the shape, with a residual connection, and ``out`` gives the outputs. ``direct`` is a skip connection
            from each descriptor's layer to its own landmark's outputs.
    """

    LAYERS = "local", "wide", "deep", "out", "direct"

    def __init__(self, sampling_points: Tensor, *layers: Linear | QuantizedLinear) -> None:
        super().__init__()
        self.sampling_points: Tensor = nn.Buffer(sampling_points)
        self.local, self.wide, self.deep, self.out, self.direct = layers

    @classmethod
    def of(cls, tensors: Tensors) -> "MLPHead":
        """From the ``state_dict`` of a quantized one."""
        return cls(tensors["sampling_points"], *(QuantizedLinear(**under(f"{name}.", tensors)) for name in cls.LAYERS))

    def forward(self, features: Tensor, offsets: Tensor) -> Tensor:
        with half_products(features.device):
            return self.outputs(features, offsets)

    def outputs(self, features: Tensor, offsets: Tensor, dropout_mask: Tensor | None = None) -> Tensor:
        """In the caller's autocast. The ``(N, S, 1)`` mask scales the local layers' outputs."""
        local = self.local(features.transpose(0, 1)).relu_()
        local = local if dropout_mask is None else local * dropout_mask.transpose(0, 1).to(local.dtype)
        shape = (offsets.flatten(1) * OFFSET_GAIN).to(local.dtype)
        hidden = functional.gelu(self.wide(torch.cat([local.transpose(0, 1).flatten(1), shape], 1)))
        outputs = self.out(hidden + functional.gelu(self.deep(hidden))).unflatten(1, (-1, 2)).float()
        return outputs.index_add(1, self.sampling_points, self.direct(local).transpose(0, 1).float())
