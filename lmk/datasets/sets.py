"""What ``data=`` chooses among. Each set's fields are its config keys."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from lmk.annotations.annotations import Annotations
from lmk.annotations.model_labels import without_model_placed
from lmk.annotations.reading import read_selected
from lmk.annotations.selection import Selection
from lmk.datasets import synthetic
from lmk.errors import LmkError, require
from lmk.io.files import as_path


@dataclass(frozen=True)
class DataSet(ABC):
    """The base of a choice of ``data=``. A subclass is a frozen dataclass too, and its fields are its config keys."""

    name: str
    root: str | None  # every set takes it, so that one command line serves a sweep over sets
    terms: str | None  # what the data's licence means for a model trained on it

    @abstractmethod
    def training_split(self) -> Annotations: ...

    @abstractmethod
    def test_splits(self) -> dict[str, Annotations]: ...

    def folder(self, name: str, within: str = "") -> Path:
        """``root/within/name``. The root may also be ``within`` itself."""
        if self.root is None:
            raise LmkError(f"data={self.name}: say where the data is, with data.root=FOLDER or the variable LMK_DATA")
        root, wanted = as_path(self.root), Path(within, name)
        require(root.is_dir(), f"{root}: no such folder; set data.root to the one that holds {wanted.parts[0]}")
        path = root / (wanted if (root / within).is_dir() else name)
        require(path.is_dir(), f"{path}: no such folder; set data.root to the one that holds {wanted}")
        return path


@dataclass(frozen=True)
class SemiSupervised(DataSet):
    """A set whose training split can be extended by photos that a teacher labels."""

    unlabelled: Any = field(default=None, kw_only=True)  # a folder, or a list of them
    teacher: str | None = field(default=None, kw_only=True)

    @property
    def has_labels(self) -> bool:
        """Of its own, to train on."""
        return True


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
class Custom(SemiSupervised):
    train: Any  # a path, or a list of them
    test: Any
    scheme: str | None
    pixel_size: float | None
    y_up: bool
    curves: bool
    skip_uneven: bool
    images: str | None
    skip_absent: bool
    exclude: Any  # a name, or a list of them
    test_share: float | None
    seed: int

    def __post_init__(self) -> None:
        sized = self.pixel_size is None or 0 < self.pixel_size < math.inf
        require(sized, f"data.pixel_size={self.pixel_size}: give the millimetres to a pixel, above 0")
        if self.test_share is not None:
            require(0 < self.test_share < 1, f"data.test_share={self.test_share}: give a share between 0 and 1")
            require(not self.test, "data.test_share makes a test set, and data.test names one; give only one of them")
            require(self.train or not self.unlabelled, "data.test_share holds out part of data.train; give that too")

    @property
    def has_labels(self) -> bool:
        return bool(self.train)

    def training_split(self) -> Annotations:
        return self._labelled if self.test_share is None else self._labelled.split(self.test_share, seed=self.seed)[0]

    def test_splits(self) -> dict[str, Annotations]:
        if self.test_share is not None:
            return {"test": self._labelled.split(self.test_share, seed=self.seed)[1]}
        return self._tested

    @cached_property
    def _selection(self) -> Selection:
        return Selection(self.exclude, self.skip_absent)

    @cached_property
    def _labelled(self) -> Annotations:
        require(self.train, "data=custom: say where the labels are, with data.train=FILE or data.train=FOLDER")
        data = self._read(self.train)
        if self._selection.unmatched:
            _ = self._tested  # the other names may be in there
        self._selection.require_matched()
        return data

    @cached_property
    def _tested(self) -> dict[str, Annotations]:
        splits = {"test": self._read(self.test)} if self.test else {}
        if splits and not self.train:
            self._selection.require_matched()
        return splits

    def _read(self, paths: Any) -> Annotations:
        names = [str(path) for path in (paths if isinstance(paths, list) else [paths])]
        options = {"y_up": self.y_up, "curves": self.curves, "scheme": self.scheme, "images": self.images}
        data = read_selected(names, self._selection, self.skip_uneven, **options)
        if self.pixel_size is not None:
            require(data.pixel_size is None, f"data.pixel_size: {names[0]} gives its own scales; leave this option out")
            data.pixel_size, data.unit = torch.full([len(data)], self.pixel_size), "mm"
        return without_model_placed(data)
