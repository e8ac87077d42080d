"""What earlier releases left in a run's folder, in today's terms. Nothing else knows their checkpoints."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from lmk.annotations.grouping import Grouping, in_name_order
from lmk.io.files import write_atomically
from lmk.pipeline.migrations import from_heatmap_names, from_stored_names
from lmk.registry import BUILT_IN_NAMES
from lmk.renamed_keys import current_key
from lmk.training.examples import Examples

VERSION = 2  # of the checkpoints' format


def current_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A run's flat settings. A registered model's keys are its author's."""
    ours = settings.get("model.name") in BUILT_IN_NAMES["model"]
    return {current_key(key) if ours else key: value for key, value in settings.items()}


def migrate_checkpoints(folder: Path, settings: Mapping[str, Any]) -> None:
    """From version 1, in place. If it is interrupted, it can be done again."""
    if (folder / "judge.safetensors").is_file():
        (folder / "judge.safetensors").replace(folder / "confidence.safetensors")
    for path in folder.glob("*.safetensors"):
        try:
            stored = safetensors.torch.load(path.read_bytes())
        except safetensors.SafetensorError:  # the trainer that needs it says so
            continue
        tensors = from_heatmap_names(stored) if path.stem.endswith("heatmaps") else from_stored_names(stored)
        if path.stem.endswith("locator") and "tables" in tensors:  # boosted: its sizes were settings
            sizes = {name: settings[f"model.locator.{name}"] for name in ("window", "side", "levels")}
            tensors |= {name: torch.tensor(size) for name, size in sizes.items()}
        if tensors.keys() != stored.keys():
            write_atomically(path, safetensors.torch.save(tensors))


def grouping_of_version_1(examples: Examples) -> Grouping:
    """Its stages must stay blind to its validation fold. It took all photos for one video, or none of them."""
    photos, generator = examples.photos, torch.Generator().manual_seed(0)
    first = {int(photos[row]): row for row in reversed(range(len(photos)))}
    rows = torch.tensor([row for row in in_name_order(examples.images) if first[int(photos[row])] == row])

    def log_steps(rows: torch.Tensor) -> torch.Tensor:
        return (examples.shapes[rows].diff(dim=0).norm(dim=2).mean(1) + 1e-3).log()

    chance = torch.cat([log_steps(rows[torch.randperm(len(rows), generator=generator)]) for _ in range(20)])
    gain = chance.mean() - log_steps(rows).mean()
    if len(rows) >= 12 and (-gain).exp() < 0.8 and gain > 3.5 * chance.std() / (len(rows) - 1) ** 0.5:
        return Grouping(photos, photos[rows].argsort()[photos], torch.zeros_like(photos))
    return Grouping.of_photos(photos)
