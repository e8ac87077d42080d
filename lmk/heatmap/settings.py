"""What the heat maps' trainer can be told. The values stand in ``conf/model/deep.yaml``."""

from dataclasses import dataclass

from lmk.errors import require_within
from lmk.training.initial_shapes import Jitter


@dataclass(frozen=True)
class HeatmapSettings:
    backbone: str  # a ResNet-18 or -34: its name on the Hugging Face Hub, or a safetensors file
    resolution: int  # the backbone's pixels across a specimen
    views: int  # augmented images, each of which passes the backbone once
    views_per_image: int  # at most. With fewer views, there are as many fewer steps
    samples: int  # places of each view that the head learns from
    jitter: Jitter
    elastic_deformation: float  # of the specimen's size
    gamma: float
    width: int
    steps: int
    batch_size: int
    lr: float
    weight_decay: float
    dropout: float
    noise: float
    visibility_threshold: float  # a landmark whose heat stays below this is hidden
    finetuning_steps: int | None = None  # of the backbone too. None: some with CUDA, and otherwise none

    def __post_init__(self) -> None:
        self.jitter.check("model.heatmap.jitter")
        require_within("model.heatmap.finetuning_steps", self.finetuning_steps or 0, 0, 10**8)
        limits = {"resolution": (16, 1024), "views": (1, 10**6), "samples": (16, 10**5), "width": (4, 4096)}
        limits |= {"views_per_image": (1, 10**6), "steps": (10, 10**8), "batch_size": (8, 8192)}
        shares = {"elastic_deformation": 0.05, "gamma": 2, "lr": 1, "weight_decay": 1, "dropout": 0.9, "noise": 2}
        for name, (least, most) in limits.items():
            require_within(f"model.heatmap.{name}", getattr(self, name), least, most)
        for name, largest in (shares | {"visibility_threshold": 1}).items():
            require_within(f"model.heatmap.{name}", getattr(self, name), 0, largest)
