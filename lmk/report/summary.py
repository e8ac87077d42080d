"""What a run tells of its results: in the terminal, and in ``accuracy.txt``."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from lmk.report.accuracy import Accuracy
from lmk.report.agreement import Rows, table
from lmk.report.tables import aligned, error_heading, in_units, with_pixels

_IN_BRIEF = 3  # instances of a list
_FURTHER_COLUMNS = {name: (name.replace("_", " "), "d") for name in ("missed", "false_finds", "missed_points")}
_FURTHER_COLUMNS |= {"id_switches": ("id switches", "d"), "oks_map": ("OKS mAP", ".3f")}
_FEW, _LISTED = 5, 12  # validation instances; landmarks of a long scheme


@dataclass(frozen=True)
class SplitReport:
    whole: Accuracy
    sound: Accuracy  # without the outliers
    outliers: list[tuple[str, str]]  # the name of each instance that seems mislabelled, and how
    measurements: Rows = field(default_factory=dict)
    people: Rows = field(default_factory=dict)  # if a second person has labelled the images


def in_brief(splits: Mapping[str, SplitReport]) -> str:
    """Specimens that are measured, unlike faces, get the spread and the Procrustes error too."""
    measured = {split: not each.whole.scheme.distances for split, each in splits.items()}
    parts = [_paragraph(split, each, _IN_BRIEF, measured[split]) for split, each in splits.items()]
    parts += ["Each point's error and bias are in accuracy.txt."] * any(measured.values())
    return "\n".join([_table(splits), *parts])


def in_full(splits: Mapping[str, SplitReport]) -> str:
    parts = (f"{_paragraph(split, each, None, True)}\n\n{each.sound.table()}" for split, each in splits.items())
    return "\n\n".join([_table(splits), *parts]) + "\n"


def outlook(origin: Mapping[str, Any]) -> str:
    """What to expect of a model on new images, what to try if that is poor, and why ``model=auto`` chose it."""
    expected, unit = origin["validation"], origin["validation"]["unit"]
    source = "on the held-out stretch of frames" if expected["stretch_of_time"] else "on the held-out images"
    if expected["cross_validated"]:
        source = "in cross-validation" + " on stretches of frames" * expected["stretch_of_time"]
    rough = " With so few, that is a rough guess." * (expected["count"] < _FEW)
    lines = [origin["selection"]["reason"]] if "selection" in origin else []
    if expected["mean_error"] is not None:
        known = {name: error for name, error in expected["landmarks"].items() if error is not None}
        shown = sorted(known, key=lambda name: -known[name])[:_LISTED] if len(known) > 2 * _LISTED else list(known)
        low, high = expected["interval"]
        most = expected["most_missed"]
        missed = (
            f" It missed {expected['missed']} of those held out, and may miss {most:.0%} of new ones." if most else ""
        )
        lines += [
            f"On new images, expect an error of {expected['mean_error']:.3g} {unit}, as {source} "
            f"({expected['count']} instance{'s' * (expected['count'] > 1)}).{rough}",
            f"  Nine times in ten, the mean over 20 or more such images lies between {low:.3g} and {high:.3g}.{missed}",
            f"  {'By landmark' if len(shown) == len(known) else 'The worst landmarks'}, in {unit}: "
            + ", ".join(f"{name}: {known[name]:.3g}" for name in shown),
        ]
    return "\n".join(lines + ([expected["advice"]] if "advice" in expected else []))


def _table(splits: Mapping[str, SplitReport]) -> str:
    results = {split: each.whole.result for split, each in splits.items()}
    heading = error_heading(results.values())
    rows = [["split", "count", heading, "median", "normaliser", "boxes", "threshold", "failures", "AUC"]]
    for split, result in results.items():
        averages = map(splits[split].whole.quoted, ("mean_error", "median_error"))
        failures = in_units(result.threshold, result.normaliser), f"{result.failure_rate:.1%}", f"{result.auc:.3f}"
        cells = [*averages, result.normaliser, result.boxes, *failures]
        rows.append([split, str(result.count), *(cell.replace(" scale_units", "") for cell in cells)])  # too wide
    for name, (title, style) in _FURTHER_COLUMNS.items():
        values = [result.summary().get(name) for result in results.values()]
        if any(values) or (name != "missed_points" and 0 in values):
            for row, cell in zip(rows, [title, *("" if x is None else format(x, style) for x in values)], strict=True):
                row.append(cell)
    flattered = any(result.boxes == "labels" for result in results.values())
    notes = flattered * ["Boxes made from the labels flatter a model: expect larger errors with a detector's."]
    if any(result.missed or result.missed_points for result in results.values()):
        notes.append("What was missed makes its instance a failure, and is not in the mean error.")
    return "\n".join([aligned(rows), *notes])


def _paragraph(split: str, report: SplitReport, most: int | None, detailed: bool) -> str:
    unit, outliers = report.whole.result.normaliser, report.outliers
    worst = [f"{name} at {with_pixels(error, unit, pixels)}" for name, error, pixels in report.whole.worst()[:most]]
    lines = [f"{split}: the worst {'are' if len(worst) > 1 else 'is'} {', '.join(worst)}" if worst else f"{split}:"]
    lines += [f"{name} may be mislabelled: {problem}" for name, problem in outliers[:most]]
    lines += [f"so may {len(outliers[most:])} more"] if most and outliers[most:] else []
    details = report.sound.details() if detailed else []
    if outliers:
        mean = f"without {'these' if len(outliers) > 1 else 'it'}, the mean is {report.sound.quoted('mean_error')}"
        details = [mean + ", and:" * detailed, *(f"  {line}" for line in details)]
    tables = [table("measurement", report.measurements)] if report.measurements else []
    tables += (
        [table("mean difference", report.people, report.whole.scheme.names if most else ())] if report.people else []
    )
    return "\n  ".join(lines + details + [line for each in tables for line in each.splitlines()])
