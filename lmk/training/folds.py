"""The split of the training photos into folds."""

from dataclasses import dataclass

import torch
from torch import Tensor

from lmk.training.examples import Examples


@dataclass(frozen=True)
class Folds:
    """Fold 0 is for validation. A photo's instances and copies share a fold, and a video's frames go by time."""

    numbers: Tensor  # (N,): each instance's fold

    @classmethod
    def draw(cls, examples: Examples, count: int, generator: torch.Generator) -> "Folds":
        """Model-labelled photos stay out of validation, and the others fall as they would without them.

        Each trainer makes this its generator's first draw, so all the parts of one model hold out the same photos.
        """
        grouping = examples.grouped
        groups = grouping.groups.unique(return_inverse=True)[1]
        own = torch.zeros(int(groups.max()) + 1, dtype=torch.bool)
        own[groups if examples.model_labelled is None else groups[~examples.model_labelled]] = True
        used = min(count, int(own.sum()))
        stretches = grouping.stretches([1 / used] * (used - 1))
        drawn = torch.zeros(len(own), dtype=torch.long).index_put_((groups,), stretches)
        photos, order = own & (drawn < 0), torch.randperm(int(own.sum()), generator=generator)
        drawn[photos] = (order[order < photos.sum()] + (drawn >= 0).sum()) % used  # after the frames: none stays empty
        numbers = torch.where(own, (drawn - examples.validation_fold) % used, 1 + torch.arange(len(own)) % (count - 1))
        return cls(numbers[groups])

    @property
    def training(self) -> Tensor:
        return (self.numbers != 0).nonzero()[:, 0]

    @property
    def validation(self) -> Tensor:
        return (self.numbers == 0).nonzero()[:, 0]
