"""Boosted cascades, and scanning with them."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from lmk import core
from lmk.augment.transfers import upload
from lmk.backend import kernels_for
from lmk.errors import require
from lmk.features.haar import integral_images, inverse_contrast, random_features, responses
from lmk.features.kernels.twins import Twins

BINS = 16
MAX_WINDOW = 127  # whose sum of squares fits in 31 bits
# Taken off a rejected window's score for each level that it did not pass, so that windows rank by how far they got.
REJECTION = 1000.0
_VALUES_AT_ONCE = 1 << 24


class Learners(NamedTuple):
    """T weak learners, after any leading dimensions. Each bins one feature's response, and looks its score up."""

    features: Tensor  # (…, T, 2, 4)
    binning: Tensor  # (…, T, 2): bin = response × first + second
    tables: Tensor  # (…, T, BINS)


def to_bins(values: Tensor, binning: Tensor) -> Tensor:
    """``(…, T, P)`` responses as uint8."""
    return torch.addcmul(binning[..., 1:], values, binning[..., :1]).clamp_(0, BINS - 1).to(torch.uint8)


def is_accepted(scores: Tensor) -> Tensor:
    return scores > -REJECTION / 2


class Detectors(nn.Module):
    """G cascades of one shape. A window's score adds up through the levels, and must reach each one's threshold.

    One that falls short is dropped at once. This early rejection is what makes a scan fast.

    Args:
        window: its side in pixels.
        levels: the learners in each.
        thresholds: ``(G, len(levels))``.
    """

    def __init__(
        self, window: int, levels: Sequence[int], features: Tensor, binning: Tensor, tables: Tensor, thresholds: Tensor
    ) -> None:
        super().__init__()
        self.window, self.levels = window, list(levels)
        self.features: Tensor = nn.Buffer(features.contiguous())
        self.binning: Tensor = nn.Buffer(binning.contiguous())
        self.tables: Tensor = nn.Buffer(tables.contiguous())
        self.thresholds: Tensor = nn.Buffer(thresholds.contiguous())
        self.ends: Tensor = nn.Buffer(upload(torch.tensor(self.levels).cumsum(0), tables.device), persistent=False)

    @classmethod
    def joined(cls, window: int, levels: Sequence[Learners], thresholds: Sequence[Tensor]) -> "Detectors":
        """From each level's ``(G, T, …)`` learners and ``(G,)`` thresholds."""
        features, binning, tables = (torch.cat(parts, 1) for parts in zip(*levels, strict=True))
        counts = [level.tables.shape[1] for level in levels]
        return cls(window, counts, features, binning, tables, torch.stack(list(thresholds), 1))

    def check(self) -> None:
        """For those read from a file, since the kernel trusts every offset."""
        whole = all(isinstance(number, int) and number > 0 for number in (self.window, *self.levels))
        require(whole and self.levels and self.window <= MAX_WINDOW, "its detectors' sizes are out of range")
        lead = len(self.features), sum(self.levels)
        shapes = [(*lead, 2, 4), (*lead, 2), (*lead, BINS), (lead[0], len(self.levels)), (len(self.levels),)]
        require([tensor.shape for tensor in self.buffers()] == shapes, "its detectors' weights do not match")
        low, high = self.features[..., :2], self.features[..., 2:]
        require(((low >= 0) & (low < high) & (high <= self.window)).all(), "a rectangle leaves its window")

    def forward(self, integrals: Tensor, origins: Tensor, spans: tuple[int, int]) -> Tensor:
        """Scan with the device's fused kernel. ``scan_reference`` defines the result."""
        kernels = kernels_for(integrals.device)
        if kernels == "core":
            scores = torch.empty(len(integrals), len(origins), *spans, dtype=torch.float32)
            grids = integrals, integrals.shape[2:].numel(), integrals.shape[3], origins, len(origins)
            cascades = self.window, self.features, self.binning, self.tables, self.thresholds, self.ends, len(self.ends)
            core.boosted_scan(*grids, *cascades, *spans, scores.flatten(0, 2))
            return scores
        if kernels == "triton":
            return SCAN(integrals.device, self, integrals, origins, spans)
        return self.scan_reference(integrals, origins, spans)

    def scan_reference(self, integrals: Tensor, origins: Tensor, spans: tuple[int, int]) -> Tensor:
        """``(N, G, rows, columns)``: the scores of each cascade's grid of windows, one pixel apart.

        Args:
            integrals: ``(N, 2, H + 1, W + 1)``.
            origins: ``(G, 2)``, the corner of each grid's first window. All windows lie in the image.
            spans: its rows, and its columns, which are a multiple of 16.
        """
        (down, across), stride = (torch.arange(span, device=origins.device) for span in spans), integrals.shape[3]
        corners = (origins[:, 1:] * stride + origins[:, :1]) + (down[:, None] * stride + across).flatten()
        contrast = inverse_contrast(integrals, corners, self.window)
        scores, alive = torch.zeros_like(contrast), torch.ones_like(contrast, dtype=torch.bool)
        at_once, start = max(1, _VALUES_AT_ONCE // contrast.numel()), 0
        for level, count in enumerate(self.levels):
            for first in range(start, start + count, at_once):
                some = slice(first, min(first + at_once, start + count))
                bins = to_bins(responses(integrals, corners, self.features[:, some], contrast), self.binning[:, some])
                scores += alive * self.tables[:, some].expand(len(bins), -1, -1, -1).gather(3, bins.long()).sum(2)
            alive, start = alive & (scores >= self.thresholds[:, level, None]), start + count
            scores -= REJECTION * ~alive
        return scores.unflatten(2, spans)


def _examples(generator: torch.Generator) -> list[tuple]:
    """Two cascades, of which the second rejects every window at once."""
    grey = torch.randint(0, 256, (2, 20, 30), generator=generator, dtype=torch.uint8)
    features = random_features(10, 11, generator).view(2, 5, 2, 4)
    tables = torch.randn(2, 5, BINS, generator=generator, dtype=torch.float32)
    binning, thresholds = tables.new_tensor([9.0, 7.7]).expand(2, 5, 2), tables.new_tensor([[0.0, 0.5], [99, 0]])
    detectors = Detectors(11, [2, 3], features, binning, tables, thresholds)
    return [(detectors, integral_images(grey), torch.tensor([[0, 3], [4, 1]]), (5, 16))]


SCAN = Twins("boosted scan", "lmk.boosting.kernels.scan_triton.launch_scan", Detectors.scan_reference, _examples, 1e-3)
