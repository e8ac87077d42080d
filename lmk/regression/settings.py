"""What each cascade trainer can be told. The values stand in ``conf/model`` and ``conf/sparsity``."""

import math
from dataclasses import dataclass

from lmk.errors import require


@dataclass(frozen=True)
class Starts:
    """How training starts are drawn. Each range is uniform, and reaches as far on both sides."""

    per_image: int
    at_least: int  # in all; small sets get more for each image
    shift: float  # of the shape's size
    scale: float  # a natural logarithm
    rotation: float  # degrees
    shear: float
    mirror: bool  # every other start, where the scheme has mirror pairs

    def __post_init__(self) -> None:
        require(self.per_image >= 1, f"model.starts.per_image={self.per_image}: give 1 or more")
        for name, most in ("shift", 1), ("scale", 1), ("rotation", 180), ("shear", 0.5):
            value = getattr(self, name)
            require(0 <= value <= most, f"model.starts.{name}={value}: give a number from 0 to {most}")


@dataclass(frozen=True)
class CascadeSettings:
    patches: list[float]  # one for each stage, as a share of the shape's size
    ridges: list[float]  # each stage takes the best on held-out images
    folds: int  # the training photos are dealt into these
    starts: Starts

    def __post_init__(self) -> None:
        patches_fit = self.patches and all(0.01 <= patch <= 4 for patch in self.patches)
        require(patches_fit, f"model.patches={self.patches}: give one number from 0.01 to 4 for each stage")
        ridges_fit = self.ridges and all(0 < ridge < math.inf for ridge in self.ridges)
        require(ridges_fit, f"model.ridges={self.ridges}: give one or more numbers above 0")
        require(self.folds >= 2, f"model.folds={self.folds}: give 2 or more")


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
