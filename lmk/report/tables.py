"""Results as text."""

from collections.abc import Mapping, Sequence

from lmk.metrics import Evaluation, is_fraction


def in_units(error: float, normaliser: str) -> str:
    """As people quote it.

    >>> in_units(0.04123, "outer_corners"), in_units(1.5, "mm")
    ('4.12%', '1.50 mm')
    """
    return (
        f"{error:.2%}" if is_fraction(normaliser) else f"{error:{'.2f' if abs(error) >= 0.5 else '.3g'}} {normaliser}"
    )


def results_table(results: Mapping[str, Evaluation]) -> str:
    """One row for each split."""
    rows = [("split", "count", "mean error", "normaliser", "boxes", "threshold", "failures", "AUC")]
    for split, result in results.items():
        error, threshold = (in_units(value, result.normaliser) for value in (result.mean_error, result.threshold))
        failures, auc = f"{result.failure_rate:.1%}", f"{result.auc:.3f}"
        rows.append((split, str(result.count), error, result.normaliser, result.boxes, threshold, failures, auc))
    flattered = any(result.boxes == "labels" for result in results.values())
    notes = flattered * ["Boxes made from the labels flatter a model: expect larger errors with a detector's."]
    notes += [
        f"{split}: the {result.boxes} missed {result.missed}. They count as failures, and are not in the mean error."
        for split, result in results.items()
        if result.missed
    ]
    return "\n".join([aligned(rows), *notes])


def aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
