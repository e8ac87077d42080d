"""What each cascade trainer can be told. The values stand in ``conf/model`` and ``conf/sparsity``."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar

from lmk.augment.photometric import Photometric
from lmk.errors import require, require_within
from lmk.features.framing import CROP_STEP, MAX_CROP
from lmk.registry import registered
from lmk.regression.cascade import MAX_RESTARTS
from lmk.training.initial_shapes import InitialShapeSettings, Jitter


@dataclass(frozen=True)
class CascadeSettings:
    descriptor: str  # hog, or a registered one
    patches: list[float]  # one for each stage, as a share of the shape's size
    perturbation: float  # between stages, a training shape is moved by this share of another's error
    folds: int  # the training photos are dealt into these, and the first is for validation
    initial_shapes: InitialShapeSettings

    plans_patches: ClassVar[bool] = False  # whether an empty list leaves the patches to the trainer

    def __post_init__(self) -> None:
        if self.descriptor != "hog":
            registered("descriptor", self.descriptor)
        planned = self.patches or self.plans_patches
        patches_fit = planned and all(0.01 <= patch <= 4 for patch in self.patches)
        require(patches_fit, f"model.patches={self.patches}: give one number from 0.01 to 4 for each stage")
        require(0 <= self.perturbation <= 1, f"model.perturbation={self.perturbation}: give a share from 0 to 1")
        require(self.folds >= 3, f"model.folds={self.folds}: give 3 or more")


@dataclass(frozen=True)
class ClosedFormSettings(CascadeSettings):
    ridges: list[float]  # each stage takes the best on held-out images

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_ridges()

    def _check_ridges(self) -> None:
        ridges_fit = self.ridges and all(0 < ridge < math.inf for ridge in self.ridges)
        require(ridges_fit, f"model.ridges={self.ridges}: give one or more numbers above 0")


@dataclass(frozen=True)
class LinearSettings(ClosedFormSettings):
    head: str  # projected, or a registered one
    dimensions: int  # kept of each landmark's 128
    outlier: float  # a label counts as no further from its prediction than this many median errors; 0 for no limit

    plans_patches: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within("model.outlier", self.outlier, 0, 100)
        if self.head != "projected":
            registered("head", self.head)
        require(1 <= self.dimensions <= 128, f"model.dimensions={self.dimensions}: give a number from 1 to 128")


@dataclass(frozen=True)
class PaperSettings(ClosedFormSettings):
    precision: str  # of the covariance
    align: bool  # whether each stage first turns and scales the shape to fit the mean shape
    scatter: bool  # whether initial shapes are shifted at least as far as the labels scatter in their boxes

    def _check_ridges(self) -> None:
        require(self.precision in ("float32", "float64"), f"model.precision={self.precision}: give float32 or float64")
        fit = self.ridges and all(0 <= ridge < math.inf for ridge in self.ridges)
        cure = "give one or more numbers above 0; with model.precision=float64, 0 is allowed too"
        require(fit and (all(self.ridges) or self.precision == "float64"), f"model.ridges={self.ridges}: {cure}")


@dataclass(frozen=True)
class SdmSettings(PaperSettings):
    energy: float  # the share of the variance that PCA keeps

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 < self.energy <= 1, f"model.energy={self.energy}: give a share above 0, up to 1")


@dataclass(frozen=True)
class SparseSettings(PaperSettings):
    thetas: list[list[float]]  # for each stage, those to try
    mixing_folds: int  # the mixing weights are cross-validated over this many parts of the validation fold

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within("model.mixing_folds", self.mixing_folds, 1, 20)
        stages = len(self.patches)
        require(
            len(self.thetas) == stages,
            f"sparsity.theta has {len(self.thetas)} values for the {stages} stages of model.patches; give one a stage",
        )
        for thetas in self.thetas:
            require(thetas and all(0 <= theta <= 1 for theta in thetas), f"sparsity: θ is from 0 to 1, not {thetas}")


@dataclass(frozen=True)
class Augmentation:
    """How the samples that an MLP learns from differ from their instances."""

    jitter: Jitter  # of a sample's box from the given one
    photometric: Photometric
    pose_deformation: float  # along the shapes' leading principal components, in standard deviations
    elastic_deformation: float  # the σ of a smooth random displacement, in shape sizes
    pose_balance: float  # an instance one standard deviation from the mean pose is sampled this much more often
    shape_deformation: float = 0  # the weight of another instance's shape, apart from its pose
    truncation: float = 0  # the share of the samples that the image's edge cuts
    shut_eyes: float = 0  # the share whose eyelids are drawn down; for faces of 68 points

    def check(self, key: str) -> None:
        self.jitter.check(f"{key}.jitter")
        self.photometric.check(f"{key}.photometric")
        for name, most in ("pose_deformation", 2), ("elastic_deformation", 0.05), ("pose_balance", 100):
            require_within(f"{key}.{name}", getattr(self, name), 0, most)
        for name in "shape_deformation", "truncation", "shut_eyes":
            require_within(f"{key}.{name}", getattr(self, name), 0, 1)


@dataclass(frozen=True)
class OptimizerSettings:
    dimensions: int  # principal components of a descriptor that an MLP learns from
    epochs: int
    batch_size: int
    lr: float  # the peak learning rate
    weight_decay: float
    dropout: float  # the share of the sampling points that a sample loses
    mixup: float  # a sample is mixed with another by up to this share, in its inputs and its targets
    noise: float  # the σ added to the whitened descriptors
    cutmix: float = 0  # the share of the samples that instead take one side of their shape from another sample
    shampoo: bool = False  # whether Shampoo trains the hidden layers, in place of AdamW

    def check(self, key: str) -> None:
        require_within(f"{key}.lr", self.lr, 1e-6, 0.1)
        for name, most in ("dimensions", 128), ("epochs", 1e4), ("batch_size", 1e6):
            require_within(f"{key}.{name}", getattr(self, name), 1, most)
        for name, most in ("weight_decay", 5), ("dropout", 0.9), ("mixup", 0.5), ("noise", 5), ("cutmix", 1):
            require_within(f"{key}.{name}", getattr(self, name), 0, most)

    def regularised(self, share: float) -> "OptimizerSettings":
        names = "weight_decay", "dropout", "mixup", "cutmix", "noise"
        return replace(self, **{name: share * getattr(self, name) for name in names})


@dataclass(frozen=True)
class ConfidenceSettings:
    samples: int  # boxed as a detector might
    negatives: int  # boxed on something else
    local_width: int
    width: int
    augmentation: Augmentation
    optimizer: OptimizerSettings

    def __post_init__(self) -> None:
        for name, most in ("samples", 10**7), ("negatives", 10**7), ("local_width", 256), ("width", 4096):
            require_within(f"model.confidence.{name}", getattr(self, name), 1, most)
        self.augmentation.check("model.confidence.augmentation")
        self.optimizer.check("model.confidence.optimizer")


@dataclass(frozen=True)
class NeuralSettings(CascadeSettings):
    sampling_points: list[int]  # for each stage, the most landmarks that it reads,
    local_widths: list[int]  # the width of each one's own layer,
    widths: list[int]  # that of the shared layers,
    samples: list[int]  # and its augmented samples, each with ``initial_shapes.per_image`` initial shapes
    restarts: int  # of the first stage, when the model predicts
    extent: float  # the crop's side, in sides of a box that fits its shape
    crop: int  # and in pixels
    augmentation: Augmentation
    optimizer: OptimizerSettings
    regularisation: list[float]  # the share of it that each of the first stages gets

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within("model.regularisation", self.regularisation or 1, 0, 1)
        for name, most in ("sampling_points", 2000), ("local_widths", 256), ("widths", 4096), ("samples", 10**7):
            values = getattr(self, name)
            require_within(f"model.{name}", values, 1, most)
            require(len(values) == len(self.patches), f"model.{name}={values}: give one for each of model.patches")
        self.augmentation.check("model.augmentation")
        self.optimizer.check("model.optimizer")
        require_within("model.restarts", self.restarts, 0, MAX_RESTARTS)
        require_within("model.extent", self.extent, 1, 4)
        steps = range(CROP_STEP, MAX_CROP // 2 + 1, CROP_STEP)
        require(self.crop in steps, f"model.crop={self.crop}: give a multiple of {steps.step}, up to {steps[-1]}")
