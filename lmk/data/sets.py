"""What ``data=`` chooses among. Each set's fields are its config keys."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from lmk.data import synthetic
from lmk.data.annotations import Annotations
from lmk.data.reading import read_annotations
from lmk.errors import LmkError, require


@dataclass(frozen=True)
class DataSet(ABC):
    name: str
    root: str | None  # every set takes it, so that one command line serves a sweep over sets
    terms: str | None  # what the data's licence means for a model trained on it

    @abstractmethod
    def training_split(self) -> Annotations: ...

    @abstractmethod
    def test_splits(self) -> dict[str, Annotations]: ...


@dataclass(frozen=True)
class Synthetic(DataSet):
    train_count: int
    test_count: int
    seed: int

    def __post_init__(self) -> None:
        require(min(self.train_count, self.test_count) >= 1, "data.train_count and data.test_count: give 1 or more")
        require(self.seed >= 0, f"data.seed={self.seed}: give 0 or more")

    def training_split(self) -> Annotations:
        return synthetic.generate(self.train_count, self.seed, first=self.test_count)

    def test_splits(self) -> dict[str, Annotations]:
        return {"test": synthetic.generate(self.test_count, self.seed)}


@dataclass(frozen=True)
class Custom(DataSet):
    train: str | None
    test: str | None

    def training_split(self) -> Annotations:
        if self.train is None:
            raise LmkError("data=custom: say where the labelled images are, with data.train=FOLDER")
        return read_annotations(self.train)

    def test_splits(self) -> dict[str, Annotations]:
        return {} if self.test is None else {"test": read_annotations(self.test)}
