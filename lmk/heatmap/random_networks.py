"""Tiny stand-ins for the pretrained networks, with random weights, for checking a machine without a download."""

import math
from pathlib import Path

import safetensors.torch
import torch

_WIDTHS = 8, 8, 12


def random_networks(folder: Path) -> list[str]:
    """The overrides that make ``model=deep`` use them, from files in this folder."""
    write_random_resnet(folder / "backbone.safetensors")
    write_random_transformer(folder / "transformer.safetensors")
    return [f"model.heatmap.{key}='{(folder / key).as_posix()}.safetensors'" for key in ("backbone", "transformer")]


def write_random_transformer(path: Path, width: int = 8, blocks: int = 3) -> None:
    """Under the names of DINOv2 in Hugging Face's Transformers."""
    shapes = {"embeddings.cls_token": [1, 1, width], "embeddings.position_embeddings": [1, 1 + 4 * 4, width]}
    layers = {"embeddings.patch_embeddings.projection": [width, 3, 14, 14], "layernorm": [width]}
    dense = (
        "mlp.fc1",
        "mlp.fc2",
        "attention.output.dense",
        *(f"attention.attention.{x}" for x in ("query", "key", "value")),
    )
    for block in (f"encoder.layer.{number}" for number in range(blocks)):
        layers |= {f"{block}.{name}": [width, width] for name in dense}
        layers |= {f"{block}.norm{number}": [width] for number in (1, 2)}
        shapes |= {f"{block}.layer_scale{number}.lambda1": [width] for number in (1, 2)}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    generator = torch.Generator().manual_seed(0)
    weights = {name: torch.randn(x, generator=generator) / math.sqrt(math.prod(x[1:])) for name, x in shapes.items()}
    safetensors.torch.save_file(weights, path)


def write_random_resnet(path: Path) -> None:
    """Under the names that timm and torchvision use."""
    generator, weights = torch.Generator().manual_seed(0), {}

    def add(convolution: str, norm: str, inputs: int, outputs: int, side: int) -> None:
        drawn = torch.randn(outputs, inputs, side, side, generator=generator)
        weights[f"{convolution}.weight"] = drawn / math.sqrt(inputs * side * side)
        for name, value in {"weight": 1.0, "bias": 0.1, "running_mean": 0.0, "running_var": 1.0}.items():
            weights[f"{norm}.{name}"] = torch.full([outputs], value)

    add("conv1", "bn1", 3, _WIDTHS[0], 7)
    for stage, (inputs, outputs) in enumerate(zip([_WIDTHS[0], *_WIDTHS], _WIDTHS, strict=False), 1):
        add(f"layer{stage}.0.conv1", f"layer{stage}.0.bn1", inputs, outputs, 3)
        add(f"layer{stage}.0.conv2", f"layer{stage}.0.bn2", outputs, outputs, 3)
        add(f"layer{stage}.0.downsample.0", f"layer{stage}.0.downsample.1", inputs, outputs, 1)
    safetensors.torch.save_file(weights, path)
