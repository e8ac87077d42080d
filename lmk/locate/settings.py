"""What the locator's trainer can be told. The values stand in ``conf/_finding.yaml``."""

from dataclasses import dataclass
from typing import Annotated

from lmk.augment.photometric import Photometric
from lmk.errors import require
from lmk.locate.convolutional.network import CHANNEL_STEP, MOST_CHANNELS
from lmk.ranges import Within


@dataclass(frozen=True)
class NetworkSettings:
    proposal: list[int]  # the channels of each layer
    refinement: list[int]
    samples: Annotated[int, Within(16, 10**9)]  # positives, for each network; it sees as many negatives
    samples_per_instance: Annotated[int, Within(1, 10**9)]  # at most, so that a small set is done sooner
    lr: Annotated[float, Within(1e-6, 1)]
    roll: Annotated[float, Within(0, 80)]  # degrees, either way
    noise: Annotated[float, Within(0, 10)]  # the largest σ, beside a window's own
    photometric: Photometric
    # least scores: after the scan, and after each refinement
    thresholds: Annotated[list[float], Within(1e-6, 1 - 1e-6)]

    def __post_init__(self) -> None:
        key = "model.locator.network"
        for name, count in ("proposal", 4), ("refinement", 5):
            widths, allowed = getattr(self, name), range(CHANNEL_STEP, MOST_CHANNELS + 1, CHANNEL_STEP)
            cure = f"give {count} multiples of {CHANNEL_STEP}, up to {MOST_CHANNELS}"
            require(len(widths) == count and all(each in allowed for each in widths), f"{key}.{name}={widths}: {cure}")
        require(len(self.thresholds) == 3, f"{key}.thresholds={self.thresholds}: give three scores")


@dataclass(frozen=True)
class LocatorSettings:
    network: NetworkSettings
