"""The page's files, and the requests that it makes. An image is asked for by its number, never by a path."""

import mimetypes
from functools import lru_cache
from typing import Any

from flask import Flask, Response, request
from werkzeug.exceptions import HTTPException

from lmk.errors import LmkError, first_of, require
from lmk.labelling.exporting import export_labels
from lmk.labelling.frames import FrameTaker
from lmk.labelling.guard import with_security_headers
from lmk.labelling.importing import import_labels, take_back
from lmk.labelling.landmarks import set_landmarks
from lmk.labelling.pictures import KEPT, DisplayWindow, ShownImage
from lmk.labelling.project import LabelProject, PictureGone
from lmk.labelling.questions import GivenAnswer, answer_question
from lmk.labelling.source import label_files, source_summary
from lmk.labelling.supervisor import WorkerSupervisor
from lmk.labelling.watcher import FolderWatcher

_IMAGE = "/api/images/<int(max=1000000000):image>"
_KEEP = {"Cache-Control": "private, max-age=600"}  # a picture's address holds its fingerprint

Reply = dict[str, Any]


def make_application(project: LabelProject, supervisor: WorkerSupervisor) -> Flask:
    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say text/plain, which browsers refuse
    app = Flask(__name__, static_folder="page", static_url_path="/page")
    app.json.sort_keys = False  # type: ignore[attr-defined]
    app.after_request(with_security_headers)
    app.register_error_handler(LmkError, lambda error: ({"error": str(error)}, 400))
    app.register_error_handler(HTTPException, lambda error: ({"error": error.description}, error.code))
    app.add_url_rule("/", "page", lambda: app.send_static_file("index.html"))
    watcher = FolderWatcher(project)
    _add_project_routes(app, project, supervisor, watcher)
    _add_image_routes(app, project)
    _add_file_routes(app, project, watcher)
    return app


def _add_project_routes(
    app: Flask, project: LabelProject, supervisor: WorkerSupervisor, watcher: FolderWatcher
) -> None:
    frames = FrameTaker(project)

    @app.post("/api/folder")
    def look_at_folder() -> Reply:
        contents = watcher.look()
        unlisted = f"not listed, as a link to a folder or out of this one, or unreadable: {first_of(contents.unlisted)}"
        return {
            "name": project.folder.name,
            "exportFolder": str(project.export_folder),
            "videos": contents.videos,
            "labelFiles": label_files(contents),
            "focus": project.store.get("focus"),
            "notes": [unlisted] * bool(contents.unlisted),
        }

    @app.get("/api/changes")
    def changes() -> Reply:
        watcher.look_if_due()
        since = min(max(request.args.get("since", -1, type=int), -1), 2**62)
        work = {"learning": supervisor.status(), "frames": frames.status}
        return project.changes(since) | source_summary(project) | work

    @app.post("/api/landmarks")
    def landmarks() -> Reply:
        set_landmarks(project.store, _field("before"), _field("after"), _field("curves") or ())
        return {}

    @app.post("/api/scale")
    def scale() -> Reply:
        project.set_common_scale(_field("before"), _field("scale"))
        return {}

    @app.post("/api/training")
    def training() -> Reply:
        supervisor.choose(_field("model"), _field("anyRotation"))
        return {}

    @app.post("/api/frames")
    def take_frames() -> Reply:
        frames.start(_field("name"), _field("count"))
        return {}


def _add_image_routes(app: Flask, project: LabelProject) -> None:
    pyramids, answers = lru_cache(KEPT)(lambda path, _fingerprint: ShownImage(path)), dict[int, GivenAnswer]()

    @app.post(f"{_IMAGE}/open")
    def open_image(image: int) -> Reply:
        """With ``ahead``, the page only prepares for it. An image that cannot be read has a ``fault``."""
        reply: Reply = {"frames": 1, "picture": None, "fault": None, "gone": False}
        size = None
        try:
            path, fingerprint = project.picture_of(image)
            pyramid = pyramids(path, fingerprint)
            reply["frames"], size = pyramid.frames, pyramid.size
            reply["picture"] = pyramid.describe() | {"version": fingerprint.encode().hex()}
        except PictureGone as error:
            reply |= {"fault": str(error), "gone": True, "successor": error.successor}
        except LmkError as error:
            reply["fault"] = str(error)
        if not (_field("ahead") or reply["gone"]):
            project.note_opened(image, size, reply["fault"])
        return reply | project.labels_of(image)

    @app.get(_IMAGE)
    def labels(image: int) -> Reply:
        return project.labels_of(image)

    @app.post(_IMAGE)
    def edit(image: int) -> Reply:
        return project.edit(image, _field("changes"), _field("shown"))

    @app.post(f"{_IMAGE}/answer")
    def answer(image: int) -> Reply:
        answers[image] = answer_question(project.store, image, bool(_field("take")), bool(_field("all")))
        return {}

    @app.post(f"{_IMAGE}/answer/undo")
    def undo_answer(image: int) -> Reply:
        require(image in answers, "lmk label has been restarted since that answer, so it cannot be undone")
        answers[image].undo(project.store)
        return {}

    @app.get(f"{_IMAGE}/overview")
    def overview(image: int) -> Response:
        return Response(pyramids(*project.picture_of(image)).overview(_window()), 200, _KEEP, "image/jpeg")

    @app.get(f"{_IMAGE}/tiles/<int:level>/<int:column>/<int:row>")
    def tile(image: int, level: int, column: int, row: int) -> Response:
        content = pyramids(*project.picture_of(image)).tile(level, column, row, _window())
        return Response(content, mimetype="image/png")


def _add_file_routes(app: Flask, project: LabelProject, watcher: FolderWatcher) -> None:
    @app.post("/api/import")
    def open_labels() -> Reply:
        name, opened = _field("name"), source_summary(project)["source"]
        known = [*label_files(project.rescan()), *([opened["name"]] if opened else [])]
        require(name in known, f"{name}: no such annotation file in the folder")
        with watcher.files:
            options = (bool(_field(option)) for option in ("yUp", "predicted", "curves"))
            notes = import_labels(project, project.folder / name, *options)
        return {"notes": notes}

    @app.post("/api/import/undo")
    def close_labels() -> Reply:
        with watcher.files:
            return {"notes": take_back(project)}

    @app.post("/api/export")
    def export() -> Reply:
        with watcher.files:
            watcher.look()
            return export_labels(project, _field("format"), _field("name"), bool(_field("withModel")))


def _field(name: str) -> Any:
    body = request.get_json()
    require(isinstance(body, dict), "a request's body is a JSON object")
    return body.get(name)


def _window() -> DisplayWindow:
    return DisplayWindow(request.args.get("low", 0.0, type=float), request.args.get("high", 1.0, type=float))
