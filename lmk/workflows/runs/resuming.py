"""A run's checkpoints, and whether a job may go on from them."""

import json
import shutil
import zlib
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import yaml

from lmk.annotations.annotations import Annotations
from lmk.errors import LmkError, require
from lmk.io.files import as_path, write_atomically
from lmk.training.examples import Examples
from lmk.workflows.config.keys import flattened, nested, override_values
from lmk.workflows.config.settings import TrainJob
from lmk.workflows.runs.migrations import VERSION, current_settings, grouping_of_version_1, migrate_checkpoints

_FOLDER, _RECORD = "checkpoints", "job.json"
_FREE = "output", "overwrite", "resume", "device", "data.root"  # they say nothing of the model


def prepare(folder: Path, job: TrainJob, data: Annotations, init: int | None = None) -> Path:
    """The folder for checkpoints: as the last attempt left it if this job resumes that, or else empty.

    Args:
        init: the checksum of the initial model, if there is one.
    """
    place, boxes = folder / _FOLDER, b"" if data.boxes is None else data.boxes.numpy().tobytes()
    record: dict[str, Any] = {
        "version": VERSION,
        "settings": defining_settings(asdict(job)),
        "labels": zlib.crc32(data.points.numpy().tobytes() + boxes),
        "init": init,
    }
    if job.resume and (before := _record(folder)):
        _require_same(folder, before["settings"], record["settings"])
        cure = "start anew, without resume=true"
        require(before.get("labels") == record["labels"], f"{folder}: its run began on other labels; {cure}")
        require(before.get("init") == init, f"{folder}: its run began from other weights than init has now; {cure}")
        if before["version"] < VERSION:
            migrate_checkpoints(place, before["settings"])
            write_atomically(place / _RECORD, json.dumps(record | {"migrated": True}).encode())
    else:
        discard(folder)
        require(not any(place.glob("*")), f"{place}: holds files that are not lmk's checkpoints; choose another output")
        write_atomically(place / _RECORD, json.dumps(record).encode())
    return place


def as_begun(job: TrainJob, overrides: Sequence[str]) -> TrainJob:
    """Defaults and recipes change between releases. So an earlier one's run keeps each setting that is not typed."""
    if not (before := earlier_releases_record(job)) or not isinstance(job.model, dict):
        return job
    now, began, typed = flattened(job.model, "model."), before["settings"], override_values(overrides)
    if began.get("model.name") != now.get("model.name"):
        return job
    return replace(job, **nested({key: now[key] if key in typed else began.get(key, now[key]) for key in now}))


def split_as_begun(job: TrainJob, examples: Examples) -> Examples:
    return replace(examples, grouping=grouping_of_version_1(examples)) if earlier_releases_record(job) else examples


def earlier_releases_record(job: TrainJob) -> dict[str, Any] | None:
    record = _record(as_path(job.output)) if job.resume else None
    return record if record and (record["version"] < VERSION or record.get("migrated")) else None


def _record(folder: Path) -> dict[str, Any] | None:
    """What an unfinished run wrote of itself when it began."""
    if not (path := folder / _FOLDER / _RECORD).is_file():
        return None
    try:
        record = json.loads(path.read_bytes())
        version = record["version"]
        require(version <= VERSION, f"{path.parent}: of version {version}, and this lmk reads {VERSION}; upgrade lmk")
        return {**record, "settings": defining_settings(record["settings"])}
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise LmkError(f"{path}: damaged; start anew, without resume=true") from error


def discard(folder: Path) -> None:
    """Only our own: a folder of that name may be the user's."""
    if (folder / _FOLDER / _RECORD).is_file():
        for file in (folder / _FOLDER).glob("*.safetensors"):  # first, so that a kill leaves none without its record
            file.unlink()
        shutil.rmtree(folder / _FOLDER)


def require_same_as_finished(folder: Path, job: TrainJob) -> None:
    before = yaml.safe_load((folder / "config.yaml").read_bytes())
    _require_same(folder, defining_settings(before), defining_settings(asdict(job)))


def unfinished(sweep: Path) -> list[Path]:
    """Its runs that have begun, and not ended."""
    return [record.parents[1] for record in sorted(sweep.glob(f"*/{_FOLDER}/{_RECORD}"))]


def defining_settings(job: dict[str, Any]) -> dict[str, Any]:
    """Flat, under their current keys, and without those that may change between attempts."""
    return {key: value for key, value in current_settings(flattened(job)).items() if key not in _FREE}


def _require_same(folder: Path, before: dict[str, Any], now: dict[str, Any]) -> None:
    """A key that only one of them has came with another choice, which is named first, or with a newer lmk."""
    for key in sorted(before.keys() & now.keys(), key=lambda key: (not key.endswith(".name"), key)):
        name, cure = key.removesuffix(".name"), "resume with that, or start anew"
        require(
            before[key] == now[key], f"{name}={now[key]}: the run in {folder} began with {name}={before[key]}; {cure}"
        )
