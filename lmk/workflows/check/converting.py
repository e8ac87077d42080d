"""The job behind ``lmk convert``."""

from collections.abc import Callable
from pathlib import Path

from lmk.annotations.assembly import LoadedAnnotations
from lmk.annotations.formats.instances import warn_of_scales
from lmk.annotations.formats.writers import output_format
from lmk.annotations.label_set import LabelSet
from lmk.annotations.reading import require_even, warn_of_notes
from lmk.annotations.upside_down import UPSIDE_DOWN, is_upside_down
from lmk.annotations.writing import write_labels
from lmk.errors import first_of, require, warn


def convert(
    read: Callable[..., LoadedAnnotations], source: Path, target: Path, skip_uneven: bool
) -> tuple[LabelSet, list[str]]:
    """Returns what was written, and what was lost, in words. A TPS file keeps every specimen in its place."""
    same = target.is_file() and source.exists() and target.samefile(source)
    require(not same, f"{target}: this is the input, and converting may lose some of it; choose another name")
    to_tps = output_format(target) == ".tps"
    found = read(keep_all=to_tps and not skip_uneven)
    require_even(found, skip_uneven)
    if found.is_table and not found.y_up and output_format(target) != ".csv":  # other formats say which way y points
        require(not is_upside_down(found.labels.images, found.labels.points), f"{source}: {UPSIDE_DOWN}")
    if found.faulty:
        warn(first_of(found.faulty))
    warn_of_notes(found)
    warn_of_scales(found.labels.scales)
    losses = write_labels(found.labels, target, found.y_up) + [f"dropped {what}" for what in sorted(found.unread)]
    losses += [f"dropped {len(found.unlabelled)} with no labelled point: {first_of(found.unlabelled)}"] * bool(
        found.unlabelled
    )
    still_up = "y still points up, since turning it downward takes the images' heights"
    return found.labels, losses + [still_up] * (found.y_up and not to_tps)
