"""What a batch costs a GPU, counted on a simulated one. ``benchmarks/cuda.py`` prints the same counts."""

import copy
import math

import pytest
import torch

import lmk
from lmk.pipeline.method import ImageBatch
from tests.support.flies import fly_model
from tests.support.simulated_device import DEVICE

SimulatedKernels = pytest.importorskip("tests.support.simulated_kernels").SimulatedKernels

LAUNCHES, IN_A_GRAPH = 40, 64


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
            assert launches <= IN_A_GRAPH and gpu.calls <= 12 and waits == 0 and gpu.replays > replays


def test_several_programs_share_each_layer_of_a_single_face(monkeypatch):
    model, programs, launch = lmk.load("face68", "cpu"), [], SimulatedKernels.launch

    def counted(gpu, kernel, grid, *rest):
        programs.extend([math.prod(grid)] * (kernel.__name__ == "apply_layers"))
        launch(gpu, kernel, grid, *rest)

    monkeypatch.setattr(SimulatedKernels, "launch", counted)
    with SimulatedKernels(interprets=False):
        model.to(DEVICE)(*faces(1))
    assert min(programs) >= 5 and max(programs) >= 8


@pytest.mark.parametrize(("fixture", "most"), [("model", 20), ("pruning_model", 280), ("hybrid_model", 400)])
def test_the_launches_of_a_trained_model_do_not_grow_with_the_batch(request, fixture, most):
    model = copy.deepcopy(request.getfixturevalue(fixture))
    with SimulatedKernels(interprets=False) as gpu:
        model.to(DEVICE)
        (few, _, waits), (more, _, _) = (gpu.counted(lambda count=count: model(*faces(count))) for count in (2, 5))
    assert few == more <= most and waits == 0


def test_frames_become_points_with_one_graph_one_wait_and_no_more_launches_for_more_frames():
    model = lmk.load("face68-fast", "cpu")
    with SimulatedKernels(interprets=False) as gpu:
        model.to(DEVICE)
        frames = torch.zeros(4, 3, 16, 24, dtype=torch.uint8, device=DEVICE)
        few, more = (gpu.counted(lambda some=some: model.detect(some, max_count=1)) for some in (frames[:2], frames))
    assert few[0] == more[0] <= 850 and few[2] == more[2] == 1 and gpu.calls <= 40


def test_two_flies_in_a_large_frame_keep_to_their_budgets():
    with SimulatedKernels(interprets=False) as gpu:
        model = fly_model().to(DEVICE)
        frames = torch.zeros(2, 1, 1024, 1024, dtype=torch.uint8, device=DEVICE)
        one, two = (gpu.counted(lambda some=some: model.detect(some, max_count=2)) for some in (frames[:1], frames))
    assert one[0] <= two[0] <= min(one[0] + 5, 700) and two[1] / 2 <= 65e6 and one[2] == two[2] == 1 and gpu.calls <= 40
