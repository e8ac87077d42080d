"""Writing the labels in one of lmk's formats, and never over a file that lmk label did not write."""

import os
import re
import shutil
import uuid
from pathlib import Path
from typing import Any

from lmk.annotations.assembly import assemble
from lmk.annotations.store.reading import read_store
from lmk.annotations.writing import write_annotations
from lmk.errors import LmkError, counted, first_of, require
from lmk.io.files import file_digest, require_writable
from lmk.labelling.coco_extras import restore_coco_extras
from lmk.labelling.project import LabelProject

# What follows the name, and for a folder of files, what the writer is given within it.
_FORMATS = {
    "tps": (".tps", None),
    "csv": (".csv", None),
    "coco": (".json", None),
    "dlib": (".xml", None),
    "yolo": ("-yolo", "data.yaml"),
    "pts": ("-pts", "."),
}
_CAN_MARK = "tps", "csv", "coco"
_PLAIN_NAME = re.compile(r"[^./\\:\x00-\x1f][^/\\:\x00-\x1f]*")


def export_labels(project: LabelProject, kind: Any, name: Any, with_model: bool = False) -> dict[str, Any]:
    """Returns the ``path``, a ``summary``, and ``notes`` on what was left out or lost.

    Args:
        with_model: also write the instances that a model placed, each with a mark that says so.
    """
    require(isinstance(kind, str) and kind in _FORMATS, f"the format is one of {', '.join(_FORMATS)}")
    require(isinstance(name, str) and _PLAIN_NAME.fullmatch(name.strip()), "give a plain name, with no folder in it")
    require(kind in _CAN_MARK or not with_model, "this format cannot mark a model's points; use TPS, CSV or COCO")
    ending, within = _FORMATS[kind]
    target = project.export_folder / (name.strip().removesuffix(ending) + ending)
    _require_free(project, target)

    found = assemble(read_store(project.store.work, with_model), y_up=False, curves=False)
    data = found.data
    draft = target.with_name(f".{uuid.uuid4().hex}{target.suffix if within is None else ''}")
    try:
        notes = write_annotations(data, draft / within if within else draft)
        if kind == "coco" and (extras := project.store.get("coco")):
            restore_coco_extras(draft, project.folder, extras)
        _require_free(project, target)
        with project.store.transaction(writes=True) as tables:
            tables.put(exports=tables.get("exports", {}) | {target.name: None if within else file_digest(draft)})
            draft.replace(target)
    except OSError as error:
        raise LmkError(f"{target}: cannot write it ({error.strerror}); close it in other programs") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True) if within else draft.unlink(missing_ok=True)

    by_model = sum(each.model_placed for each in data.details)
    scaled = 0 if data.pixel_size is None else int(data.pixel_size.isfinite().sum())
    with project.store.transaction() as tables:
        query = "SELECT count(*) FROM images WHERE position IS NOT NULL AND status != 'skipped'"
        left = tables.execute(query).fetchone()[0] - len(set(data.images))
    notes += [f"only {scaled} of {len(data)} instances have a scale"] * (0 < scaled < len(data))
    notes += [f"left out {counted(left, 'image')} with {'no' if with_model else 'no accepted'} points"] * (left > 0)
    notes += [*found.notes, *[first_of(found.faulty)] * bool(found.faulty)]
    notes += [f"from the opened file: {note}" for note in project.store.get("source", {}).get("notes", [])]
    summary = counted(len(data), "instance") + f", {by_model} of them placed by the model" * bool(by_model)
    return {"path": str(target), "summary": summary, "notes": notes}


def _require_free(project: LabelProject, target: Path) -> None:
    """An earlier export may be replaced, unless someone has changed it since."""
    require_writable(target)
    if os.path.lexists(target):
        digest = project.store.get("exports", {}).get(target.name)
        ours = digest and target.is_file() and not target.is_symlink() and digest == file_digest(target)
        require(ours, f"{target.name} is there already, and is never replaced; choose another name")
