"""The boosted scan's kernel, bound to its tensor ops."""

import torch

from lmk.boosting.detectors import BINS, Detectors
from lmk.features.haar import integral_images, random_features
from lmk.features.kernels.twins import Twins


def _examples(generator: torch.Generator) -> list[tuple]:
    """Two cascades, of which the second rejects every window at once."""
    grey = torch.randint(0, 256, (2, 20, 30), generator=generator, dtype=torch.uint8)
    features = random_features(10, 11, generator).view(2, 5, 2, 4)
    tables = torch.randn(2, 5, BINS, generator=generator, dtype=torch.float32)
    binning, thresholds = tables.new_tensor([9.0, 7.7]).expand(2, 5, 2), tables.new_tensor([[0.0, 0.5], [99, 0]])
    detectors = Detectors(11, [2, 3], features, binning, tables, thresholds)
    return [(detectors, integral_images(grey), torch.tensor([[0, 3], [4, 1]]), (5, 16))]


SCAN = Twins("boosted scan", "lmk.boosting.kernels.scan_triton.launch_scan", Detectors.scan_reference, _examples, 1e-3)
