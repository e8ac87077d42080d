"""What fine-tuning can be told. The values stand in ``conf/model/finetune.yaml``."""

from dataclasses import dataclass
from typing import Annotated

from lmk.errors import require
from lmk.ranges import Within
from lmk.regression.settings import Augmentation, ConfidenceSettings, LinearSettings


@dataclass(frozen=True)
class FinetuneSettings(LinearSettings):
    """The inherited keys are those of the linear stages that follow the initial model's."""

    samples: Annotated[int, Within(10, 10**4)]  # augmented, for refitting the stages to fewer landmarks
    augmentation: Augmentation
    confidence: ConfidenceSettings

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.head == "projected", f"model.head={self.head}: fine-tuning adds only projected heads")
