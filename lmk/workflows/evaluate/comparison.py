"""The job behind ``lmk compare``: finished runs, gathered by their settings, on the splits that they share."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import torch
import yaml

from lmk.errors import LmkError, require, warn
from lmk.io.files import as_path
from lmk.metrics import Evaluation
from lmk.workflows.runs.resuming import defining_settings, unfinished
from lmk.workflows.runs.run_folder import METRICS_FILE


@dataclass(frozen=True)
class _Finished:
    settings: dict[str, str]
    results: dict[str, Evaluation]  # each with one error an instance, in the order of their names
    instances: dict[str, list[tuple[str, int]]]
    keys: set[str]  # with those that are null; a run of an older lmk lacks some


def gather(places: Sequence[str], splits: Sequence[str]) -> dict[str, dict[str, list[Evaluation]]]:
    """For each split and each variant's label, a result for each of its seeds."""
    runs, variants = [_read(folder) for folder in _folders(places)], defaultdict[str, list[_Finished]](list)
    for run in runs:
        variants[_label(run, runs)].append(run)
    shared = [split for split in runs[0].results if all(split in run.results for run in runs)]
    for split in splits:
        require(split in shared, f"--split {split}: not in every run; they share {', '.join(shared) or 'none'}")
    alike = [split for split in splits or shared if all(_is_alike(run, runs[0], split) for run in runs)]
    require(alike, "these runs share no split with the same images and normaliser; evaluate them on one test set")
    if unlike := [split for split in splits or shared if split not in alike and (splits or split != "validation")]:
        warn(f"left out {', '.join(unlike)}, where the runs' images or normalisers differ")
    return {
        split: {label: [run.results[split] for run in seeds] for label, seeds in variants.items()} for split in alike
    }


def _folders(places: Sequence[str]) -> list[Path]:
    found: dict[Path, Path] = {}
    for place in map(as_path, places):
        require(place.is_dir(), f"{place}: no such folder; give a run's, or a sweep's")
        files = [place / METRICS_FILE] if (place / METRICS_FILE).is_file() else sorted(place.rglob(METRICS_FILE))
        require(files, f"{place}: no finished run is in it; give a run's folder, or a sweep's")
        found |= {file.parent.resolve(): file.parent for file in files}
        for folder in unfinished(place):
            warn(f"left out {folder}, which is not finished")
    return list(found.values())


def _read(folder: Path) -> _Finished:
    try:
        metrics, errors = (json.loads((folder / name).read_bytes()) for name in (METRICS_FILE, "errors.json"))
        config = defining_settings(yaml.safe_load((folder / "config.yaml").read_bytes()))
        settings = {key: str(value) for key, value in config.items() if key != "seed" and value is not None}
        run = _Finished(settings, {}, {}, set(config))
        for split, summary in metrics.items():
            run.instances[split], run.results[split] = _by_instance(errors[split]["images"], summary)
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError, yaml.YAMLError) as error:
        raise LmkError(f"{folder}: its results are damaged, or not lmk's; evaluate its model again") from error
    return run


def _by_instance(images: list[dict[str, Any]], summary: dict[str, Any]) -> tuple[list[tuple[str, int]], Evaluation]:
    """An instance goes by its image's name, whatever the folder. A null error is missed, or else unscored."""
    seen, errors, missed = Counter[str](), {}, summary.get("missed", 0)
    for entry in images:
        seen[name := PureWindowsPath(entry["image"]).name] += 1
        missed -= entry["error"] is None
        errors[name, seen[name]] = (math.inf if missed >= 0 else math.nan) if entry["error"] is None else entry["error"]
    values = torch.tensor([[float(errors[key])] for key in sorted(errors)])
    return sorted(errors), Evaluation(values, summary["normaliser"], summary["boxes"], float(summary["threshold"]))


def _is_alike(one: _Finished, other: _Finished, split: str) -> bool:
    same_unit = one.results[split].normaliser == other.results[split].normaliser
    return same_unit and one.instances[split] == other.instances[split]


def _label(run: _Finished, runs: list[_Finished]) -> str:
    """The choices that tell it from the others, and then the keys that tell it from those with the same choices."""

    def telling(keys: list[str], among: list[_Finished]) -> list[str]:
        return [key for key in keys if any(other.settings.get(key) != run.settings[key] for other in among)]

    names = [key for key in run.settings if key.endswith(".name") or key in ("checkpoint", "predictions")]
    kin = [other for other in runs if not telling(names, [other])]
    shared = [key for key in run.settings if key not in names and all(key in other.keys for other in kin)]
    keys = telling(names, runs) + telling(shared, kin)
    return " ".join(f"{key.removesuffix('.name')}={run.settings[key]}" for key in keys or names)
