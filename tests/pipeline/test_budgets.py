"""What a batch costs a GPU, counted on a simulated one. ``benchmarks/cuda.py`` prints the same counts."""

import copy

import pytest
import torch

import lmk
from lmk.pipeline.method import ImageBatch
from tests.support.simulated_device import DEVICE

SimulatedKernels = pytest.importorskip("tests.support.simulated_kernels").SimulatedKernels

LAUNCHES = 40


def faces(count):
    """Nothing reads them, so they take no memory."""
    return torch.empty(count, 3, 256, 256, dtype=torch.uint8, device=DEVICE), torch.empty(count, 4, device=DEVICE)


@pytest.mark.parametrize(("name", "kilobytes"), [("face68-fast", 720), ("face68", 1600)])
def test_a_bundled_model_keeps_to_its_budgets(name, kilobytes):
    model = lmk.load(name, "cpu")
    with SimulatedKernels(interprets=False) as gpu:
        model.to(DEVICE)
        images, boxes = faces(1024)
        index = torch.zeros(len(boxes), dtype=torch.int32, device=DEVICE)
        launches, moved, waits = gpu.counted(lambda: model(images, boxes))
        assert launches <= LAUNCHES and moved / len(boxes) <= kilobytes * 1000 and waits == 0 and gpu.replays == 0

        with_scores = ImageBatch(images, index.long()[:5]), lmk.Poses(boxes[:5])
        for work in lambda: model(images, boxes[:5], index[:5]), lambda: model.method.predict(*with_scores):
            replays, (launches, _, waits) = gpu.replays, gpu.counted(work)
            assert launches <= LAUNCHES and waits == 0 and gpu.replays > replays


@pytest.mark.parametrize(("fixture", "most"), [("model", 20), ("pruning_model", 280), ("hybrid_model", 400)])
def test_the_launches_of_a_trained_model_do_not_grow_with_the_batch(request, fixture, most):
    model = copy.deepcopy(request.getfixturevalue(fixture))
    with SimulatedKernels(interprets=False) as gpu:
        model.to(DEVICE)
        (few, _, waits), (more, _, _) = (gpu.counted(lambda count=count: model(*faces(count))) for count in (2, 5))
    assert few == more <= most and waits == 0


def test_frames_become_points_with_no_wait_and_no_more_launches_for_more_frames():
    model = lmk.load("face68-fast", "cpu")
    with SimulatedKernels(interprets=False) as gpu:
        model.to(DEVICE)
        frames = torch.zeros(3, 3, 16, 24, dtype=torch.uint8, device=DEVICE)
        few, more = (gpu.counted(lambda some=some: model.detect(some, max_count=1)) for some in (frames[:2], frames))
    assert few[0] == more[0] <= 850 and few[2] == more[2] == 0
