"""Keeping to the limit on memory. Trainers say what they must hold at once, and their caches get the rest."""

import math
from collections.abc import Callable

from lmk.errors import require, warn
from lmk.training.run import Run

GIGABYTE = 2**30
# Python, PyTorch and the other libraries, a decoded photo, and what the allocator has not given back.
RESERVED = 1.0 * GIGABYTE
_LEAST = 2 * GIGABYTE  # that a job may be given

# The bytes that a trainer holds at its peak, without its caches. If it takes more samples under a higher limit, they
# are a function of that.
Need = float | Callable[[float], float]


def spare_memory(run: Run, *needs: Need) -> float:
    """The bytes that are left for caches, beside the largest of these needs. A limit that is too low is refused.

    The needs are estimates from sizes alone, so every machine and every process decides alike. On a GPU they are met
    by its own memory.
    """

    def total(memory: float) -> float:
        return RESERVED + max(need(memory) if callable(need) else need for need in needs) * (run.device.type == "cpu")

    least = limit = max(run.memory, _LEAST)
    while total(least) > least:
        least = math.ceil(10 * total(least) / GIGABYTE) / 10 * GIGABYTE
    if least > limit:
        problem = f"memory={run.memory / GIGABYTE:g}: too little for this model on this data"
        # An older lmk took the limit as a guide, and a run cannot change it on the way.
        require(run.distributed.broadcast(run.resumed), f"{problem}; give memory={least / GIGABYTE:g} or more")
        warn(f"{problem}; the resumed run may take up to {least / GIGABYTE:g} GB")
    return max(limit - total(limit), 0)
