"""The split of the training photos into folds."""

from dataclasses import dataclass

import torch
from torch import Tensor

from lmk.training.examples import Examples


@dataclass(frozen=True)
class Folds:
    """Fold 0 is for validation. The instances of one photo are always in the same fold."""

    numbers: Tensor  # (N,): each instance's fold

    @classmethod
    def draw(cls, examples: Examples, count: int, generator: torch.Generator) -> "Folds":
        """Model-labelled photos stay out of validation, and the others fall as they would without them."""
        extra = torch.zeros(int(examples.photos.max()) + 1, dtype=torch.bool)
        if examples.model_labelled is not None:
            extra[examples.photos] = True
            extra[examples.photos[~examples.model_labelled]] = False
        numbers = 1 + torch.arange(len(extra)) % (count - 1)
        drawn = torch.randperm(photos := int((~extra).sum()), generator=generator) % count
        if examples.times is not None:  # stretches of time, from the last one back
            times = torch.zeros(len(extra), dtype=torch.long).index_put_((examples.photos,), examples.times)
            drawn = times[~extra].argsort(descending=True, stable=True).argsort() * min(count, photos) // photos
        numbers[~extra] = (drawn - examples.validation_fold) % min(count, photos)
        return cls(numbers[examples.photos])

    @property
    def training(self) -> Tensor:
        return (self.numbers != 0).nonzero()[:, 0]

    @property
    def validation(self) -> Tensor:
        return (self.numbers == 0).nonzero()[:, 0]
