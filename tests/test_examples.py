"""The manual's and the notebooks' code runs as it stands."""

import json
import re
import shutil
from dataclasses import fields
from pathlib import Path

import av
import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib import cbook
from PIL import Image

import lmk
from lmk.cli.main import main
from lmk.datasets.sets import Custom
from lmk.workflows.config.composition import method_keys
from tests.support.manual import examples_of, run
from tests.support.samples import QUICK, QUICK_FINETUNE, ROOT, write_folder

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
NOTEBOOKS = {
    "first-steps": lambda names: names["found"].points.shape == (1, 68, 2) and len(names["stages"]) == 6,
    "your-own-landmarks": lambda names: names["result"].mean_error < 0.15 and names["uncertainty"].argmax() == 7,
    "watching-the-shape-space-shrink": lambda names: names["counts"][0] > names["counts"][1] >= names["counts"][2],
    "sparsity-and-context": lambda names: all(each.mean_error < 0.04 for each in names["results"].values()),
}


@pytest.fixture
def files(faces, tmp_path, monkeypatch):
    """Those that the examples name."""
    monkeypatch.chdir(tmp_path)
    write_folder(Path("photos/train"), faces)
    portrait = np.asarray(Image.open(shutil.copy(cbook.get_sample_data("grace_hopper.jpg", False), "portrait.jpg")))
    Image.fromarray(np.hstack([portrait, portrait[:, ::-1]])).save("family.jpg")
    with av.open("clip.mp4", "w") as clip:
        stream = clip.add_stream("mpeg4", 25, width=512, height=600, bit_rate=10**7)
        for frame in *[av.VideoFrame.from_ndarray(np.roll(portrait, step, 1)) for step in range(3)], None:
            clip.mux(stream.encode(frame))


@pytest.mark.parametrize("file", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda file: file.stem)
def test_the_notebooks(file):
    plt.switch_backend("agg")
    names = run(
        *("".join(cell["source"]) for cell in json.loads(file.read_bytes())["cells"] if cell["cell_type"] == "code")
    )
    plt.close("all")
    assert NOTEBOOKS[file.stem](names)


def test_the_first_tutorial(files):
    names = run(*examples_of(ROOT / "docs/tutorials/first-prediction.md"))
    points = names["found"].points[0]
    assert names["found"].boxes.tolist() == [[165, 110, 360, 320]]
    assert points[39, 0] < points[30, 0] < points[42, 0] and points[39, 1] < points[30, 1] < points[51, 1]


def test_the_tutorial_on_training(files, faces):
    names = run(*examples_of(ROOT / "docs/tutorials/train-on-your-own-landmarks.md"))
    assert (names["found"].points[0] - faces.points[0]).norm(dim=1).mean() < 1


def test_leaving_specimens_out_and_holding_some_back(files):
    data = lmk.read_annotations("photos/train")[:14]
    data.images[:2] = [shutil.copy(data.images[row], name) for row, name in enumerate(["63049.jpg", "63012.jpg"])]
    lmk.write_annotations(data, "wings.tps")
    (example,) = examples_of(ROOT / "docs/how-to/check-and-clean-labels.md")
    names = run(example.replace("lmk.train(train)", f"lmk.train(train, overrides={QUICK})"))
    assert len(names["train"]) + len(names["test"]) == 12 and names["result"].count == len(names["test"])


def test_converting_and_scoring_with_pycocotools(files):
    data = lmk.read_annotations("photos/train")[:20]
    lmk.write_annotations(data, "wings.tps")
    lmk.write_annotations(data, "annotations/keypoints_val.json")
    lmk.train(lmk.Annotations(data.images, data.points), overrides=QUICK, device="cpu").save("own.safetensors")
    options = "--model", "own.safetensors", "--output", "predicted.json"
    assert main(["predict", "annotations/keypoints_val.json", *options]) == 0
    names = run(*examples_of(ROOT / "docs/how-to/convert-labels.md"))
    assert len(lmk.read_annotations("wings.json")) == 20 and names["scoring"].stats[1] > 0.9


def test_finetuning(files, neural_model):
    neural_model.save("start.safetensors")
    (example,) = examples_of(ROOT / "docs/how-to/fine-tune-a-model.md")
    run(example.replace('"face68"', f'"start.safetensors", overrides={QUICK_FINETUNE}'))
    assert lmk.load("mine.safetensors").origin["init"]["name"] == "start.safetensors"


def test_reading_expressions(files):
    names = run(*examples_of(ROOT / "docs/how-to/read-expressions.md"))
    assert len(names["expression"]) == 52
    assert Path("face.obj").read_text("utf-8").count("\nf ") == len(names["triangles"])


def test_tracking_aligning_and_measuring(files):
    names = run(*examples_of(ROOT / "docs/how-to/track-and-align.md"))
    assert names["chips"].shape == (1, 3, 150, 150)
    assert names["five"].shape == (1, 5, 2) and names["blinking"].tolist() == [False] and abs(names["yaw"]) < 10


@pytest.mark.parametrize(("page", "count"), [("README.md", 2), ("docs/how-to/move-from-dlib.md", 1)])
def test_the_short_examples(files, page, count):
    assert run(*examples_of(ROOT / page))["found"].points.shape == (count, 68, 2)


def test_no_page_has_an_example_that_is_not_run():
    tests = "".join(file.read_text("utf-8") for file in (ROOT / "tests").rglob("test_*.py"))
    assert [page.name for page in PAGES if examples_of(page) and page.name not in tests] == []


def test_the_reference_names_every_config_key_and_public_name():
    page, api = ((ROOT / f"docs/reference/{name}.md").read_text("utf-8") for name in ("configuration", "api"))
    keys = [*method_keys(), *(f"data.{field.name}" for field in fields(Custom))]
    assert [key for key in keys if not re.search(rf"[.`]{key.rpartition('.')[2]}`", page) and key[-4:] != "name"] == [
        "pruning.stages"  # which each choice of pruning= sets
    ]
    wrappers = {name for name in re.findall(r"`lmk\.(\w+)`", api) if f"::: lmk_runtime.{name}\n" in api}
    assert [name for name in lmk.__all__ if f"::: lmk.{name}\n" not in api and name not in wrappers] == []


def test_the_map_of_the_code_is_true():
    places = re.findall(r"`(\w+)` in `(lmk/[\w/.]+)`", (ROOT / "docs/method/architecture.md").read_text("utf-8"))
    assert len(places) > 10
    for name, file in places:
        assert re.search(rf"^ *(def |class )?{name}\b", (ROOT / file).read_text("utf-8"), re.M), name


def test_the_readmes_links_lead_somewhere():
    """MkDocs checks those of the manual."""
    links = re.findall(r"]\(([^#:)]+)[^:)]*\)", (ROOT / "README.md").read_text("utf-8"))
    assert links and [link for link in links if not (ROOT / link).exists()] == []


def test_finding_a_face_in_3d(files):
    names = run(*examples_of(ROOT / "docs/how-to/find-a-face-in-3d.md"))
    assert (names["gaze"] - 0.5).abs().max() < 0.15 and len(names["in_sight"]) > 400 and abs(names["yaw"]) < 10
    assert names["shares"].shape == (1, 478, 3) and names["shares"].abs().max() < 1
