"""A frozen DINOv2 (Oquab et al. 2024), whose features of a body part are alike even between unlike specimens."""

import math
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from lmk.heatmap.pretrained import normalised, pretrained
from lmk.training.run import Tensors, under

_HEAD_WIDTH, _EPSILON = 64, 1e-6
_LEFT_OUT = 2  # the last blocks, which know much of what an image shows and little of where
_TAPS = 3  # every other block's output is read, from the last one back


class Transformer(nn.Module):
    """From a crop to ``(G, G, C)`` features of its tokens.

    Args:
        tensors: its ``state_dict``.
    """

    def __init__(self, tensors: Tensors) -> None:
        super().__init__()
        width, _, patch, _ = tensors["patches.weight"].shape
        self.tokens = math.isqrt(len(tensors["positions"]) - 1)  # along a side
        with torch.device("meta"):
            self.patches, self.norm = nn.Conv2d(3, width, patch, patch), nn.LayerNorm(width, _EPSILON)
            self.positions = nn.Buffer(torch.empty(1 + self.tokens**2, width))  # the first holds the class token too
            self.blocks = nn.ModuleList()
            while (hidden := tensors.get(f"blocks.{len(self.blocks)}.linear1.bias")) is not None:
                sizes = width, max(width // _HEAD_WIDTH, 1), len(hidden)
                self.blocks.append(nn.TransformerEncoderLayer(*sizes, 0, "gelu", _EPSILON, norm_first=True))
        self.load_state_dict(tensors, assign=True)
        self.requires_grad_(False)

    def forward(self, pixels: Tensor) -> Tensor:
        patches = self.patches(normalised(pixels, self.tokens * self.patches.stride[0]))[0].flatten(1).T
        values, outputs = functional.pad(patches, [0, 0, 1, 0]) + self.positions, []
        for block in self.blocks:
            outputs.append(values := block(values))
        taps = [self.norm(each[1:]) for each in outputs[::-2][:_TAPS]]
        return torch.cat(taps, 1).unflatten(0, (self.tokens, self.tokens))


def pretrained_transformer(source: str, tokens: int) -> Transformer:
    """From weights in the layout of Hugging Face's Transformers, for so many tokens along a side."""
    return pretrained("model.heatmap.transformer", source, "a DINOv2", partial(_converted, tokens))


def _converted(tokens: int, weights: Tensors) -> Transformer:
    """With the layer scales folded in."""
    first, grid = weights["embeddings.position_embeddings"][0].float().tensor_split([1])
    grid = grid.T.unflatten(1, (math.isqrt(len(grid)), -1))[None]
    grid = functional.interpolate(grid, tokens, mode="bicubic", antialias=True)[0].flatten(1).T
    tensors = {"positions": torch.cat([first + weights["embeddings.cls_token"][0], grid])}
    blocks = sum(name.endswith("layer_scale1.lambda1") for name in weights) - _LEFT_OUT
    for kind in "weight", "bias":
        tensors[f"patches.{kind}"] = weights[f"embeddings.patch_embeddings.projection.{kind}"]
        tensors[f"norm.{kind}"] = weights[f"layernorm.{kind}"]
        for number in range(max(blocks, 1)):
            old, new = under(f"encoder.layer.{number}.", weights), f"blocks.{number}"
            attention = [old[f"attention.attention.{part}.{kind}"] for part in ("query", "key", "value")]
            tensors[f"{new}.self_attn.in_proj_{kind}"] = torch.cat(attention)
            for ours, theirs in {"norm1": "norm1", "norm2": "norm2", "linear1": "mlp.fc1"}.items():
                tensors[f"{new}.{ours}.{kind}"] = old[f"{theirs}.{kind}"]
            for ours, theirs, scale in ("self_attn.out_proj", "attention.output.dense", 1), ("linear2", "mlp.fc2", 2):
                tensors[f"{new}.{ours}.{kind}"] = (old[f"{theirs}.{kind}"].t() * old[f"layer_scale{scale}.lambda1"]).t()
    return Transformer({name: each.float().contiguous() for name, each in tensors.items()})
