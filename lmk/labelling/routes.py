"""The page's files, and the requests that it makes. An image is asked for by its number, never by a path."""

import mimetypes
import threading
from typing import Any

from flask import Flask, Response, request
from werkzeug.exceptions import HTTPException

from lmk.errors import LmkError, first_of, require
from lmk.labelling.frames import FrameTaker
from lmk.labelling.guard import with_security_headers
from lmk.labelling.landmarks import set_landmarks
from lmk.labelling.pictures import DisplayWindow, ShownImageCache, version_of
from lmk.labelling.project import LabelProject
from lmk.labelling.supervisor import WorkerSupervisor

_IMAGE = "/api/images/<int(max=1000000000):image>"
_KEEP = {"Cache-Control": "private, max-age=600"}  # a picture's address holds its file's version

Reply = dict[str, Any]


def make_application(project: LabelProject, supervisor: WorkerSupervisor) -> Flask:
    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say text/plain, which browsers refuse
    app = Flask(__name__, static_folder="page", static_url_path="/page")
    app.json.sort_keys = False  # type: ignore[attr-defined]
    app.after_request(with_security_headers)
    app.register_error_handler(LmkError, lambda error: ({"error": str(error)}, 400))
    app.register_error_handler(HTTPException, lambda error: ({"error": error.description}, error.code))
    app.add_url_rule("/", "page", lambda: app.send_static_file("index.html"))
    _add_project_routes(app, project, supervisor)
    _add_image_routes(app, project)
    _add_file_routes(app, project)
    return app


def _add_project_routes(app: Flask, project: LabelProject, supervisor: WorkerSupervisor) -> None:
    frames = FrameTaker(project)

    @app.post("/api/folder")
    def look_at_folder() -> Reply:
        contents, source = project.rescan(), project.store.get("source", {})
        notes = [f"from the opened file: {note}" for note in source.get("notes", [])]
        unlisted = f"not listed, as a link to a folder or out of this one, or unreadable: {first_of(contents.unlisted)}"
        return {
            "name": project.folder.name,
            "exportFolder": str(project.export_folder),
            "videos": contents.videos,
            "labelFiles": contents.label_files,
            "focus": project.store.get("focus"),
            "notes": notes + [unlisted] * bool(contents.unlisted),
        }

    @app.get("/api/changes")
    def changes() -> Reply:
        since = min(max(request.args.get("since", -1, type=int), -1), 2**62)
        return project.changes(since) | {"learning": supervisor.status(), "frames": frames.status}

    @app.post("/api/landmarks")
    def landmarks() -> Reply:
        set_landmarks(project.store, _field("before"), _field("after"))
        return {}

    @app.post("/api/scale")
    def scale() -> Reply:
        project.set_common_scale(_field("scale"))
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
    pyramids = ShownImageCache()

    @app.post(f"{_IMAGE}/open")
    def open_image(image: int) -> Reply:
        """With ``ahead``, the page only prepares for it. An image that cannot be read has a ``fault``."""
        reply: Reply = {"frames": 1, "picture": None, "fault": None}
        size = None
        try:
            pyramid = pyramids.get(path := project.path_of(image))
            reply["frames"], size = pyramid.frames, pyramid.size
            reply["picture"] = pyramid.describe() | {"version": version_of(path)}
        except LmkError as error:
            reply["fault"] = str(error)
        if not _field("ahead"):
            reply["warning"] = project.note_opened(image, size, reply["fault"])
        return reply | project.labels_of(image)

    @app.get(_IMAGE)
    def labels(image: int) -> Reply:
        return project.labels_of(image)

    @app.post(_IMAGE)
    def edit(image: int) -> Reply:
        return project.edit(image, _field("changes"))

    @app.get(f"{_IMAGE}/overview")
    def overview(image: int) -> Response:
        return Response(pyramids.get(project.path_of(image)).overview(_window()), 200, _KEEP, "image/jpeg")

    @app.get(f"{_IMAGE}/tiles/<int:level>/<int:column>/<int:row>")
    def tile(image: int, level: int, column: int, row: int) -> Response:
        content = pyramids.get(project.path_of(image)).tile(level, column, row, _window())
        return Response(content, mimetype="image/png")


def _add_file_routes(app: Flask, project: LabelProject) -> None:
    """Their imports wait, so that the page need not wait for torch."""
    one_at_a_time = threading.Lock()

    @app.post("/api/import")
    def open_labels() -> Reply:
        from lmk.labelling.importing import import_labels

        name = _field("name")
        require(name in project.rescan().label_files, f"{name}: no such annotation file in the folder")
        with one_at_a_time:
            return {
                "notes": import_labels(project, project.folder / name, bool(_field("yUp")), bool(_field("predicted")))
            }

    @app.post("/api/export")
    def export() -> Reply:
        from lmk.labelling.exporting import export_labels

        with one_at_a_time:
            return export_labels(project, _field("format"), _field("name"), bool(_field("withModel")))


def _field(name: str) -> Any:
    body = request.get_json()
    require(isinstance(body, dict), "a request's body is a JSON object")
    return body.get(name)


def _window() -> DisplayWindow:
    return DisplayWindow(request.args.get("low", 0.0, type=float), request.args.get("high", 1.0, type=float))
