"""What the pruning trainer can be told. The values stand in ``conf/model/pruning.yaml`` and ``conf/pruning``."""

from dataclasses import dataclass
from typing import Annotated

from lmk.augment.photometric import Photometric
from lmk.boosting.detectors import MAX_WINDOW
from lmk.pruning.pruner import MAX_CANDIDATES
from lmk.ranges import Share, Within
from lmk.training.initial_shapes import InitialShapeSettings


@dataclass(frozen=True)
class DetectorSettings:
    window: Annotated[int, Within(5, MAX_WINDOW)]  # pixels
    search: Annotated[float, Within(0.05, 1)]  # box sides, each way from a landmark's mean place
    levels: Annotated[list[int], Within(1, 10_000)]  # the weak learners in each
    features: Annotated[int, Within(1, 100_000)]  # drawn for each level to choose from
    smoothing: Annotated[float, Within(1e-9, 1)]
    recall: Annotated[float, Within(0.5, 1)]  # of each level, on the positives that reach it
    keep: Annotated[int, Within(1, MAX_CANDIDATES)]


@dataclass(frozen=True)
class StructureSettings:
    regularisation: Annotated[float, Within(1e-9, 1e3)]  # λ
    gap: Share  # BMRM stops at this relative gap,
    max_iterations: Annotated[int, Within(1, 5000)]  # or after this many iterations
    carries: Annotated[list[float], Within(0, 100)]  # weights to try on the last stage's scores
    # it sets the radius: the share of the true shapes that must lie within it,
    recall: Annotated[float, Within(0.5, 1)]
    per_landmark: bool  # or of the landmarks that must keep a good candidate


@dataclass(frozen=True)
class HogStructureSettings(StructureSettings):
    patches: Annotated[list[float], Within(4, 256)]  # pixels


@dataclass(frozen=True)
class PruningSettings:
    stages: int
    side: Annotated[int, Within(16, 256)]  # pixels across a box, at the scale that everything works in
    # a candidate is good within this share of the eyes' distance, or of the scheme's like measure
    tolerance: Annotated[float, Within(1e-3, 1)]
    folds: Annotated[int, Within(2, 1000)]  # one in this many training photos is held out for validation
    initial_shapes: InitialShapeSettings
    photometric: Photometric
    s1: DetectorSettings
    s2: StructureSettings
    s3: HogStructureSettings
