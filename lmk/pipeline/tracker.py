"""Following instances through the frames of a video."""

import numpy as np
import torch
from torch import Tensor

from lmk_runtime import tracker


class Tracker(tracker.BaseTracker[Tensor]):
    """It starts each frame from the last one's shapes, and keeps an id for each instance.

    It takes the arguments of ``lmk_runtime.Tracker``, whose results it gives as tensors on the CPU.
    """

    def _wrap(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values)
