"""Training a small model of each kind on generated faces, and seeing that it has learnt."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from lmk.annotations.annotations import Annotations
from lmk.backend import first_line
from lmk.datasets import synthetic
from lmk.errors import require
from lmk.geometry import box_to_image, invert, transform
from lmk.heatmap.random_networks import random_networks
from lmk.pipeline.landmarker import Landmarker
from lmk.workflows.benchmark.machine import measured_once
from lmk.workflows.train.training import train

TRAINING_FACES, TEST_FACES = 60, 20
_LEARNT = 0.7  # a model that works has at most this share of the mean shape's error

_CLOSED_FORM = ["model.patches=[0.5,0.3,0.2]", "model.initial_shapes={at_least:0,per_image:8}", "model.ridges=[0.1,1]"]
_PRUNER = [
    "side=48",
    "initial_shapes={at_least:0,per_image:4}",
    "s1={window:15,levels:[6,12],features:120,keep:16}",
    "s2.regularisation=0.01",
    "s3={patches:[12],regularisation:0.01}",
]
_NEURAL = [
    "model.crop=96",
    "model.patches=[0.6,0.35,0.2]",
    "model.sampling_points=[8,18,18]",
    "model.local_widths=[8,8,8]",
    "model.widths=[48,48,48]",
    "model.samples=[700,500,500]",
    "model.optimizer={dimensions:24,epochs:8,batch_size:64,lr:0.006,mixup:0.1,noise:0.1,dropout:0.1}",
    "model.confidence={samples:300,negatives:300,local_width:6,width:32,optimizer:{batch_size:64,dimensions:24}}",
]
_NETWORKS = "model.locator.network={samples:2000,refinement:[16,16,16,32,32]}"

# The settings that make each kind small.
KINDS = {
    "linear": _CLOSED_FORM,
    "sparse": [*_CLOSED_FORM, "sparsity.theta=[1,0.6,0]"],
    "sdm": [*_CLOSED_FORM[1:], "model.patches=[0.4]"],
    "pruning": [f"model.{each}" for each in _PRUNER],
    "fast": [*_NEURAL, _NETWORKS],
    "accurate": [*_NEURAL, "model.locates=false"],
    "deep": [*_CLOSED_FORM, "model.heatmap={resolution:32,views:60,samples:200,width:48,steps:300,batch_size:128}"],
    "unet": ["model={widths:[16,24,32],steps:300,resolution:64}", "model.centres={widths:[16,16,32],steps:150}"],
    "hybrid": [*_NEURAL, _NETWORKS, "model.anchors=5", *(f"model.pruner.{each}" for each in _PRUNER)],
}


def time_training(kind: str, device: torch.device) -> dict[str, Any]:
    """Errors are in pixels, on other faces, from their generated boxes."""
    data, test, models = synthetic.generate(TRAINING_FACES, 1), synthetic.generate(TEST_FACES, 2), list[Landmarker]()
    try:
        with TemporaryDirectory() as folder:
            options = KINDS[kind] + random_networks(Path(folder)) * (kind == "deep")
            cost = measured_once(lambda: models.append(train(data, kind, device=device, overrides=options)), device)
        points = torch.cat([found.points for found in models[0].predict(test.images, test.boxes)])
        require(points.isfinite().all(), "its points are not finite")
    except Exception as error:  # the other kinds may still work
        return {"model": kind, "fault": f"training fails ({type(error).__name__}: {first_line(error)})"}
    mean_error, baseline = (
        float((each - test.points).norm(dim=2).mean()) for each in (points, _mean_shapes(data, test))
    )
    fault = None if mean_error <= _LEARNT * baseline else "it is hardly better than the mean shape"
    return {"model": kind, **cost._asdict(), "error": mean_error, "mean_shape_error": baseline, "fault": fault}


def _mean_shapes(data: Annotations, test: Annotations) -> torch.Tensor:
    assert data.boxes is not None and test.boxes is not None
    mean = transform(invert(box_to_image(data.boxes)), data.points).mean(0)
    return transform(box_to_image(test.boxes), mean[None])
