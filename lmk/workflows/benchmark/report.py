"""Running each part of the benchmark, and telling its results as they come."""

from collections.abc import Callable, Iterable
from typing import Any

import torch

from lmk.backend import Device, faults, first_line, resolve_device
from lmk.errors import require
from lmk.report.tables import aligned
from lmk.workflows.benchmark import training
from lmk.workflows.benchmark.checks import check_kernels, check_model
from lmk.workflows.benchmark.inference import time_model
from lmk.workflows.benchmark.machine import describe_machine

MODELS = "face68-fast", "face68"

Row = dict[str, Any]


def run_benchmark(wish: Device, show: Callable[[str], object]) -> dict[str, Any]:
    """All the results, as values that JSON can express. ``failures`` is empty if everything works."""
    device = resolve_device(wish)
    require(device.type != "meta", "device=meta: it computes nothing; use cpu, cuda, cuda:N or mps")
    device = torch.empty(0, device=device).device  # with its index
    machine, failures = describe_machine(device), list[str]()
    show(_machine_text(machine))

    def rows_of(part: str, rows: Iterable[Row]) -> list[Row]:
        """As many as there are before an error, so that one part's failure does not hide the others' results."""
        done: list[Row] = []
        try:
            done.extend(rows)
        except Exception as error:
            failures.append(f"{part}: {type(error).__name__}: {first_line(error)}")
        return done

    checks = rows_of("the kernels' checks", check_kernels(device))
    checks += [row for name in MODELS for row in rows_of(f"checking {name}", check_model(name, device))]
    show(_table("Checks against the tensor ops", ["operation", "runs as", "result"], checks, _check_cells))
    inference = [row for name in MODELS for row in rows_of(f"timing {name}", time_model(name, device))]
    heading = ["model", "from", "batch", "faces a second", "ms a call", "CPU ms", "peak MB"]
    show(_table("Prediction, from images on the device", heading, inference, _inference_cells))
    trained = [training.time_training(kind, device) for kind in training.KINDS]
    heading = ["model", "seconds", "CPU seconds", "peak MB", "error, px", "mean shape's", "result"]
    show(
        _table(f"Training small models on {training.TRAINING_FACES} generated faces", heading, trained, _training_cells)
    )

    found = {row["name"]: row["fault"] for row in checks} | {f"model={row['model']}": row["fault"] for row in trained}
    failures += [f"{part}: {fault}" for part, fault in (faults | found).items() if fault]
    show("\n".join(["", *(f"FAILED {failure}" for failure in failures)]) if failures else "\nEverything works.")
    return {"machine": machine, "checks": checks, "inference": inference, "training": trained, "failures": failures}


def _machine_text(machine: Row) -> str:
    rows = [["device", f"{machine['device']}, with {machine['kernels']}"]]
    if "gpu" in machine:
        rows.append(["GPU", f"{machine['gpu']}, {machine['capability']}, {machine['gpu_bytes'] / 1e9:.0f} GB"])
    rows.append(["CPU", f"{machine['cpu']}; cores: {machine['cores']}, threads in use: {machine['threads']}"])
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    return aligned([*rows, ["system", machine["system"]], ["versions", versions]])


def _table(title: str, heading: list[str], rows: list[Row], cells: Callable[[Row], list[str]]) -> str:
    lines = [(cells(row) + [""] * len(heading))[: len(heading)] for row in rows]
    return f"\n{title}\n{aligned([heading, *lines])}"


def _check_cells(row: Row) -> list[str]:
    return [row["name"], row["kernels"], _verdict(row)]


def _inference_cells(row: Row) -> list[str]:
    cells = [row["model"], row["from"], str(row["batch"])]
    if "skipped" in row:
        return [*cells, row["skipped"]]
    times = (f"{row[key] * 1e3:.3f}" for key in ("seconds", "cpu_seconds"))
    return [*cells, f"{row['faces_per_second']:,.0f}", *times, _megabytes(row)]


def _training_cells(row: Row) -> list[str]:
    if "seconds" not in row:
        return [row["model"], *[""] * 5, _verdict(row)]
    times, errors = [f"{row[key]:.1f}" for key in ("seconds", "cpu_seconds")], ("error", "mean_shape_error")
    return [row["model"], *times, _megabytes(row), *(f"{row[key]:.2f}" for key in errors), _verdict(row)]


def _megabytes(row: Row) -> str:
    return "unknown" if row["peak_bytes"] is None else f"{row['peak_bytes'] / 1e6:,.0f}"


def _verdict(row: Row) -> str:
    return "FAILED" if row["fault"] else "ok"
