"""The handling of CUDA graphs, with a stand-in for CUDA. ``triton_checks`` replays a real cascade's kernels."""

from contextlib import nullcontext
from unittest import mock

import pytest
import torch

import lmk
from lmk import backend
from lmk.errors import LmkWarning
from lmk.pipeline import fused, graphs
from lmk.workflows.benchmark.portrait import face_images
from tests.support.samples import assert_near


@pytest.fixture
def cuda(monkeypatch):
    """A replay runs the function again, from the captured inputs into the captured output."""

    def captured(function, inputs):
        output = function(*inputs)
        return mock.Mock(replay=lambda: output.copy_(function(*inputs))), output

    stand_in = mock.Mock(**{"capture.side_effect": captured})
    monkeypatch.setattr(graphs, "_captured", stand_in.capture)
    monkeypatch.setattr(graphs, "has_graphs", lambda _: not backend.faults)
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    monkeypatch.setattr(torch.cuda, "current_stream", stand_in.current_stream)
    monkeypatch.setattr(torch.Tensor, "record_stream", stand_in.record_stream)
    with mock.patch.dict(backend.faults, clear=True):
        yield stand_in


def squaring():
    function = graphs.GraphedFunction(torch.square, lambda count: [torch.empty(count)], torch.device("cpu"))
    return lambda values: function(len(values), lambda inputs: inputs.copy_(values))


def test_each_bucket_is_captured_once_and_results_are_the_callers_own(cuda):
    square, batches = squaring(), [torch.arange(count) + 2.0 for count in (5, 8, 3, 1, 9, 0, 600, 7)]
    with torch.inference_mode():
        results = [square(batches[0])]
    results += [square(batch) for batch in batches[1:]]
    assert all(result.equal(batch * batch) for result, batch in zip(results, batches, strict=True))
    assert [len(call.args[1][0]) for call in cuda.capture.call_args_list] == [8, 1, 32]


@pytest.mark.parametrize(
    ("capture", "cause"), [(RuntimeError("not permitted"), "fails"), ([(mock.Mock(), torch.empty(8))], "differs")]
)
def test_a_graph_that_fails_gives_way_to_plain_launches(cuda, capture, cause):
    cuda.capture.side_effect, square = capture, squaring()
    with pytest.warns(LmkWarning, match=f"in place of CUDA graphs.*{cause}") as told:
        assert [square(torch.full([count], 3.0)).tolist() for count in (2, 2, 1)] == [[9, 9], [9, 9], [9]]
    assert len(told) == 1 and cuda.capture.call_count == 1


def test_another_stream_waits_for_the_last_one(cuda):
    square, first, second = squaring(), mock.Mock(), mock.Mock()
    cuda.current_stream.side_effect = first, first, second
    for _ in range(3):
        square(torch.ones(2))
    second.wait_stream.assert_called_once_with(first), cuda.record_stream.assert_called_once_with(second)
    assert not first.wait_stream.called


def test_inside_a_callers_graph_nothing_is_captured_or_packed_and_the_weights_outlive_the_model(monkeypatch):
    kernels = pytest.importorskip("tests.support.simulated_kernels")
    model, device = lmk.load("face68-fast", "cpu"), kernels.DeviceTensor(torch.empty(0)).device
    monkeypatch.setattr(graphs, "_in_callers_graphs", kept := {})
    with kernels.SimulatedKernels(interprets=False) as gpu:
        model.to(device)
        batch = torch.empty(1, 1, 9, 9, dtype=torch.uint8, device=device), torch.empty(1, 4, device=device)
        model(*batch)
        for module in fused, graphs:
            monkeypatch.setattr(module, "is_capturing", lambda _: True)
        gpu.no_host, gpu.replays = True, 0
        assert gpu.counted(lambda: model(*batch))[0] < 40 and gpu.replays == 0
        model.state_dict()  # which drops the packed weights
        assert gpu.counted(lambda: model(*batch))[0] > 400 and len(kept) == 1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_real_graphs_give_what_the_cpu_does_on_any_stream():
    model, (images, boxes) = lmk.load("face68-fast", f"cuda:{torch.cuda.device_count() - 1}"), face_images(9)
    expected = lmk.load("face68-fast", "cpu")(images, boxes)
    for rows in slice(5), slice(3, 9), slice(1), slice(8, 9):
        with torch.cuda.stream(torch.cuda.Stream(model.device)):
            assert_near(model(images[rows].to(model.device), boxes[rows].to(model.device)).cpu(), expected[rows], 0.1)
    assert not backend.faults
