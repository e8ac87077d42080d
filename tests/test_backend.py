import sys
import threading
import warnings
from functools import partial
from unittest import mock

import pytest
import torch

import lmk
from lmk import LmkError, backend
from lmk.errors import LmkWarning
from tests.support.samples import QUICK

OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 11040). Please update your GPU driver by"
OLD_GPU = "CUDA error: no kernel image is available for execution on the device\nCUDA kernel errors might be"
BUSY = "CUDA error: CUDA-capable device(s) is/are busy or unavailable\nSearch for"


@pytest.fixture
def two_gpus(monkeypatch):
    """PyTorch counts them. The mock that it returns stands for the first work on one."""
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (6, 1))
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "GeForce GTX 1080")
    monkeypatch.setattr(backend, "_try_gpu", attempt := mock.Mock())
    with mock.patch.dict(backend.faults, clear=True):
        yield attempt


@pytest.mark.parametrize(("threads", "count"), [(1, 5), (3, 0), (3, 2), (3, 10)])
def test_threads_cover_every_item_once(monkeypatch, threads, count):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    seen, meeting = [], threading.Barrier(max(min(threads, count), 1), timeout=30)

    def work(start, stop):
        meeting.wait()  # passes only if the shares run side by side
        seen.extend(range(start, stop))

    backend.split_over_threads(work, count)
    assert sorted(seen) == list(range(count))


def test_kernels_follow_the_device_and_the_environment(monkeypatch):
    monkeypatch.delenv("LMK_KERNELS", raising=False)
    monkeypatch.setattr(backend, "_has_triton", lambda: True)
    assert [backend.kernels_for(torch.device(name)) for name in ("cpu", "cuda", "mps")] == ["core", "triton", "torch"]
    monkeypatch.setattr(backend, "_has_triton", lambda: False)
    assert backend.kernels_for(torch.device("cuda")) == "torch"
    monkeypatch.setenv("LMK_KERNELS", "torch")
    assert backend.kernels_for(torch.device("cpu")) == "torch"
    monkeypatch.setenv("LMK_KERNELS", "fast")
    with pytest.raises(LmkError, match="LMK_KERNELS=fast"):
        backend.kernels_for(torch.device("cpu"))


def set_precision(request, owner, precision):
    request.addfinalizer(partial(setattr, owner, "fp32_precision", owner.fp32_precision))
    owner.fp32_precision = precision


def test_full_precision_overrules_the_callers_settings_until_the_last_thread_has_left(request, monkeypatch):
    precisions = torch.backends.cuda.matmul, torch.backends.cudnn.conv, torch.backends.mkldnn.matmul
    for each in precisions:
        set_precision(request, each, "tf32")
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)

    def settings():
        return (
            [each.fp32_precision for each in precisions],
            torch.backends.cudnn.benchmark,
            torch.backends.cudnn.deterministic,
        )

    first, second = (backend.full_precision(torch.device("cpu")) for _ in range(2))
    first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
    assert settings() == (["ieee"] * 3, False, True)
    second.__exit__(None, None, None)
    assert settings() == (["tf32"] * 3, True, False)


def test_pytorchs_older_switches_stay_readable_and_are_restored(request):
    (
        set_precision(request, torch.backends.mkldnn.matmul, "none"),
        set_precision(request, torch.backends.cuda.matmul, "none"),
    )
    request.addfinalizer(partial(torch.set_float32_matmul_precision, "highest"))
    torch.set_float32_matmul_precision("medium")
    with backend.full_precision(torch.device("cpu")):
        assert not torch.backends.cuda.matmul.allow_tf32 and not torch.backends.cudnn.allow_tf32
    assert torch.get_float32_matmul_precision() == "medium" and torch.backends.cudnn.allow_tf32


def test_training_gives_the_same_model_under_a_callers_bfloat16_products_and_autocast(model, faces, request):
    set_precision(request, torch.backends.mkldnn.matmul, "bf16")
    with torch.autocast("cpu"):
        again = lmk.train(faces, device="cpu", overrides=QUICK)
    torch.testing.assert_close(again.state_dict(), model.state_dict(), atol=0, rtol=0)
    assert again.origin == model.origin


def test_the_hosts_share_of_a_gpus_work_ignores_autocast_and_its_gradients_are_repeatable():
    gpu = torch.device("cuda")
    with torch.autocast("cpu"), backend.full_precision(gpu), backend.repeatable_gradients(gpu):
        assert (torch.eye(2) @ torch.eye(2)).dtype == torch.float32 and torch.are_deterministic_algorithms_enabled()
    assert not torch.are_deterministic_algorithms_enabled()


@pytest.mark.parametrize(
    ("error", "cure"), [(OLD_DRIVER, "update the driver"), (OLD_GPU, r"GTX 1080 \(sm_61\); install"), (BUSY, "busy")]
)
def test_a_gpu_that_cannot_work_gives_one_warning_or_if_it_was_named_one_line(two_gpus, error, cure):
    two_gpus.side_effect = RuntimeError(error)
    with pytest.warns(LmkWarning, match=f"the CPU in place of the GPU.*{cure}") as told:
        assert lmk.load("face68-fast").device.type == "cpu"
        assert backend.resolve_device(None).type == backend.device_in_turn(None, 1) == "cpu"
    assert len(told) == 1 and list(backend.faults) == ["the GPU"]
    for name in "cuda", "cuda:1":
        with pytest.raises(LmkError, match=f"^device={name}: .*{cure}.*device=cpu$"):
            backend.resolve_device(name)


def test_only_the_gpu_that_will_be_used_is_tried(two_gpus, monkeypatch):
    assert backend.resolve_device(None) == torch.device("cuda") and backend.resolve_device("cuda:1").index == 1
    assert [backend.device_in_turn(None, turn) for turn in (2, 3)] == ["cuda:0", "cuda:1"]
    monkeypatch.setenv("LOCAL_RANK", "1")
    backend.resolve_device("cuda")
    assert [call.args[0] for call in two_gpus.call_args_list] == [0, 1, 0, 1, 1] and not backend.faults


def test_triton_without_a_compiler_gives_one_warning_and_the_tensor_ops(two_gpus, monkeypatch, request):
    triton, native = mock.Mock(), mock.Mock()
    triton.runtime.driver.active.get_current_target.side_effect = RuntimeError("Failed to find C compiler. Please")
    monkeypatch.delenv("LMK_KERNELS", raising=False)
    monkeypatch.setitem(sys.modules, "triton", triton)
    monkeypatch.setattr(backend, "find_spec", lambda name: name)
    monkeypatch.setitem(vars(torch.backends), "python_native", native)
    backend._has_triton.cache_clear(), request.addfinalizer(backend._has_triton.cache_clear)
    with warnings.catch_warnings(record=True, action="always") as told:
        assert [backend.kernels_for(torch.device("cuda")) for _ in range(2)] == ["torch"] * 2
    assert len(told) == 1 and "find C compiler" in str(told[0].message) and "Python.h" in backend.faults["Triton"]
    assert native.triton.enabled is False


def test_a_pytorch_without_cuda_beside_an_nvidia_driver_is_named(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    monkeypatch.setattr("lmk.machine._NVIDIA_DRIVERS", [__file__])
    with mock.patch.dict(backend.faults, clear=True):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
        assert backend.resolve_device(None).type == backend.resolve_device("cpu").type == "cpu" and not backend.faults
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
        with pytest.warns(LmkWarning, match="the CPU in place of the GPU.*built without CUDA.*pytorch.org"):
            assert backend.resolve_device(None).type == "cpu"
    with pytest.raises(LmkError, match=r"built without CUDA.*pytorch\.org, or use device=cpu"):
        backend.resolve_device("cuda")


def test_on_mps_the_cpu_finds_the_eigenvalues():
    on_mps = mock.Mock(device=torch.device("mps"), cpu=lambda: torch.tensor([[2.0, 1], [1, 2]]))
    with mock.patch.object(torch.Tensor, "to", lambda tensor, device: (tensor, device.type)):
        (values, device), _ = backend.eigh(on_mps)
    assert values.tolist() == pytest.approx([1, 3]) and device == "mps"
