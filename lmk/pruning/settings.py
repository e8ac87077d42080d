"""What the pruning trainer can be told. The values stand in ``conf/model/pruning.yaml`` and ``conf/pruning``."""

from dataclasses import dataclass

from lmk.augment.photometric import Photometric
from lmk.boosting.detectors import MAX_WINDOW
from lmk.errors import require_within
from lmk.pruning.pruner import MAX_CANDIDATES
from lmk.training.initial_shapes import InitialShapeSettings


@dataclass(frozen=True)
class DetectorSettings:
    window: int  # pixels
    search: float  # box sides, each way from a landmark's mean place
    levels: list[int]  # the weak learners in each
    features: int  # drawn for each level to choose from
    smoothing: float
    recall: float  # of each level, on the positives that reach it
    keep: int

    def check(self, key: str) -> None:
        require_within(f"{key}.window", self.window, 5, MAX_WINDOW)
        require_within(f"{key}.search", self.search, 0.05, 1)
        require_within(f"{key}.levels", self.levels, 1, 10_000)
        require_within(f"{key}.features", self.features, 1, 100_000)
        require_within(f"{key}.smoothing", self.smoothing, 1e-9, 1)
        require_within(f"{key}.recall", self.recall, 0.5, 1)
        require_within(f"{key}.keep", self.keep, 1, MAX_CANDIDATES)


@dataclass(frozen=True)
class StructureSettings:
    regularisation: float  # λ
    gap: float  # BMRM stops at this relative gap,
    max_iterations: int  # or after this many iterations
    carries: list[float]  # weights to try on the last stage's scores
    recall: float  # it sets the radius: the share of the true shapes that must lie within it,
    per_landmark: bool  # or of the landmarks that must keep a good candidate

    def check(self, key: str) -> None:
        require_within(f"{key}.regularisation", self.regularisation, 1e-9, 1e3)
        require_within(f"{key}.gap", self.gap, 0, 1)
        require_within(f"{key}.carries", self.carries, 0, 100)
        require_within(f"{key}.max_iterations", self.max_iterations, 1, 5000)
        require_within(f"{key}.recall", self.recall, 0.5, 1)


@dataclass(frozen=True)
class HogStructureSettings(StructureSettings):
    patches: list[float]  # pixels

    def check(self, key: str) -> None:
        super().check(key)
        require_within(f"{key}.patches", self.patches, 4, 256)


@dataclass(frozen=True)
class PruningSettings:
    stages: int
    side: int  # pixels across a box, at the scale that everything works in
    tolerance: float  # a candidate is good within this share of the eyes' distance, or of the scheme's like measure
    folds: int  # one in this many training photos is held out for validation
    initial_shapes: InitialShapeSettings
    photometric: Photometric
    s1: DetectorSettings
    s2: StructureSettings
    s3: HogStructureSettings

    def __post_init__(self) -> None:
        require_within("pruning.stages", self.stages, 1, 3)
        require_within("model.side", self.side, 16, 256)
        require_within("model.tolerance", self.tolerance, 1e-3, 1)
        require_within("model.folds", self.folds, 2, 1000)
        for name in "photometric", "s1", "s2", "s3":
            getattr(self, name).check(f"model.{name}")
