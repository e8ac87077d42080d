"""``lmk compare`` and ``lmk export``. Their imports wait, so that ``--help`` need not wait for torch."""

from collections.abc import Sequence

from lmk.cli.parser import Parser, expanded
from lmk.errors import require
from lmk.io.files import as_path, drafted
from lmk.registry import import_packages


def compare(arguments: Sequence[str]) -> int:
    parser = Parser("compare", "Set runs side by side. Those that differ only in their seed make one row.")
    parser.add_argument("runs", nargs="+", metavar="RUN", help="the folder of a run or of a sweep")
    parser.add_argument("--split", action="append", default=[], help="compare this one; by default all that they share")
    parser.add_argument("--output", default="compare.png", metavar="FILE", help="the curves: .png, .pdf or .svg")
    options = parser.parse_intermixed_args(arguments)
    picture = as_path(options.output)
    require(picture.suffix.lower() in (".png", ".pdf", ".svg"), f"{picture}: give a .png, .pdf or .svg file")

    from lmk.report import comparison
    from lmk.workflows.evaluate.comparison import gather

    splits = gather(expanded(options.runs), options.split)
    with drafted(picture) as file:
        comparison.curves(splits).savefig(file, format=picture.suffix[1:].lower())
    print(f"{comparison.table(splits)}\nThe curves are in {picture}")
    return 0


def export(arguments: Sequence[str]) -> int:
    parser = Parser("export", "Write a cascade as ONNX, from images, boxes and image_index to points.")
    parser.add_argument("model", metavar="MODEL", help="a bundled name, a model file or a run")
    parser.add_argument("target", metavar="OUT.onnx")
    parser.add_imports()
    options = parser.parse_args(arguments)
    import_packages(options.imports)

    from lmk.pipeline.landmarker import load
    from lmk.workflows.export import export_onnx

    export_onnx(load(options.model, "cpu"), as_path(options.target))
    print(f"written to {options.target}")
    return 0
