"""One step of the background work: a training, or the points of one image."""

import time
import warnings
from collections.abc import Sequence
from contextlib import suppress
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from lmk.annotations.annotations import Annotations
from lmk.annotations.assembly import assemble
from lmk.annotations.formats.instances import extents
from lmk.annotations.store.cells import Cells
from lmk.annotations.store.database import LabelStore
from lmk.annotations.store.reading import stored_labels
from lmk.errors import LmkError, LmkWarning, first_of, require, warn
from lmk.labelling.doubt import doubt_of, shape_misfits
from lmk.labelling.model_files import model_path, place_model
from lmk.labelling.pictures import reduced_jpeg
from lmk.labelling.project import tied_picture
from lmk.labelling.schedule import (
    TrainingChoice,
    accepted_count,
    is_due,
    is_requested,
    next_to_predict,
)
from lmk.pipeline.landmarker import Landmarker, Prediction, load
from lmk.workflows.train.training import train
from lmk_runtime.images import image_size, to_array

_KNOWN_SHAPES = 200  # to compare with, where a model has no expected errors
_ENOUGH_PIXELS = 640  # across the smallest accepted specimen, in a photo that is reduced for the model
_NOTES = 5
_HIDDEN = 0.5  # a point with less visibility is proposed as hidden
_DRAFT = ".next-model.safetensors"
_FEWEST_FOR_A_POSE = 3  # landmarks


class BackgroundLearner:
    def __init__(self, store: LabelStore, overrides: Sequence[str] = ()) -> None:
        self._store, self._overrides = store, overrides
        self._prefer_unseen = cycle([False, True])
        self._predict_until = 0.0
        self._model: Landmarker | None = None
        self._round: dict[str, Any] = {}
        with store.transaction() as tables:
            self._folder, self._era = store.image_folder(tables), tables.get("era")
            rounds, file = tables.get("rounds"), model_path(store, tables)
        if rounds:
            with suppress(LmkError):
                self._model, self._round = load(file), rounds[-1]
            # The model file was removed or replaced, or the last training was killed just as it ended.
            if self._model is None or self._model.origin.get("labelling_round") != self._round["round"]:
                self._model = None
                store.put(attempt=None)

    def step(self) -> bool:
        """Returns whether there was anything to do."""
        with self._store.transaction() as tables:
            if self._era != tables.get("era"):
                self._model, self._era = None, tables.get("era")
            choice, due, requested = TrainingChoice.of(tables), is_due(tables), is_requested(tables)
            waiting = self._model and next_to_predict(tables, self._round["round"], next(self._prefer_unseen))
            is_outdated = self._round.get("scheme") != tables.get("landmarks")
        # A quick labeller must not keep it training for ever, with no time to predict.
        if due and (requested or is_outdated or not waiting or time.monotonic() > self._predict_until):
            self._train(choice)
        elif waiting:
            self._suggest(waiting["id"], choice)
        return bool(due or waiting)

    def _train(self, choice: TrainingChoice) -> None:
        started, draft = time.monotonic(), self._store.work / _DRAFT
        with self._store.transaction(writes=True) as tables:
            attempt = {"revision": tables.revision(), "images": accepted_count(tables), "request": choice.request}
            attempt["scheme"], rounds = tables.get("landmarks"), tables.get("rounds", [])
            tables.put(training={"since": time.time(), "images": attempt["images"]})
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", LmkWarning)
            try:
                trained, error = self._fit(choice, len(rounds) + 1, draft), None
            except LmkError as fault:
                trained, error = None, str(fault)
        notes = [str(each.message) for each in caught if each.category is LmkWarning][:_NOTES]
        with self._store.transaction(writes=True) as tables:
            tables.put(training=None)
            if self._era == tables.get("era"):
                tables.put(attempt=attempt | {"error": error, "notes": notes})
                if trained:
                    self._model, self._round = trained
                    tables.put(rounds=[*rounds, self._round | {"seconds": round(time.monotonic() - started, 1)}])
                    place_model(self._store, tables, draft)
        self._predict_until = 2 * time.monotonic() - started

    def _fit(self, choice: TrainingChoice, number: int, file: Path) -> tuple[Landmarker, dict[str, Any]]:
        data, scheme, landmarks = self._training_data()
        data, finding = _without_need_of_boxes(data, str(choice.model))
        model = train(data, str(choice.model), overrides=[*finding, *self._overrides])
        model.origin["labelling_round"] = number
        model.save(file)
        self._store.put(shapes=data.points[-_KNOWN_SHAPES:].tolist())
        return model, {
            "round": number,
            "model": choice.model,
            "images": len(set(data.images)),
            "extent": float(np.nanmin(np.ptp(extents(data.points.numpy()).reshape(-1, 2, 2), axis=1).max(1))),
            "scheme": scheme,
            "landmarks": landmarks,
            "boxes": data.boxes is not None and data.box_source == "given",
            "validation": model.origin["validation"],
        }

    def _training_data(self) -> tuple[Annotations, list[Any], dict[str, int | None]]:
        """And the landmarks, and each one's column by its id. One that was never visible cannot be learnt."""
        while True:
            landmarks, (labels, _) = self._store.get("landmarks"), stored_labels(self._store)
            if landmarks == self._store.get("landmarks"):
                break
        found = assemble(labels, y_up=False, curves=False)
        require(not found.faulty, f"{first_of(found.faulty)}, or skip it")
        data = Annotations.of(found.labels)
        seen = data.points.isfinite().all(2).any(0).nonzero()[:, 0].tolist()
        if unseen := [name for at, (_, name) in enumerate(landmarks) if at not in seen]:
            warn(f"the model lacks the landmark {first_of(unseen)}, which is visible in no accepted image")
            data = data.with_points(data.points[:, seen], data.scheme.select(seen))
        columns = {str(each): seen.index(at) if at in seen else None for at, (each, _) in enumerate(landmarks)}
        return data, landmarks, columns

    def _suggest(self, image: int, choice: TrainingChoice) -> None:
        """A picture that is no longer at its name gets its turn again once the server has found it."""
        assert self._model is not None
        columns: dict[str, Any] = {"fault": None, "suggestion": None, "doubt": None}
        try:
            if picture := tied_picture(self._store, self._folder, image):
                pixels, factor = _reduced(picture[0], self._round.get("extent", 0) / _ENOUGH_PIXELS)
                (found,) = self._model.predict(pixels, rotation="any" if choice.any_rotation else "upright")
                if picture == tied_picture(self._store, self._folder, image):  # still
                    columns |= {"suggestion": (cells := self._as_cells(found, factor)), "doubt": doubt_of(cells)}
        except LmkError as error:
            columns["fault"] = str(error)
        with self._store.transaction(writes=True) as tables:
            if not tables.image(image)["finished"] and self._era == tables.get("era"):  # meanwhile
                tables.update(image, round=self._round["round"], **columns)

    def _as_cells(self, found: Prediction[Tensor], factor: int) -> Cells:
        """``factor`` is that by which its image was reduced."""
        cells: Cells = {}
        shapes, boxes = ((each.numpy() + 0.5) * factor - 0.5 for each in (found.points, found.boxes))
        rows = zip(shapes, found.expected_errors.numpy() * factor, boxes.tolist(), strict=True)
        for number, (points, errors, box) in enumerate(rows, 1):
            shown = np.isfinite(points).all(1) & ~(found.visibility[number - 1].numpy() < _HIDDEN)
            if not np.isfinite(errors[shown]).all():
                errors = shape_misfits(points, np.array(self._store.get("shapes")))
            for landmark, column in self._round["landmarks"].items():
                point = cells[f"{number}/{landmark}"] = {"xy": None, "model": True}
                if column is not None and shown[column]:
                    point["xy"] = [round(float(value), 2) for value in points[column]]
                    point["error"] = round(float(errors[column]), 2)
            if self._round["boxes"]:
                cells[f"{number}/box"] = [round(value, 2) for value in box]
        return cells


def _reduced(path: Path, most: float) -> tuple[np.ndarray, int]:
    """Its pixels, and the factor by which they are reduced. Decoding a photo takes far longer than the model does."""
    size = image_size(path) if most >= 2 else ()
    # Only a factor that divides both sides keeps the edges where they are, however EXIF turns the photo.
    factor = max(each for each in (1, 2, 4, 8) if each <= max(most, 1) and not any(side % each for side in size))
    pixels = reduced_jpeg(path, factor) if factor > 1 else None
    return (to_array(path), 1) if pixels is None else (pixels, factor)


def _without_need_of_boxes(data: Annotations, model: str) -> tuple[Annotations, list[str]]:
    """New images have no boxes, so the model must find its specimens: by a detector, or by searching for their pose."""
    if data.boxes is None or model == "unet":
        return data, []
    has_pose = len(data.scheme) >= _FEWEST_FOR_A_POSE
    if model == "linear" and (any(each.has_box for each in data.details) or not has_pose):
        return data, ["model.locates=true"]
    whole = data[:]
    whole.boxes = None
    return whole, ["model.any_pose=true"] * (has_pose and model != "auto")
