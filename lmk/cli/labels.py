"""``lmk convert`` and ``lmk check``. Their imports wait, so that ``--help`` need not wait for NumPy."""

import gc
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from lmk.cli.parser import Parser
from lmk.errors import counted
from lmk.io.files import as_path


def convert(arguments: Sequence[str]) -> int:
    parser = _reading_parser("convert", "Write annotations in another format, and say what that drops.")
    parser.add_argument(
        "target", metavar="OUT", help=".json for COCO, .csv, .tps, .xml for dlib, .yaml for YOLO, or a folder for .pts"
    )
    parser.add_argument("--skip-uneven", action="store_true", help="leave out records with another count of points")
    options = parser.parse_args(arguments)

    from lmk.annotations.formats import sliders
    from lmk.annotations.reading import read_leniently
    from lmk.workflows.check import converting

    gc.set_threshold(20_000)  # every record lives to the end, so frequent collections would only walk them again
    source, target = as_path(options.source), as_path(options.target)
    read = partial(read_leniently, source, options.y_up, options.curves, options.scheme, options.images)
    labels, losses = converting.convert(read, source, target, options.skip_uneven)
    written = f"{counted(len(labels), 'instance')} of {counted(len(labels.scheme), 'point')}"
    print(f"{written}, written to {options.target}", *losses, sep="\n")
    if labels.scheme.curves and target.suffix.lower() in sliders.BESIDE:
        print(f"geomorph's sliders are in {sliders.path_beside(target)}")
    return 0


def check(arguments: Sequence[str]) -> int:
    parser = _reading_parser("check", "Tell what is in a set of annotations, and what seems wrong with it.")
    parser.add_argument("--output", metavar="FILE", help="the contact sheet; by default NAME-check.png")
    options = parser.parse_args(arguments)

    from lmk.annotations.reading import read_leniently
    from lmk.workflows.check import checking

    sheet = as_path(options.output) if options.output else Path(f"{as_path(options.source).resolve().stem}-check.png")
    for line in checking.check(
        read_leniently(options.source, options.y_up, options.curves, options.scheme, options.images), sheet
    ):
        print(line)
    return 0


def _reading_parser(command: str, description: str) -> Parser:
    parser = Parser(command, description)
    parser.add_argument("source", metavar="ANNOTATIONS", help="a file or a folder, in any format")
    parser.add_argument("--y-up", action="store_true", help="a table's y counts from the bottom")
    parser.add_argument("--curves", action="store_true", help="take the file's curves as semilandmarks")
    parser.add_argument("--scheme", metavar="FILE", help="the points' names and mirror pairs")
    parser.add_argument("--images", metavar="DIR", help="the folder of the images, if they are not near the labels")
    return parser
