"""What the locator's trainer can be told. The values stand in ``conf/_finding.yaml``."""

from dataclasses import dataclass

from lmk.augment.photometric import Photometric
from lmk.errors import require, require_within
from lmk.locate.convolutional.network import CHANNEL_STEP, MOST_CHANNELS


@dataclass(frozen=True)
class NetworkSettings:
    proposal: list[int]  # the channels of each layer
    refinement: list[int]
    samples: int  # positives, for each network; it sees as many negatives
    samples_per_instance: int  # at most, so that a small set is done sooner
    lr: float
    roll: float  # degrees, either way
    noise: float  # the largest σ, beside a window's own
    photometric: Photometric
    thresholds: list[float]  # the least scores to keep: after the scan, and after each pass of refinement

    def __post_init__(self) -> None:
        key = "model.locator.network"
        for name, count in ("proposal", 4), ("refinement", 5):
            widths, allowed = getattr(self, name), range(CHANNEL_STEP, MOST_CHANNELS + 1, CHANNEL_STEP)
            cure = f"give {count} multiples of {CHANNEL_STEP}, up to {MOST_CHANNELS}"
            require(len(widths) == count and all(each in allowed for each in widths), f"{key}.{name}={widths}: {cure}")
        require_within(f"{key}.samples", self.samples, 16, 10**9)
        require_within(f"{key}.samples_per_instance", self.samples_per_instance, 1, 10**9)
        require_within(f"{key}.lr", self.lr, 1e-6, 1)
        require_within(f"{key}.roll", self.roll, 0, 80)
        require_within(f"{key}.noise", self.noise, 0, 10)
        self.photometric.check(f"{key}.photometric")
        require(len(self.thresholds) == 3, f"{key}.thresholds={self.thresholds}: give three scores")
        require_within(f"{key}.thresholds", self.thresholds, 1e-6, 1 - 1e-6)


@dataclass(frozen=True)
class LocatorSettings:
    network: NetworkSettings
