"""What only the user can decide: whether labels fit a picture that has changed, and whose correction holds.

Until an image's question is answered, its status is ``changed``, so it is neither trained on nor exported.
"""

import json
import math
import sqlite3
from dataclasses import dataclass
from typing import Any

from lmk.annotations.store.cells import Cells, instances_of
from lmk.annotations.store.database import LabelStore, StoreTransaction
from lmk.errors import require

_SAME_SHAPE = 1.5  # pixels, by which rounding may have changed a resized picture's proportions
_ANSWERED = "question", "imported", "filed", "replaced"  # the columns that an answer changes, besides the cells
_IN_PIXELS = "area", "segmentation"  # COCO's fields that a resized picture outdates


def is_about_the_picture(row: sqlite3.Row) -> bool:
    return bool(row["question"]) and "row" in json.loads(row["question"])


def question_of(tables: StoreTransaction, row: sqlite3.Row) -> dict[str, Any] | None:
    """For the page: its ``text``, the ``cells`` on offer, both answers' words, and how many are ``alike``."""
    if not row["question"]:
        return None
    cells = _offer(tables, row)["cells"]
    if is_about_the_picture(row):
        before, now = _sizes(tables, row)
        text, take, leave = "This is not the file that was labelled under this name.", "Keep them", "Label it anew"
        if before and now and before != now:
            text += f" That had {before[1]}×{before[0]} pixels, and this has {now[1]}×{now[0]}."
        text += " Do its labels fit this picture" + ", scaled as shown" * bool(_factors(before, now)) + "?"
    elif instances_of(cells):
        text = "You have edited this image, and the file of labels now has other points for it. Which hold?"
        take, leave = "Take the file's", "Keep mine"
    else:
        text = "You have edited this image, but its points came from a file that no longer gives them."
        cells, take, leave = json.loads(row["cells"]), "Remove them", "Keep them"
    return {"text": text, "cells": cells, "take": take, "leave": leave, "alike": len(_alike(tables, row))}


@dataclass(frozen=True)
class GivenAnswer:
    """What it takes to undo one."""

    rows: list[sqlite3.Row]  # as they were
    cells: dict[int, str]  # as the answer left them, by id
    coco: dict[str, Any] | None

    def undo(self, store: LabelStore) -> None:
        with store.transaction(writes=True) as tables:
            same = all(
                json.loads(tables.image(image)["cells"]) == json.loads(cells) for image, cells in self.cells.items()
            )
            require(same, "an image has been edited since that answer; undo the edit first")
            for row in self.rows:
                tables.set_cells(row["id"], json.loads(row["cells"]), **{key: row[key] for key in _ANSWERED})
            tables.put(coco=self.coco)


def answer_question(store: LabelStore, image: int, take: bool, all_alike: bool) -> GivenAnswer:
    with store.transaction(writes=True) as tables:
        row, coco = tables.image(image), tables.get("coco")
        require(row["question"], "this question has been answered in another tab")
        rows = [tables.image(each) for each in (_alike(tables, row) if all_alike else [image])]
        earlier = [tables.image(json.loads(each["question"])["row"]) for each in filter(is_about_the_picture, rows)]
        for each in rows:
            answer(tables, each, take)
        if take and earlier:
            _hand_over(tables, {before["id"]: now["id"] for before, now in zip(earlier, rows, strict=True)})
        return GivenAnswer(rows + earlier, {each["id"]: tables.image(each["id"])["cells"] for each in rows}, coco)


def answer(tables: StoreTransaction, row: sqlite3.Row, take: bool) -> None:
    """Either way, a picture that was replaced keeps its own labels, in case it comes back."""
    columns = offer = _offer(tables, row)
    if not take:
        columns = {"cells": json.loads(row["cells"])} | ({} if is_about_the_picture(row) else {"filed": offer["filed"]})
    if is_about_the_picture(row):
        before = json.loads(row["question"])["row"]
        tables.update(before, replaced=1, **({"filed": None} if take else {}))
    tables.set_cells(row["id"], question=None, **columns)


def _hand_over(tables: StoreTransaction, successors: dict[int, int]) -> None:
    """The opened file's entries for pictures that were replaced. Its corrections to those have had to wait till now."""
    if coco := tables.get("coco"):
        entries = {str(successors.get(int(image), image)): entry for image, entry in coco["images"].items()}
        tables.put(coco=coco | {"images": entries})
    if (source := tables.get("source")) and source["listing"]:
        tables.put(source=source | {"listing": "to be read again"})


def _offer(tables: StoreTransaction, row: sqlite3.Row) -> dict[str, Any]:
    """The columns that it gets if the user takes what is shown."""
    question = json.loads(row["question"])
    if "columns" in question:
        return question["columns"]
    before = tables.image(question["row"])
    cells, imported = json.loads(before["cells"]), json.loads(before["imported"])
    if factors := _factors(*_sizes(tables, row)):
        scale = cells.get("scale") or tables.get("scale")
        cells = _resized(cells | ({"scale": scale} if scale else {}), factors)
        imported = {number: _resized_details(fields, factors) for number, fields in imported.items()}
    return {"cells": cells, "imported": imported, "filed": before["filed"]}


def _alike(tables: StoreTransaction, row: sqlite3.Row) -> list[int]:
    """The images that ask the same: of a picture with the same change of size, or of a file."""

    def kind(each: sqlite3.Row) -> Any:
        sizes = _sizes(tables, each) if is_about_the_picture(each) else None
        return sizes and (sizes[0] == sizes[1] or sizes)

    asking = tables.execute("SELECT * FROM images WHERE question IS NOT NULL AND position IS NOT NULL").fetchall()
    wanted = kind(row)
    return [each["id"] for each in asking if kind(each) == wanted]


def _sizes(tables: StoreTransaction, row: sqlite3.Row) -> tuple[Any, Any]:
    before = tables.image(json.loads(row["question"])["row"])
    return json.loads(before["size"] or "null"), json.loads(row["size"] or "null")


def _factors(before: list[int] | None, now: list[int] | None) -> tuple[float, float] | None:
    """For x and y, if the picture seems to have been resized."""
    if not before or not now or before == now:
        return None
    (height, width), (new_height, new_width) = before, now
    same_shape = abs(height * new_width - width * new_height) <= _SAME_SHAPE * max(*before, *now)
    return (new_width / width, new_height / height) if same_shape else None


def _moved(values: list[float], factors: tuple[float, float]) -> list[float]:
    """x and y in turn.

    >>> _moved([0, 1.5], (2, 2))
    [0.5, 3.5]
    """
    return [round((value + 0.5) * factors[at % 2] - 0.5, 2) for at, value in enumerate(values)]


def _resized(cells: Cells, factors: tuple[float, float]) -> Cells:
    def cell(key: str, value: Any) -> Any:
        if key == "scale":
            return value / math.sqrt(math.prod(factors))
        if isinstance(value, dict):
            return value | {"xy": value["xy"] and _moved(value["xy"], factors)}
        return _moved(value, factors) if isinstance(value, list) else value

    return {key: cell(key, value) for key, value in cells.items()}


def _resized_details(fields: dict[str, Any], factors: tuple[float, float]) -> dict[str, Any]:
    fields = fields | _resized({key: fields[key] for key in fields.keys() & {"scale"}}, factors)
    for key in fields.keys() & {"curves", "outlines"}:
        fields[key] = [[_moved(point, factors) for point in line] for line in fields[key]]
    if "uneven" in fields:
        fields["uneven"] = [_moved(point, factors) for point in fields["uneven"]]
    if "coco" in fields:
        fields["coco"] = {key: value for key, value in fields["coco"].items() if key not in _IN_PIXELS}
    return fields
