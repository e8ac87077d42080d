"""Writing the labels in one of lmk's formats, and never over a file that lmk label did not write."""

import os
import re
import shutil
import uuid
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lmk.annotations.assembly import LoadedAnnotations, assemble
from lmk.annotations.formats import sliders
from lmk.annotations.label_set import LabelSet
from lmk.annotations.store.reading import LeftOut, stored_labels
from lmk.annotations.writing import write_labels
from lmk.errors import LmkError, counted, first_of, require
from lmk.io.files import file_digest, require_writable
from lmk.labelling.coco_extras import restore_coco_extras
from lmk.labelling.project import LabelProject
from lmk.labelling.source import source_summary

# What follows the name, and for a folder of files, what the writer is given within it.
_FORMATS = {
    "tps": (".tps", None),
    "csv": (".csv", None),
    "coco": (".json", None),
    "dlib": (".xml", None),
    "yolo": ("-yolo", "data.yaml"),
    "pts": ("-pts", "."),
}
_HOLD_EMPTY = "tps", "csv"  # a specimen keeps its place there, with every point missing
_PLAIN_NAME = re.compile(r"[^./\\:\x00-\x1f][^/\\:\x00-\x1f]*")


def export_labels(project: LabelProject, kind: Any, name: Any, with_model: bool = False) -> dict[str, Any]:
    """Returns the ``path``, a ``summary``, ``notes`` on what was lost, and each image that is ``leftOut``, and why.

    Args:
        with_model: also write the instances that a model placed, each with a mark that says so.
    """
    require(isinstance(kind, str) and kind in _FORMATS, f"the format is one of {', '.join(_FORMATS)}")
    require(isinstance(name, str) and _PLAIN_NAME.fullmatch(name.strip()), "give a plain name, with no folder in it")
    ending, _ = _FORMATS[kind]
    target = project.export_folder / (name.strip().removesuffix(ending) + ending)
    _require_free(project, target)

    labels, left_out = stored_labels(project.store, with_model, with_uneven=kind == "tps")
    require(labels.records, first_of(labels.notes) or "no image is accepted yet; accept some with Enter")
    found = assemble(replace(labels, notes=[]), y_up=False, curves=False, keep_all=True)
    data, unwritten = _writable(found, keeps_empty=kind in _HOLD_EMPTY)
    notes = _write(project, data, kind, target)

    left_out += unwritten
    by_model, scaled = sum(each.model_placed for each in data.details), int(np.isfinite(data.scales).sum())
    notes += [f"only {scaled} of {len(data)} instances have a scale"] * (0 < scaled < len(data))
    notes += found.notes + source_summary(project)["notes"]
    summary = counted(len(data), "instance") + f", {by_model} of them placed by the model" * bool(by_model)
    reasons = [{"name": name, "reason": reason} for name, reason in left_out]
    return {"path": str(target), "summary": summary, "notes": notes, "leftOut": reasons}


def _writable(found: LoadedAnnotations, keeps_empty: bool) -> tuple[LabelSet, LeftOut]:
    data, reasons = found.labels, {}
    for row, (image, is_empty) in enumerate(zip(data.images, np.isnan(data.points).all((1, 2)), strict=True)):
        if image not in data.orientations:
            reasons[row] = "it cannot be read"
        elif is_empty and not keeps_empty:
            reasons[row] = "one of its instances has no visible point, and only TPS and CSV can hold such a one"
    left_out = list(dict.fromkeys((found.places[row], reason) for row, reason in reasons.items()))
    require(len(reasons) < len(data), first_of([f"{name}: {reason}" for name, reason in left_out]))
    return data[[row for row in range(len(data)) if row not in reasons]], left_out


def _write(project: LabelProject, data: LabelSet, kind: str, target: Path) -> list[str]:
    """The draft lies beside the target, since a file's names of images count from its own folder."""
    within = _FORMATS[kind][1]
    draft = target.with_name(f".{uuid.uuid4().hex}{target.suffix if within is None else ''}")
    beside = {sliders.path_beside(draft): sliders.path_beside(target)}
    drafts = {draft: target} | (beside if data.scheme.curves and target.suffix in sliders.BESIDE else {})
    try:
        notes = write_labels(data, draft / within if within else draft)
        if kind == "coco" and (extras := project.store.get("coco")):
            restore_coco_extras(draft, project, extras)
        for each in drafts.values():
            _require_free(project, each)
        with project.store.transaction(writes=True) as tables:
            for file, place in drafts.items():
                tables.put(exports=tables.get("exports", {}) | {place.name: None if within else file_digest(file)})
                file.replace(place)
    except OSError as error:
        raise LmkError(f"{target}: cannot write it ({error.strerror}); close it in other programs") from error
    finally:
        for file in drafts:
            shutil.rmtree(file, ignore_errors=True) if within else file.unlink(missing_ok=True)
    return notes + [f"geomorph's sliders are in {each.name}" for each in drafts.values() if each != target]


def _require_free(project: LabelProject, target: Path) -> None:
    """An earlier export may be replaced, unless someone has changed it since."""
    require_writable(target)
    if os.path.lexists(target):
        digest = project.store.get("exports", {}).get(target.name)
        ours = digest and target.is_file() and not target.is_symlink() and digest == file_digest(target)
        require(ours, f"{target.name} is there already, and is never replaced; choose another name")
