"""What an opened file said of an instance besides its points, as JSON, so that an export can say it again."""

from typing import Any

from lmk.annotations.formats.records import CocoEntries, Details

_STORED_ELSEWHERE = "size", "has_box", "model_placed", "video_frame"


def details_as_json(details: Details, landmarks: list[int]) -> dict[str, Any]:
    """Without the COCO document, which all instances share. ``landmarks`` are the ids of the file's, in its order."""
    fields = vars(details) | {"occluded": [landmarks[each] for each in details.occluded]}
    fields["coco"] = details.coco and details.coco.annotation
    return {key: value for key, value in fields.items() if value and key not in _STORED_ELSEWHERE}


def details_from_json(fields: dict[str, Any], landmarks: list[int], coco: CocoEntries | None) -> Details:
    texts = {key: fields.get(key) for key in ("specimen", "comment", "tps_image", "category", "individual")}
    lines = {key: tuple(tuple(map(tuple, line)) for line in fields.get(key, ())) for key in ("curves", "outlines")}
    occluded = tuple(landmarks.index(each) for each in fields.get("occluded", ()) if each in landmarks)
    given: dict[str, Any] = texts | lines
    return Details(**given, occluded=occluded, categories=tuple(fields.get("categories", ())), coco=coco)


class CocoNumbering:
    """Gives new images and instances ids that the opened COCO file does not use, so that its own can stay.

    Args:
        stored: the file's ``document`` without its images and annotations, its ``images`` by our ids, the ``category``
            of its first instance, and its ``largest_id``.
    """

    def __init__(self, stored: dict[str, Any]) -> None:
        self._stored, self._last = stored, stored["largest_id"]

    def entries(self, image: int, annotation: dict[str, Any] | None) -> CocoEntries:
        entry = self._stored["images"].get(str(image)) or {"id": self._stored["largest_id"] + image}
        self._last += 1
        new = {"id": self._last, "category_id": self._stored["category"]}
        return CocoEntries(self._stored["document"], entry, new | (annotation or {}))
