"""``lmk label``. Its imports wait, so that ``--help`` need not wait for the server."""

import argparse
import os
import threading
import webbrowser
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from lmk.cli.parser import Parser
from lmk.errors import LmkError, counted, require, warn
from lmk.io.files import as_path

_YES_OR_NO = argparse.BooleanOptionalAction  # so that --no-y-up takes --y-up back


def run(arguments: Sequence[str]) -> int:
    options = _parse(arguments)
    from lmk.annotations.store.listing import list_folder
    from lmk.io.video import is_video
    from lmk.labelling.importing import import_labels
    from lmk.labelling.project import LabelProject, work_folder
    from lmk.labelling.schedule import TrainingChoice, is_due
    from lmk.labelling.server import LabelServer, sole_use
    from lmk.labelling.source import label_files, options_to_open
    from lmk.labelling.watcher import FolderWatcher
    from lmk_runtime.images import is_image_file

    folder, source = as_path(options.folder), options.labels and as_path(options.labels)
    require(os.path.exists(folder), f"{folder}: no such folder; check the path")
    if not folder.is_dir():
        require(source is None, f"{folder}: with --labels, give the folder of the images")
        # An image or a video stands for its folder.
        folder, source = folder.parent, None if is_video(folder) or is_image_file(folder) else folder
    require(source is None or os.path.exists(source), f"{source}: no such file or folder; check the path")
    described = (options.y_up, options.predicted, options.curves) != (None,) * 3
    require(source or not described, "--curves, --y-up and --predicted describe --labels; give that too")

    contents = list_folder(folder.resolve(), set())
    links = "; links to folders, or out of it, are not followed" * bool(contents.unlisted)
    require(contents.images or contents.videos, f"{folder}: no images or videos here{links}; give a folder with some")

    def open_labels(file: Path) -> None:
        if reading := options_to_open(project, file, options.y_up, options.predicted, options.curves):
            for note in import_labels(project, file, **reading):
                warn(note)

    work = work_folder(folder, options.output and as_path(options.output))
    with sole_use(work):
        project = LabelProject.open(folder, work)
        if source:
            open_labels(source)
        contents, opened = FolderWatcher(project).look(), project.store.get("source")
        if label_files(contents) and not project.store.get("landmarks") and opened is None:
            with suppress(LmkError):  # none, several or a faulty one: the page offers each, and says what is wrong
                open_labels(project.folder)
        server = LabelServer(project, options.port)
        print(f"Label at {server.address}")
        found = [
            counted(len(contents.images), "image"),
            *[counted(len(contents.videos), "video")] * bool(contents.videos),
        ]
        print(f"{' and '.join(found)}. Every edit is saved in {work}. Press Ctrl-C to stop.", flush=True)
        if not options.no_browser:  # some browsers return only when they are closed
            threading.Thread(target=webbrowser.open, args=[server.address], daemon=True).start()
        server.run()
        with project.store.transaction() as tables:
            if TrainingChoice.of(tables).model and is_due(tables):
                print("The model had not learnt your latest labels yet. Run this again to let it finish.")
    return 0


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = Parser("label", "Label images in the browser, with a model that learns from you and places the rest.")
    parser.add_argument("folder", metavar="FOLDER", help="of images or videos, or an annotation file beside its images")
    parser.add_argument("--port", type=int, metavar="N", help="by default the last one, or any that is free")
    parser.add_argument("--no-browser", action="store_true", help="only print the address")
    parser.add_argument("--output", metavar="DIR", help="where to keep the work; by default FOLDER/lmk-labels")
    parser.add_argument("--labels", metavar="ANNOTATIONS", help="start from these, in any format; they are only read")
    parser.add_argument("--y-up", action=_YES_OR_NO, help="their y counts from the bottom")
    parser.add_argument("--predicted", action=_YES_OR_NO, help="a model placed them, so each must be accepted")
    parser.add_argument("--curves", action=_YES_OR_NO, help="take their curves too, as semilandmarks")
    options = parser.parse_args(arguments)
    require(0 <= (options.port or 0) < 2**16, f"--port {options.port}: give a number from 0 to 65535")
    return options
