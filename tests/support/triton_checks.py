"""Run by ``tests/features/test_triton.py``."""

import copy
import re
import subprocess
import sys
import warnings
from importlib import import_module
from unittest import mock

import pytest
import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import JITFunction

import lmk
from lmk.boosting.detectors import SCAN
from lmk.errors import LmkWarning
from lmk.features.crops import CUT, HALVE
from lmk.features.hog import HOG
from lmk.features.kernels.twins import disagreement, launch
from lmk.locate.suppression import SUPPRESSION
from lmk.pipeline.fused import CASCADE
from lmk.pipeline.methods.cascade import CascadeMethod
from lmk.pruning.tree import INFERENCE, Tree
from lmk.regression.cascade import Cascade, Stage
from lmk.regression.heads import InterpolatedHead
from lmk.regression.kernels.heads_triton import product_step
from lmk.scheme import Scheme
from tests.support.samples import ROOT, WILD, assert_near, crop_case, hog_case
from tests.support.simulated_device import DEVICE
from tests.support.simulated_kernels import SimulatedKernels
from tests.support.watched_interpreter import watched_interpreter

TWINS = CUT, HALVE, HOG, CASCADE, SCAN, SUPPRESSION, INFERENCE
CAPABILITIES = 75, 80, 90, 100


def parity():
    warnings.simplefilter("error", LmkWarning)  # nothing may fall back
    torch.manual_seed(0)
    with watched_interpreter():
        with SimulatedKernels(interprets=True):
            assert all(twins.runs_on(DEVICE) for twins in TWINS)  # which checks them on their own examples
            for twins, examples in harder_examples().items():
                fault = disagreement(twins.kernel, twins.reference, examples, twins.tolerance, DEVICE)
                assert fault is None, f"{twins.name}: {fault}"
            with mock.patch("lmk.regression.kernels.heads_triton._SMALL_BATCH", 0):
                assert CASCADE.check_kernel(DEVICE) is None
        wild_values_stay_in_bounds()
        a_model_replays_its_graph_on_new_batches()


def harder_examples():
    """Other layouts, and sizes that take each loop round more than once."""
    images, index, windows, size = crop_case(1, torch.float32, "strided")
    corners, scores = torch.randint(0, 60, (1, 300, 2)).float(), torch.rand(1, 300)
    unary, positions = torch.randn(1, 2, 131), torch.randn(1, 2, 131, 2)
    unary[0, 0, 130] = 99

    _, (small, crops, boxes, *_) = CASCADE.examples(torch.Generator().manual_seed(1))
    fine, inner = small.stages[1].descriptor, small.stages[1].head.inner
    stages = [Stage(fine, InterpolatedHead(torch.tensor([129, 4]), torch.randn(131, 2) / 2, inner))] * 2
    many = Cascade(torch.rand(131, 2) - 0.5, small.crop, True, stages)
    return {
        CUT: [
            (images, index[:5], windows[:5], 16),
            (crop_case(3, torch.uint8, "planar")[0], index[2:3], windows[2:3], size),
        ],
        HOG: [hog_case(2, 150)],
        SUPPRESSION: [(torch.cat([corners, corners + 16], 2), scores, 0.3001, 50)],
        INFERENCE: [
            (Tree(((0, 1),)), unary, positions, torch.randn(1, 4), False),
            (Tree(()), unary[:, :1], positions[:, :1], torch.zeros(0, 4), True),
        ],
        CASCADE: [(many, crops[:1], boxes[:1], None, False)],
    }


def wild_values_stay_in_bounds():
    wild, middle = torch.tensor(WILD), torch.ones(len(WILD), dtype=torch.long)
    surround = torch.full((3, 1, 4, 4), 255, dtype=torch.uint8)
    surround[1] = 0
    assert not CUT.kernel(surround, middle, wild[:, None].expand(-1, 3), 16).any()
    frames, points = wild[:, None, None].expand(-1, 2, 3), wild.flip(0)[:, None, None].expand(-1, 1, 2)
    assert HOG.kernel(surround[:, 0].short(), middle, frames, points).eq(0).all()

    halve = import_module("lmk.features.kernels.crops_triton").blur_and_thin
    with pytest.raises(triton.TritonError, match="leaves its tensors"):
        launch(halve, (2,), surround[0].short(), torch.empty(1, 2, 2, dtype=torch.int16), 4)


def a_model_replays_its_graph_on_new_batches():
    """The second batch is smaller than the first in its bucket, and has an index outside its images."""
    (networks, crops, *_), _ = CASCADE.examples(torch.Generator().manual_seed(0))
    cascade = Cascade(networks.mean, networks.crop, True, networks.stages[1:])
    model = lmk.Landmarker(CascadeMethod(cascade), None, Scheme(["a", "b", "c"]), {}, None)
    images, boxes = (crops[:, None] >> 7).byte(), torch.tensor([[6.0, 5, 25, 27], [9, 8, 22, 21], [2, 3, 24, 20]])
    batches = [(images, boxes, torch.tensor([0, 1, 1])), (images.flip(2), boxes[1:], torch.tensor([0, 2]))]
    expected, moved = [model(*batch) for batch in batches], copy.deepcopy(model)
    with mock.patch("lmk.pipeline.graphs.BUCKETS", [3]), SimulatedKernels(interprets=True) as simulation:
        moved.to(DEVICE)
        found = [moved(*(each.to(DEVICE) for each in batch)) for batch in batches]
        found = [each.cpu() for each in found]
    assert simulation.replays == 2 and found[1][1].isnan().all()
    assert_near([found[0], found[1][0]], [expected[0], expected[1][0]])


def compilation():
    """As Triton would compile them at a launch, for a driver that only names its GPU."""
    launches = []
    with mock.patch.object(JITFunction, "run", lambda *call, grid, warmup, **options: launches.append((call, options))):
        for twins in TWINS:
            for arguments in twins.examples(torch.Generator()):
                twins.kernel(*arguments)
    sources = "".join(file.read_text("utf-8") for file in ROOT.glob("lmk/*/kernels/*_triton.py"))
    assert {call[0].__name__ for call, _ in launches} == set(re.findall(r"\blaunch\(\s*(\w+),", sources))

    triton.runtime.cache.triton_key = str  # it would hash all of Triton's files, and this cache is new anyway
    for capability in CAPABILITIES:
        driver = mock.Mock(**{"get_current_target.return_value": GPUTarget("cuda", capability, 32)})
        driver.get_current_device.return_value = capability  # Triton keeps a cache for each device
        triton.runtime.driver.set_active(driver)
        compiled = set()
        for (kernel, *arguments), options in launches:
            options = options | ({"STEP": product_step(divmod(capability, 10))} if "STEP" in options else {})
            compiled.add(kernel.warmup(*arguments, grid=(1,), **options))
        for each in compiled:
            assert stack_bytes(each) == 0, f"{each.name} spills registers on sm_{capability}"
            assert each.metadata.shared <= 48 * 1024, f"{each.name} needs more shared memory than some GPUs have"
    (kernel, *arguments), options = launches[0]
    assert stack_bytes(kernel.warmup(*arguments, grid=(1,), maxnreg=24, **options)) > 0  # so a spill would be seen


def stack_bytes(compiled):
    """Spilled registers go to a thread's stack."""
    cubin = compiled.metadata_group[f"{compiled.name}.cubin"]
    usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", cubin], text=True)
    (stack,) = re.findall(r"STACK:(\d+)", usage)
    return int(stack)


if __name__ == "__main__":
    {"parity": parity, "compilation": compilation}[sys.argv[1]]()
