"""What each cascade trainer can be told. The values stand in ``conf/model`` and ``conf/sparsity``."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar

from lmk.augment.photometric import Photometric
from lmk.errors import require, require_within
from lmk.features.framing import CROP_STEP, MAX_CROP
from lmk.ranges import Share, Within
from lmk.registry import registered
from lmk.regression.cascade import MAX_RESTARTS
from lmk.training.initial_shapes import InitialShapeSettings, Jitter


@dataclass(frozen=True)
class CascadeSettings:
    descriptor: str  # hog, or a registered one
    patches: list[float]  # one for each stage, as a share of the shape's size
    perturbation: Share  # between stages, a training shape is moved by this share of another's error
    folds: Annotated[int, Within(3, 10**6)]  # of the training photos; the first is for validation
    initial_shapes: InitialShapeSettings

    plans_patches: ClassVar[bool] = False  # whether an empty list leaves the patches to the trainer

    def __post_init__(self) -> None:
        if self.descriptor != "hog":
            registered("descriptor", self.descriptor)
        planned = self.patches or self.plans_patches
        patches_fit = planned and all(0.01 <= patch <= 4 for patch in self.patches)
        require(patches_fit, f"model.patches={self.patches}: give one number from 0.01 to 4 for each stage")


@dataclass(frozen=True)
class LinearSettings(CascadeSettings):
    ridges: list[float]  # each stage takes the best on held-out images
    head: str  # projected, or a registered one
    dimensions: Annotated[int, Within(1, 128)]  # kept of each landmark's 128
    outlier: Annotated[float, Within(0, 100)]  # median errors, the furthest that a label counts; 0 for no limit

    plans_patches: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        ridges_fit = self.ridges and all(0 < ridge < math.inf for ridge in self.ridges)
        require(ridges_fit, f"model.ridges={self.ridges}: give one or more numbers above 0")
        if self.head != "projected":
            registered("head", self.head)


@dataclass(frozen=True)
class PaperSettings(CascadeSettings):
    ridges: list[float]  # as for the linear model
    precision: str  # of the covariance
    align: bool  # whether each stage first turns and scales the shape to fit the mean shape
    scatter: bool  # whether initial shapes are shifted at least as far as the labels scatter in their boxes

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.precision in ("float32", "float64"), f"model.precision={self.precision}: give float32 or float64")
        fit = self.ridges and all(0 <= ridge < math.inf for ridge in self.ridges)
        cure = "give one or more numbers above 0; with model.precision=float64, 0 is allowed too"
        require(fit and (all(self.ridges) or self.precision == "float64"), f"model.ridges={self.ridges}: {cure}")


@dataclass(frozen=True)
class SdmSettings(PaperSettings):
    energy: Annotated[float, Within(1e-6, 1)]  # the share of the variance that PCA keeps


@dataclass(frozen=True)
class SparseSettings(PaperSettings):
    thetas: list[list[float]]  # for each stage, those to try
    mixing_folds: Annotated[int, Within(1, 20)]  # parts of the validation fold, to cross-validate the mixing weights

    def __post_init__(self) -> None:
        super().__post_init__()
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
    pose_deformation: Annotated[float, Within(0, 2)]  # along the leading principal components, in their σ
    elastic_deformation: Annotated[float, Within(0, 0.05)]  # the σ of a smooth random displacement, in shape sizes
    pose_balance: Annotated[float, Within(0, 100)]  # a pose one σ from the mean is sampled this much more often
    shape_deformation: Share = 0  # the weight of another instance's shape, apart from its pose
    truncation: Share = 0  # the share of the samples that the image's edge cuts
    shut_eyes: Share = 0  # the share whose eyelids are drawn down; for faces of 68 points


@dataclass(frozen=True)
class OptimizerSettings:
    dimensions: Annotated[int, Within(1, 128)]  # principal components of a descriptor that an MLP learns from
    epochs: Annotated[int, Within(1, 10**4)]
    batch_size: Annotated[int, Within(1, 10**6)]
    lr: Annotated[float, Within(1e-6, 0.1)]  # the peak learning rate
    weight_decay: Annotated[float, Within(0, 5)]
    dropout: Annotated[float, Within(0, 0.9)]  # the share of the sampling points that a sample loses
    mixup: Annotated[float, Within(0, 0.5)]  # the largest share of another sample in its inputs and its targets
    noise: Annotated[float, Within(0, 5)]  # the σ added to the whitened descriptors
    cutmix: Share = 0  # the share of the samples that instead take one side of their shape from another sample
    shampoo: bool = False  # whether Shampoo trains the hidden layers, in place of AdamW

    def regularised(self, share: float) -> "OptimizerSettings":
        names = "weight_decay", "dropout", "mixup", "cutmix", "noise"
        return replace(self, **{name: share * getattr(self, name) for name in names})


@dataclass(frozen=True)
class ConfidenceSettings:
    samples: Annotated[int, Within(1, 10**7)]  # boxed as a detector might
    negatives: Annotated[int, Within(1, 10**7)]  # boxed on something else
    local_width: Annotated[int, Within(1, 256)]
    width: Annotated[int, Within(1, 4096)]
    augmentation: Augmentation
    optimizer: OptimizerSettings


@dataclass(frozen=True)
class NeuralSettings(CascadeSettings):
    sampling_points: Annotated[list[int], Within(1, 2000)]  # for each stage, the most landmarks that it reads,
    local_widths: Annotated[list[int], Within(1, 256)]  # the width of each one's own layer,
    widths: Annotated[list[int], Within(1, 4096)]  # that of the shared layers,
    samples: Annotated[list[int], Within(1, 10**7)]  # and its augmented samples, each with several initial shapes
    restarts: Annotated[int, Within(0, MAX_RESTARTS)]  # of the first stage, when the model predicts
    extent: Annotated[float, Within(1, 4)]  # the crop's side, in sides of a box that fits its shape
    crop: int  # and in pixels
    augmentation: Augmentation
    optimizer: OptimizerSettings
    regularisation: list[float]  # the share of it that each of the first stages gets

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within("model.regularisation", self.regularisation or 1, 0, 1)
        for name in "sampling_points", "local_widths", "widths", "samples":
            values = getattr(self, name)
            require(len(values) == len(self.patches), f"model.{name}={values}: give one for each of model.patches")
        steps = range(CROP_STEP, MAX_CROP // 2 + 1, CROP_STEP)
        require(self.crop in steps, f"model.crop={self.crop}: give a multiple of {steps.step}, up to {steps[-1]}")
