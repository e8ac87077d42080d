"""The compiled core's kernels, as functions of CPU tensors. Their source is in ``runtime/core/training/``."""

from collections.abc import Callable
from ctypes import c_double, c_int32, c_size_t, c_void_p
from enum import Enum
from functools import cache, cached_property
from typing import Any, NamedTuple

import torch
from torch import float32, int16, int32, int64, uint8

from lmk.backend import split_over_threads
from lmk.errors import LmkError
from lmk_runtime.core import VARIANTS, Status, library


class Rows(NamedTuple):
    """A tensor that threads share along its first dimension."""

    dtype: torch.dtype


# Parameters that the caller leaves out: the instruction set, and the first of a thread's rows and their number.
Implicit = Enum("Implicit", ["CPU", "FIRST", "COUNT"])
CPU, FIRST, COUNT = Implicit


@cache
def instruction_set() -> int:
    return library().lmk_training_cpu()


class Kernel:
    """A C function with these parameters. A dtype stands for a tensor; one that it writes must be contiguous.

    Args:
        name: ``*`` stands for the variant, in one that is compiled for each instruction set.
        least: the fewest rows that are worth a thread.
    """

    def __init__(self, name: str, *parameters: Any, least: int = 1) -> None:
        self._name, self._parameters, self._least = name, parameters, least

    @cached_property
    def _function(self) -> Callable[..., int]:
        function = library()[self._name.replace("*", VARIANTS[instruction_set()])]
        implicit = {CPU: c_int32, FIRST: c_size_t, COUNT: c_size_t}
        function.argtypes = [
            c_void_p if isinstance(kind, torch.dtype | Rows) else implicit.get(kind, kind) for kind in self._parameters
        ]
        return function

    def __call__(self, *arguments: Any) -> None:
        given, values, total = iter(arguments), list[Any](), 1
        for kind in self._parameters:
            values.append(None if isinstance(kind, Implicit) else next(given))
            if isinstance(kind, torch.dtype | Rows):
                values[-1] = values[-1].to("cpu", kind.dtype if isinstance(kind, Rows) else kind).contiguous()
                total = len(values[-1]) if isinstance(kind, Rows) else total

        def work(start: int, stop: int) -> None:
            implicit = {CPU: instruction_set(), FIRST: start, COUNT: stop - start}

            def passed(kind: Any, value: Any) -> Any:
                if isinstance(kind, Rows):
                    return value.data_ptr() + start * (value.nbytes // total)
                return value.data_ptr() if isinstance(kind, torch.dtype) else implicit.get(kind, value)

            if status := self._function(*map(passed, self._parameters, values)):
                raise MemoryError() if status == Status.OUT_OF_MEMORY else LmkError(f"{self._name} refuses its input")

        if total:
            split_over_threads(work, total, self._least)


_size, _floats, _indices = c_size_t, Rows(float32), Rows(int64)

crop = Kernel("lmk_crop_batch", CPU, c_void_p, _indices, _floats, COUNT, c_int32, c_int32, Rows(int16))
halve = Kernel("lmk_halve_batch", CPU, Rows(int16), COUNT, c_int32, Rows(int16), least=8)
hog = Kernel("lmk_hog_batch", CPU, int16, c_int32, _indices, _floats, _floats, COUNT, c_int32, _floats)
integral_images = Kernel("lmk_integral_images_*", Rows(uint8), COUNT, _size, _size, Rows(int32))
patch_responses = Kernel(
    "lmk_patch_responses_*", Rows(int32), _floats, FIRST, COUNT, _size, _size, int64, _size, float32, least=16
)
lbp = Kernel("lmk_lbp_*", Rows(int32), _indices, COUNT, _size, _size, uint8, Rows(uint8))
histogram_scores = Kernel("lmk_histogram_scores_*", Rows(uint8), COUNT, _size, _size, float32, _floats)
weighted_histograms = Kernel("lmk_weighted_histograms_*", Rows(uint8), COUNT, _size, int64, int64, _size, _indices)
boosted_scan = Kernel(
    "lmk_boosted_scan_*",
    *(int32, _size, _size, int64, _size),  # the images, and the grids' origins
    *(_size, int64, float32, float32, float32, int64, _size),  # the cascades
    *(_size, _size, FIRST, COUNT, _floats),
    least=32,
)
tree_infer = Kernel(
    "lmk_tree_infer_*", int64, _size, float32, _size, _floats, COUNT, _size, _size, _floats, _indices, least=8
)
warp = Kernel("lmk_warp_*", int16, _size, _indices, _floats, COUNT, _size, _floats)
degrade = Kernel("lmk_degrade_*", float32, _size, _size, _floats, _floats, _floats, float32, FIRST, COUNT, _floats)
paint = Kernel("lmk_paint_*", _floats, COUNT, _size, _floats, _size, float32)
mix_features = Kernel(
    "lmk_mix_features_*", int16, _size, _size, int64, _size, _floats, float32, _indices, FIRST, COUNT, float32, least=64
)
nms = Kernel("lmk_nms_indices", float32, float32, _size, c_double, int64)
locator_load = Kernel("lmk_locator_load", c_void_p, _size, CPU, c_void_p, c_void_p)
locator_propose = Kernel("lmk_locator_propose", c_void_p, c_void_p, c_double, c_int32, float32, _size, c_void_p)
