"""Run by ``tests/features/test_triton.py``."""

import itertools
import sys

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from lmk.boosting.detectors import Detectors
from lmk.boosting.kernels import scan_triton
from lmk.features.crops import cut_reference, halve_reference
from lmk.features.haar import integral_images, random_features
from lmk.features.hog import hog_reference
from lmk.features.kernels import crops_triton, hog_triton
from tests.support.samples import WILD, crop_case, hog_case


def parity():
    for case in (3, torch.uint8, "interleaved"), (1, torch.float32, "strided"):
        inputs = crop_case(*case)
        assert (crops_triton.cut(*inputs) - cut_reference(*inputs)).abs().max() <= 1
    for case in (3, 30), (2, 150):
        inputs = hog_case(*case)
        torch.testing.assert_close(hog_triton.hog(*inputs).square(), hog_reference(*inputs).square(), atol=2e-5, rtol=0)
    assert crops_triton.halve(inputs[0]).equal(halve_reference(inputs[0]))

    generator = torch.Generator().manual_seed(0)
    grey = torch.randint(0, 256, (2, 24, 30), generator=generator, dtype=torch.uint8)
    features, tables = random_features(14, 11, generator).view(2, 7, 2, 4), torch.randn(2, 7, 16, generator=generator)
    thresholds = torch.tensor([[0.0, 0.5], [99, 0]])  # the second cascade rejects all at once
    detectors = Detectors(11, [3, 4], features, torch.tensor([9.0, 7.7]).expand(2, 7, 2), tables, thresholds)
    inputs = integral_images(grey), torch.tensor([[0, 3], [4, 1]]), (7, 16)
    torch.testing.assert_close(scan_triton.scan(detectors, *inputs), detectors.scan_reference(*inputs))

    wild, middle = torch.tensor(WILD), torch.ones(len(WILD), dtype=torch.long)
    surround = torch.full((3, 1, 4, 4), 255, dtype=torch.uint8)
    surround[1] = 0
    assert not crops_triton.cut(surround, middle, wild[:, None].expand(-1, 3), 16).any()
    frames, points = wild[:, None, None].expand(-1, 2, 3), wild.flip(0)[:, None, None].expand(-1, 1, 2)
    assert hog_triton.hog(surround[:, 0].short(), middle, frames, points).eq(0).all()


def compilation():
    describe = {"crops": "*i16", "index": "*i64", "frames": "*fp32", "points": "*fp32", "features": "*fp32"}
    resample = {"index": "*i64", "windows": "*fp32", "crops": "*i16", "gain": "fp32"}
    scan = {"integrals": "*i32"} | dict.fromkeys(["origins", "features", "ends"], "*i64")
    variants = [
        (scan_triton.score_windows, scan | dict.fromkeys(["binning", "tables", "thresholds", "scores"], "*fp32"), {}),
        (crops_triton.blur_and_thin, {"crops": "*i16", "halves": "*i16"}, {}),
        (hog_triton.describe, describe, {}),
        (hog_triton.describe, describe, {"landmarks": 1}),  # Triton makes a constant of any argument that is 1
        (crops_triton.resample, resample | {"images": "*u8"}, {"COLOUR": True, "channel_stride": 1}),
        (crops_triton.resample, resample | {"images": "*fp32"}, {"COLOUR": False, "column_stride": 1}),
    ]
    for (kernel, types, constants), capability in itertools.product(variants, (80, 90)):
        signature = {name: "constexpr" if name in constants else types.get(name, "i32") for name in kernel.arg_names}
        compiled = triton.compile(ASTSource(kernel, signature, constants), target=GPUTarget("cuda", capability, 32))
        assert compiled.asm["cubin"]


if __name__ == "__main__":
    {"parity": parity, "compilation": compilation}[sys.argv[1]]()
