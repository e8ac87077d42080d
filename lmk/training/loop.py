"""The training loop. Every model is a sequence of stages, each fitted to what the stages before it leave."""

from abc import ABC, abstractmethod

from lmk.training.examples import Examples, Validation
from lmk.training.folds import Folds
from lmk.training.run import Run, Tensors


class StageTrainer(ABC):
    """What a kind of model gives ``train_stages``.

    The folds are a new generator's first draw, so all the parts of one model hold out the same photos.
    """

    def __init__(self, examples: Examples, folds: int, run: Run) -> None:
        self.examples, self.run, self.generator = examples, run, run.generator()
        self.folds = Folds.draw(examples, folds, self.generator)

    @abstractmethod
    def prepare_stage(self) -> str | None:
        """Set up the next stage, and return the name of its checkpoint, or None if the model is complete."""

    @abstractmethod
    def fit_stage(self) -> Tensors:
        """The expensive part. A run that resumes skips it, and takes its result from the checkpoint."""

    @abstractmethod
    def add_stage(self, fitted: Tensors) -> Validation | None:
        """Append the stage to the model, and say how the model now does on the validation fold."""


def train_stages(trainer: StageTrainer) -> list[Validation]:
    """Fit, checkpoint and validate one stage after another."""
    run, results = trainer.run, []
    with run.computing():
        while name := trainer.prepare_stage():
            if result := trainer.add_stage(run.checkpointed(name, trainer.generator, trainer.fit_stage)):
                results.append(result)
    return results
