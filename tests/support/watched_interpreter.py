"""Triton's interpreter, made to check every address that a kernel touches."""

from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from unittest import mock

import numpy as np
import torch
from triton.runtime import interpreter

_SECTOR = 32  # bytes, the least that a GPU reads from its memory


@contextmanager
def watched_interpreter():
    """A load or a store outside the launch's tensors fails, and new tensors are full of NaN or of huge integers.

    It gives a counter, by the address of each tensor, of the bytes that launches read and wrote in it. That is every
    sector which a launch touches, once for reading and once for writing, as if no cache outlived the launch.
    """
    touched, spans, sectors, patched = Counter(), [], {}, set()
    execute, patch_language = interpreter.GridExecutor.__call__, interpreter._patch_lang

    def launch(executor, *arguments, **options):
        spans[:] = [_span(each) for each in arguments if isinstance(each, torch.Tensor) and each.numel()]
        sectors.clear(), patched.clear()
        execute(executor, *arguments, **options)
        for (start, _), each in sectors.items():
            touched[start] += len(each) * _SECTOR

    def watched(access, mask_at):
        def checked(builder, pointers, *rest):
            addresses = pointers.data[np.broadcast_to(rest[mask_at].data, pointers.data.shape).astype(bool)]
            if addresses.size:
                low, high = int(addresses.min()), int(addresses.max())
                starts = [start for start, end in spans if start <= low and high < end]
                assert starts, "a kernel leaves its tensors"
                sectors.setdefault((starts[0], mask_at), set()).update((addresses // _SECTOR).tolist())
            return access(builder, pointers, *rest)

        return checked

    def patch_once(function):
        """The interpreter would do this again at each call of a helper, which takes most of its time."""
        if function.__module__ not in patched:
            patched.add(function.__module__)
            return patch_language(function)
        return None

    builder, was_deterministic = interpreter.InterpreterBuilder, torch.are_deterministic_algorithms_enabled()
    options = replace(interpreter.interpreter_builder.options, sanitize_overflow=False)  # only debugging reads that
    with ExitStack() as stack, np.errstate(all="ignore"):
        for owner, name, replacement in (
            (interpreter.GridExecutor, "__call__", launch),
            (interpreter, "_patch_lang", patch_once),
            (interpreter.interpreter_builder, "options", options),
            (builder, "create_masked_load", watched(builder.create_masked_load, 0)),
            (builder, "create_masked_store", watched(builder.create_masked_store, 1)),
        ):
            stack.enter_context(mock.patch.object(owner, name, replacement))
        torch._C._set_deterministic_algorithms(True)  # which fills new tensors; the public call imports the compiler
        stack.callback(torch._C._set_deterministic_algorithms, was_deterministic)
        yield touched


def _span(tensor):
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.data_ptr(), tensor.data_ptr() + (last + 1) * tensor.element_size()
