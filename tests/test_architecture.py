import ast
import subprocess
import sys
from collections import Counter
from graphlib import TopologicalSorter

import lmk
from tests.support.samples import ROOT

ROWS = [
    ["cli"],
    ["labelling"],
    ["workflows"],
    ["report"],
    ["pipeline"],
    ["heatmap", "locate", "pruning", "regression"],
    ["boosting", "parts", "training"],
    ["augment"],
    ["features"],
    ["datasets", "teachers"],
    ["annotations"],
    ["io"],
    ["metrics", "morphometry", "shapes"],
    ["scheme", "geometry"],
    ["core"],
    ["backend", "progress", "ranges", "registry"],
    ["machine"],
    ["errors", "renamed_keys"],
]
DEPTH = {room: depth for depth, row in enumerate(ROWS) for room in row}


def imports_by_room():
    for file in (ROOT / "lmk").rglob("*.py"):
        room = file.relative_to(ROOT / "lmk").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{file} has a relative import"
                yield from ((file, room, f"{node.module}.{alias.name}".split(".")) for alias in node.names)
            elif isinstance(node, ast.Import):
                yield from ((file, room, alias.name.split(".")) for alias in node.names)


def test_rooms_import_only_downward():
    edges = [(file, room, name[1]) for file, room, name in imports_by_room() if name[0] == "lmk" and len(name) > 1]
    assert len(edges) > 100
    for file, room, other in edges:
        assert room in ("__init__", other) or DEPTH[other] > DEPTH[room], f"{file} imports {other}"


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions count too."""
    order = TopologicalSorter()
    for file, _, name in imports_by_room():
        order.add(file, *(ROOT.joinpath(*each).with_suffix(".py") for each in (name, name[:-1]) if each))
    order.prepare()


def test_nothing_below_workflows_knows_hydra():
    assert {room for _, room, name in imports_by_room() if name[0] in ("hydra", "omegaconf")} == {"cli", "workflows"}


def test_no_two_classes_share_a_name():
    files = (ROOT / "lmk").rglob("*.py")
    nodes = (node for file in files for node in ast.parse(file.read_text(encoding="utf-8")).body)
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert len(names) > 100 and [name for name, count in names.items() if count > 1] == []


def test_every_public_name_resolves():
    assert [getattr(getattr(lmk, name), "__name__", "BLENDSHAPES") for name in lmk.__all__] == lmk.__all__


def test_heavy_libraries_wait_until_they_are_needed():
    program = """
import sys, lmk.cli.main
lmk.cli.main.main(["--help"])
assert "torch" not in sys.modules
lmk.load, lmk.read_annotations
import pathlib, numpy, torch
image, box = numpy.random.default_rng(0).integers(0, 256, (90, 90, 3), numpy.uint8), torch.tensor([[9.0, 9, 70, 70]])
for source in "face68-fast", *pathlib.Path("tests/pipeline/stored_models").glob("*.safetensors"):
    model = lmk.load(source, "cpu")
    model.trace(image, box), model(torch.from_numpy(image).permute(2, 0, 1)[None], box)
    tracker = lmk.Tracker(model)
    tracker.update(image, box), tracker.update(image), model.locator and model.predict(image)
lmk.align(image, lmk.load("face68-fast").predict(image, box)[0].points)
assert not {"hydra", "kornia", "matplotlib", "tensorboard", "torchvision"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True)
