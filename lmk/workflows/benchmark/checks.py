"""Checking each kernel, and each bundled model as a whole, against the tensor ops on the CPU."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from lmk.augment.painting import Fill, RoundedBox, paint
from lmk.augment.photometric import degraded, gaussians
from lmk.augment.warps import warp
from lmk.backend import kernels_for
from lmk.boosting.adaboost import weighted_histograms
from lmk.boosting.detectors import BINS, SCAN, Detectors
from lmk.features import haar, lbp
from lmk.features.constants import LATTICE
from lmk.features.crops import CUT, HALVE, cut, halve
from lmk.features.hog import HOG, hog
from lmk.features.kernels.examples import smooth_crops
from lmk.features.kernels.twins import Twins, disagreement
from lmk.locate.suppression import SUPPRESSION, suppress
from lmk.pipeline.fused import CASCADE
from lmk.pipeline.landmarker import Landmarker, load
from lmk.pruning.tree import INFERENCE, infer
from lmk.regression.cascade import Cascade
from lmk.regression.neural.mixing import mixed_features
from lmk.workflows.benchmark.machine import KERNEL_NAMES
from lmk.workflows.benchmark.portrait import face_images

# Each Triton kernel, and the function that chooses among its twins.
TWINS: dict[Twins, Callable[..., Any]] = {
    CUT: cut,
    HALVE: halve,
    HOG: hog,
    CASCADE: Cascade.fit,
    SCAN: Detectors.forward,
    SUPPRESSION: suppress,
    INFERENCE: infer,
}
_PIXELS = 0.1  # by which a bundled model's points may differ, in images of 128 × 128


def check_kernels(device: torch.device) -> Iterator[dict[str, Any]]:
    """A Triton kernel is launched itself, since its caller would hide a failure behind the tensor ops."""
    kernels = kernels_for(device)
    for twins, function in TWINS.items():
        if kernels == "triton":
            yield _result(twins.name, kernels, twins.check_kernel(device))
        elif twins is not CASCADE or kernels == "torch":  # the core runs whole models, which are checked as such
            yield _result(twins.name, kernels, twins.check(function, device))
    for name, (function, arguments, tolerance) in _without_triton().items():
        fault = disagreement(function, function, [arguments], tolerance, device)
        yield _result(name, "core" if kernels == "core" else "torch", fault)


def check_model(name: str, device: torch.device) -> Iterator[dict[str, Any]]:
    """It runs several times, since a GPU replays a graph only from the second or third call on."""
    images, boxes = face_images(2, 128)
    model, reference = load(name, device), load(name, "cpu")

    def detected(each: Landmarker, frames: Tensor) -> Tensor:
        return each.detect(frames, max_count=2, min_size=48).points

    fault = disagreement(model, reference, [(images, boxes), (images.flip(0), boxes.flip(0))], _PIXELS, device)
    yield _result(f"{name} from boxes", kernels_for(device), fault)
    batches = [(images,), (images,), (images.flip(0),)]
    fault = disagreement(partial(detected, model), partial(detected, reference), batches, 2 * _PIXELS, device)
    yield _result(f"{name} from frames", kernels_for(device), fault)


def _result(name: str, kernels: str, fault: str | None) -> dict[str, Any]:
    return {"name": name, "kernels": KERNEL_NAMES[kernels], "fault": fault}


def _without_triton() -> dict[str, tuple[Callable[..., Any], tuple, float]]:
    """The operations whose only kernel is in C, with arguments and a tolerance. A GPU runs their tensor ops."""
    generator = torch.Generator().manual_seed(0)

    def uniform(*shape: int) -> Tensor:
        return torch.rand(shape, generator=generator, dtype=torch.float32)

    crops, rows = smooth_crops(3, 48, generator), torch.arange(3)
    grey, pictures = (crops >> 7).byte(), uniform(3, 21, 21)
    integrals, samples = haar.integral_images(grey), (uniform(3, 2, 5, lbp.SAMPLES) * lbp.PATTERNS).byte()
    occluders = uniform(3, 7) * uniform(1).new_tensor([21, 21, 9, 9, 1, 0, 1])
    centres, axes = torch.view_as_complex(uniform(2, 3, 2) * 12 + 3)
    shapes = RoundedBox(centres, axes / 2, 3 + 4 * uniform(3), Fill(uniform(3), 0.2, 0.1, 2, 0.1), 0.5).packed()[
        :, None
    ]
    return {
        "integral images": (haar.integral_images, (grey,), 0),
        "Haar features": (haar.patch_responses, (grey[:, :19, :19], haar.random_features(14, 19, generator)), 1e-2),
        "LBP": (lbp.lbp, (integrals, (uniform(3, 6, 2) * 48).long()), 0),
        "LBP scores": (lbp.histogram_scores, (samples, uniform(2, lbp.FEATURES)), 1e-3),
        "boosting histograms": (weighted_histograms, (grey[:, 0] % BINS, (uniform(48) * 9).long()), 0),
        "warp": (warp, (crops, rows, uniform(3, 2, LATTICE, LATTICE) * 50, 16), 1e-2),
        "blur and tone": (
            degraded,
            (pictures, rows, occluders, gaussians(uniform(3)), uniform(3, 2), pictures[0]),
            1e-2,
        ),
        "painting": (paint, (pictures.clone(), shapes, pictures[0]), 1e-2),
        "mixup": (mixed_features, (uniform(5, 2, 16).half(), rows + 1, uniform(3, 2), uniform(64), rows * 7), 1e-3),
    }
