"""What each cascade trainer can be told. The values stand in ``conf/model`` and ``conf/sparsity``."""

import math
from dataclasses import dataclass

from lmk.data.starts import Starts
from lmk.errors import require


@dataclass(frozen=True)
class CascadeSettings:
    patches: list[float]  # one for each stage, as a share of the shape's size
    ridges: list[float]  # each stage takes the best on held-out images
    borrowed_error: float  # between stages, a training shape gets this share of another's error as well
    folds: int  # the training photos are dealt into these, and the first is for validation
    starts: Starts

    def __post_init__(self) -> None:
        patches_fit = self.patches and all(0.01 <= patch <= 4 for patch in self.patches)
        require(patches_fit, f"model.patches={self.patches}: give one number from 0.01 to 4 for each stage")
        ridges_fit = self.ridges and all(0 < ridge < math.inf for ridge in self.ridges)
        require(ridges_fit, f"model.ridges={self.ridges}: give one or more numbers above 0")
        require(0 <= self.borrowed_error <= 1, f"model.borrowed_error={self.borrowed_error}: give a share from 0 to 1")
        require(self.folds >= 3, f"model.folds={self.folds}: give 3 or more")


@dataclass(frozen=True)
class LinearSettings(CascadeSettings):
    dimensions: int  # kept of each landmark's 128

    def __post_init__(self) -> None:
        super().__post_init__()
        require(1 <= self.dimensions <= 128, f"model.dimensions={self.dimensions}: give a number from 1 to 128")


@dataclass(frozen=True)
class SdmSettings(CascadeSettings):
    energy: float  # the share of the variance that PCA keeps

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 < self.energy <= 1, f"model.energy={self.energy}: give a share above 0, up to 1")


@dataclass(frozen=True)
class SparseSettings(CascadeSettings):
    thetas: list[list[float]]  # for each stage, those to try

    def __post_init__(self) -> None:
        super().__post_init__()
        stages = len(self.patches)
        require(
            len(self.thetas) == stages,
            f"sparsity.theta has {len(self.thetas)} values for the {stages} stages of model.patches; give one a stage",
        )
        for thetas in self.thetas:
            require(thetas and all(0 <= theta <= 1 for theta in thetas), f"sparsity: θ is from 0 to 1, not {thetas}")
