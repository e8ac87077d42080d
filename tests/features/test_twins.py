"""A kernel that fails must cost a warning, and nothing else."""

import warnings
from unittest import mock

import pytest
import torch

from lmk import backend
from lmk.errors import LmkWarning
from lmk.features.kernels import twins
from lmk.features.kernels.twins import Twins, largest_difference

CPU, VALUES = torch.device("cpu"), torch.arange(5.0)


@pytest.fixture(autouse=True)
def _as_on_a_gpu():
    with mock.patch.dict(backend.faults, clear=True), backend.using_kernels("triton"):
        yield


def doubling(kernel=None):
    pair = Twins("doubling", "no_such_module.double", lambda x: 2 * x, lambda _: [(torch.ones(2),)], 0.01)
    if kernel:
        pair.kernel = mock.Mock(side_effect=kernel)
    return pair


def only_on_its_example(values):
    if len(values) != 2:
        raise RuntimeError("in this kernel") from OSError("ptxas fatal\nand more")
    return values + values


def test_a_sound_kernel_is_checked_once_and_then_used():
    pair = doubling(lambda x: 2 * x + 0.001)
    assert all(pair(CPU, VALUES).equal(2 * VALUES + 0.001) for _ in range(2))
    assert pair.kernel.call_count == 3 and not backend.faults


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        (lambda x: 2.1 * x, "differs from the tensor ops by 0.1"),
        (lambda x: x * torch.nan, "by inf"),
        (lambda x: 2 * x[:1], "by inf"),
        (only_on_its_example, r"OSError: ptxas fatal\)"),
        (None, "ModuleNotFoundError"),
    ],
)
def test_a_faulty_one_gives_way_to_the_tensor_ops_with_one_warning(kernel, cause):
    pair, other = doubling(kernel), doubling(lambda x: x)
    with pytest.warns(LmkWarning, match=f"in place of the doubling kernel.*{cause}") as told:
        assert all(each(CPU, VALUES).equal(2 * VALUES) for each in (pair, pair, other))
    assert len(told) == 1 and "the doubling kernel" in backend.faults and not pair.runs_on(CPU)


def test_running_out_of_memory_is_no_fault_of_a_kernel():
    pair = doubling([torch.OutOfMemoryError(), 2 * torch.ones(2), torch.OutOfMemoryError()])
    for _ in range(2):
        with pytest.raises(torch.OutOfMemoryError), warnings.catch_warnings(action="error"):
            pair(CPU, VALUES)
    assert pair.runs_on(CPU)


def test_the_check_waits_while_the_caller_captures_a_graph(monkeypatch):
    pair = doubling(lambda x: 2 * x)
    monkeypatch.setattr(twins, "is_capturing", lambda _: True)
    assert pair(CPU, VALUES).equal(2 * VALUES) and not pair.kernel.called


def test_differences_count_nan_and_infinity_only_where_they_disagree():
    wild = torch.tensor([torch.nan, -torch.inf, 1])
    assert largest_difference((wild, VALUES), (wild, VALUES + 0.5)) == 0.5
    assert largest_difference(wild, wild.nan_to_num(0, neginf=-torch.inf)) == torch.inf
