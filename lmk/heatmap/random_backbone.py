"""A tiny backbone with random weights, for checking a machine without a download."""

import math
from pathlib import Path

import safetensors.torch
import torch

_WIDTHS = 8, 8, 12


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
