"""What the heat maps' trainer can be told. The values stand in ``conf/model/deep.yaml``."""

from dataclasses import dataclass
from typing import Annotated

from lmk.ranges import Share, Within
from lmk.training.initial_shapes import Jitter


@dataclass(frozen=True)
class HeatmapSettings:
    backbone: str  # a ResNet-18 or -34: its name on the Hugging Face Hub, or a safetensors file
    resolution: Annotated[int, Within(16, 1024)]  # the backbone's pixels across a specimen
    views: Annotated[int, Within(1, 10**6)]  # augmented images, each of which passes the backbone once
    views_per_image: Annotated[int, Within(1, 10**6)]  # at most. With fewer views, there are as many fewer steps
    samples: Annotated[int, Within(16, 10**5)]  # places of each view that the head learns from
    jitter: Jitter
    elastic_deformation: Annotated[float, Within(0, 0.05)]  # of the specimen's size
    gamma: Annotated[float, Within(0, 2)]
    width: Annotated[int, Within(4, 4096)]
    steps: Annotated[int, Within(10, 10**8)]
    batch_size: Annotated[int, Within(8, 8192)]
    lr: Share
    weight_decay: Share
    dropout: Annotated[float, Within(0, 0.9)]
    noise: Annotated[float, Within(0, 2)]
    visibility_threshold: Share  # a landmark whose heat stays below this is hidden
    transformer: str | None = None  # a DINOv2, given as the backbone is
    finetuning_steps: int | None = None  # of the backbone too. None: some with CUDA, and otherwise none
