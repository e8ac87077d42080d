"""What can be checked of ``device=cuda`` without a GPU, apart from the Triton kernels.

Each step of training has an exact count of waits. The budgets of whole runs leave room for searches that take longer.
"""

import copy
from contextlib import nullcontext

import numpy as np
import pytest
import torch

import lmk
from benchmarks.drawn_flies import fly_frames
from lmk.augment.transfers import upload
from tests.support.device_waits import WaitCounter
from tests.support.samples import QUICK, QUICK_HYBRID, QUICK_NEURAL, QUICK_PRUNING
from tests.support.simulated_device import DEVICE, SimulatedDevice, Violation
from tests.support.specimens import specimens


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: x + torch.ones(2, 2),
        lambda x: x.long() @ x.long(),
        lambda x: x.sum().item(),
        lambda x: x[x > 0],
        lambda x: x.cpu(),
        lambda x: torch.ones(2).to(x.device),
        torch.linalg.inv,
    ],
)
def test_the_simulation_catches(mistake):
    with SimulatedDevice() as simulation:
        values = torch.eye(2).to(DEVICE)
        simulation.no_host = True
        with pytest.raises(Violation):
            mistake(values)


@pytest.mark.parametrize(
    ("action", "waits"),
    [
        (lambda x: x.sum().item(), 1),
        (lambda x: x[x > 0], 1),
        (lambda x: x.cpu(), 1),
        (lambda x: torch.ones(2).to(x.device), 1),
        (lambda x: x.copy_(torch.ones(2)), 1),
        (lambda x: x.unique(), 1),
        (torch.linalg.eigh, 1),
        (torch.linalg.inv, 1),
        (torch.linalg.cholesky_ex, 0),
        (lambda x: upload(torch.ones(2), x.device) @ x.double().float(), 0),
    ],
)
def test_what_counts_as_a_wait(action, waits):
    with WaitCounter() as counter:
        action(torch.eye(2, device=DEVICE))
    assert counter.waits == waits


LAST_LOOK = 12 * 4  # waits: a finished model predicts twelve of its instances, to know unlike images later


@pytest.fixture
def counter(monkeypatch):
    counter = WaitCounter()
    counter.watch_training(monkeypatch)
    return counter


def fill_the_device(monkeypatch):
    monkeypatch.setattr("lmk.augment.row_store.free_memory", lambda _: 0)


@pytest.mark.parametrize(
    ("name", "options", "budget"),
    [("linear", [], 250), ("sdm", [], 190), ("sparse", ["sparsity.theta=[1,0.6,0]"], 190)],
)
def test_training_and_prediction_stay_on_the_device_and_match_the_cpu(
    faces, new_faces, name, options, budget, counter, monkeypatch
):
    faces, new_faces = (
        lmk.Annotations(data.images, data.points[:, :6], data.boxes) for data in (faces[:30], new_faces)
    )
    with monkeypatch.context() as patch:
        patch.setenv("LMK_KERNELS", "torch")  # like for like: the core rounds to 16 bits, and has its own tests
        on_cpu = lmk.train(faces, name, device="cpu", overrides=QUICK + options)
        expected = on_cpu.predict(new_faces.images, new_faces.boxes)
    if streamed := name == "sdm":
        fill_the_device(monkeypatch)
    with counter:
        model = lmk.train(faces, name, device=DEVICE, overrides=QUICK + options)
        assert counter.products > 50 and counter.waits <= budget + LAST_LOOK
        assert all(buffer.device == DEVICE for buffer in model.buffers())
        found = model.predict(new_faces.images, new_faces.boxes)
    for one, other in zip(found, expected, strict=True):
        torch.testing.assert_close(one.points, other.points, atol=0.1, rtol=0)
    waits = dict.fromkeys(
        ["reading images", "computing descriptors", "gram matrix", "learning the score"], int(streamed)
    )
    assert counter.most() == waits | ({"ridge solve": 1} if name == "linear" else {})


def test_pruning_trains_and_predicts_on_the_device(faces, new_faces, counter):
    faces, new_faces = (lmk.Annotations(data.images, data.points[:, :4], data.boxes) for data in (faces, new_faces))
    with counter:
        model = lmk.train(faces, "pruning", device=DEVICE, overrides=QUICK_PRUNING)
        assert counter.products > 50 and counter.waits - len(counter.steps["oracle"]) <= 50 + LAST_LOOK
        assert all(buffer.device == DEVICE for buffer in model.buffers())
        assert lmk.evaluate(model, new_faces, normaliser="pixels").mean_error < 1.5
    assert sum(counter.steps.pop("bmrm")) == len(counter.steps["oracle"]) > 20
    steps = "reading images", "rendering samples", "boosting a landmark's level", "scoring candidates", "oracle"
    assert counter.most() == dict.fromkeys(steps, 0)


NEURAL_STEPS = "augmenting", "training an MLP", "all of an MLP's steps", "all of a confidence head's steps"


def test_networks_and_the_locator_train_on_the_device(faces, new_faces, counter):
    tiny = [
        "model.samples=[40,40,40]",
        "model.confidence.samples=20",
        "model.confidence.negatives=20",
        "model.optimizer={epochs:1,cutmix:0.5}",
        "model.augmentation={truncation:0.2,photometric:{shadows:0.2,downscale:0.2}}",
    ]
    tiny += ["model.locates=false", "pruning=s1", "model.pruner.s1.levels=[3]"]
    with counter:
        model = lmk.train(faces[:12], "hybrid", device=DEVICE, overrides=QUICK_HYBRID + tiny)
        assert counter.products > 50 and counter.waits <= 180 + LAST_LOOK
        assert all(buffer.device == DEVICE for buffer in model.buffers())
        assert model.predict(new_faces.images[0], new_faces.boxes[0])[0].expected_errors.isfinite().all()
    assert counter.most().keys() >= set(NEURAL_STEPS) and not any(counter.most().values())


def test_a_convolutional_locator_trains_and_searches_on_a_full_device(faces, counter, monkeypatch):
    tiny = ["model.samples=[40,40,40]", "model.confidence={samples:20,negatives:20}", "model.optimizer.epochs=1"]
    tiny += ["model.locator.network={samples:64,thresholds:[0.01,0.01,0.01]}"]
    fill_the_device(monkeypatch)
    monkeypatch.setattr("lmk.locate.convolutional.training._FEWEST_ROUNDS", 2)
    with counter:
        model = lmk.train(faces[:12], "fast", device=DEVICE, overrides=QUICK_NEURAL + tiny)
        assert counter.waits <= 280 + LAST_LOOK  # with a search of the held-out images, to count the misses
        assert all(buffer.device == DEVICE for buffer in model.buffers())
        (found,) = model.predict(faces.images[0], min_size=80, threshold=0, rotation="any")
    assert len(found.points) and found.points.isfinite().all()
    never = *NEURAL_STEPS, "rendering samples", "mining", "training the locator", "a locator network's round"
    once = "reading images", "mining for it", "keeping its negatives"
    assert counter.most() == dict.fromkeys(never, 0) | dict.fromkeys(once, 1)


def test_heat_maps_and_the_pose_search_train_and_predict_on_the_device(quick_deep, monkeypatch):
    data = specimens(2, 0, free=True)
    tiny = ["model.heatmap={views:3,steps:10,samples:16,finetuning_steps:1}", "model.patches=[0.3]", "model.ridges=[1]"]
    monkeypatch.setattr("lmk.locate.poses.training._ITERATIONS", 1)
    monkeypatch.setattr("lmk.workflows.train.poses._LEAST_SAMPLES", 8)
    for name, few in {"_PLACE_STEP": 1.0, "_ROLL_STEP": 3.0, "_SIZE_STEP": 9.0}.items():
        monkeypatch.setattr(f"lmk.locate.poses.stages.{name}", few)
    monkeypatch.setattr("lmk.locate.poses.locator._KEPT", (4, 2))
    with SimulatedDevice():
        model = lmk.train(data, "deep", device=DEVICE, overrides=[*quick_deep, *tiny, "model.any_pose=true"])
        assert all(buffer.device == DEVICE for buffer in model.buffers())
        assert model.predict(data.images[0], max_count=1, threshold=0)[0].points.isfinite().all()


def test_the_unet_and_its_locator_train_on_the_device_in_mixed_precision_with_no_wait_in_a_step(counter, monkeypatch):
    tiny, mixed = ["model.steps=4", "model.centres.steps=4", "model.augmentation.overlaid=1"], []
    monkeypatch.setattr("lmk.training.descent.fast_products", lambda device: mixed.append(device) or nullcontext())
    with counter:
        data = fly_frames(3, 0)
        model = lmk.train(data, "unet", device=DEVICE, overrides=tiny)
        assert all(each.device == DEVICE for each in model.state_dict().values())
        assert model.predict(data.images[0], data.boxes[:2])[0].points.isfinite().all()
    assert counter.waits <= 500 and mixed == [DEVICE] * 8 and counter.steps["all of a U-Net's steps"] == [0] * 4


def test_searching_and_tracking_on_the_device_match_the_cpu(neural_model, new_faces):
    def tracked(model):
        tracker, image = lmk.Tracker(model, search_every=1), new_faces.images[0]
        return torch.cat([tracker.update(image, boxes).points for boxes in (None, None, new_faces.boxes[0])])

    moved = copy.deepcopy(neural_model)
    with SimulatedDevice():
        points = tracked(moved.to(DEVICE))
    torch.testing.assert_close(points, tracked(neural_model), atol=0.2, rtol=0)


@pytest.mark.parametrize("fixture", ["model", "pruning_model", "neural_model", "hybrid_model", "deep_model"])
def test_the_tensor_call_never_touches_the_host(request, fixture, new_faces, monkeypatch):
    model = request.getfixturevalue(fixture)
    inputs = torch.from_numpy(np.stack(new_faces.images)).permute(0, 3, 1, 2), new_faces.boxes[:3], torch.arange(3)
    moved = copy.deepcopy(model)
    with SimulatedDevice() as simulation:
        moved, there = moved.to(DEVICE), [tensor.to(DEVICE) for tensor in inputs]
        simulation.no_host = True
        points = moved(*there)
        simulation.no_host = False
        points = points.cpu()
    monkeypatch.setenv("LMK_KERNELS", "torch")
    torch.testing.assert_close(points, model(*inputs), atol=0.02, rtol=0)
