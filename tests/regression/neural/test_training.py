import torch

from lmk.regression.neural.training import train_neural
from lmk.training.examples import Examples
from lmk.training.run import Run
from lmk.workflows.config.composition import compose_config
from lmk.workflows.config.settings import TrainJob, model_settings, read_job
from tests.support.samples import QUICK_NEURAL


def test_wrong_guesses_at_missing_points_teach_nothing(faces):
    options = ["model=fast", *QUICK_NEURAL, "model.samples=[400,400,400]", "model.augmentation.pose_deformation=0"]
    settings = model_settings(read_job(TrainJob, compose_config("train", options)))
    known, guessed = torch.ones(faces.points.shape[:2], dtype=torch.bool), faces.points.clone()
    known[:40, 0] = False
    guessed[:40, 0, 1] += 8
    twins = torch.tensor(faces.scheme.mirror_order())
    examples = Examples(faces.images, faces.boxes, guessed, torch.arange(60), twins, torch.ones(60), known)
    found = train_neural(examples, settings, Run(torch.device("cpu"), 0, 1e9))[1][-1]
    bias = (found.points - faces.points[found.rows])[:, [0, twins[0]], 1].mean(0)
    assert twins[0] != 0 and bias.abs().max() < 1
