import copy
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from PIL import Image

import lmk
from lmk.cli.main import main
from lmk.training.examples import Validation
from lmk.training.folds import Folds
from lmk.workflows.config.composition import compose_config
from lmk.workflows.train import trainers, training
from lmk.workflows.train.model_labelling import LABELS_FILE, label_photos, load_teacher, with_model_labels
from tests.support.samples import QUICK_NEURAL, ROOT, collage, custom_set, write_folder

pytestmark = pytest.mark.usefixtures("no_pictures")

TINY = ["model.patches=[0.4]", "model.initial_shapes.at_least=0", "model.initial_shapes.per_image=2"]
TINY += ["model.ridges=[1]", "model.locates=false", "device=cpu"]


@pytest.fixture(scope="module")
def photos(faces, tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos") / "Fotos (1)"
    (folder / "more").mkdir(parents=True)
    for number, image in enumerate(faces.images[:12]):
        Image.fromarray(image).save(folder / f"{number}.png")
    Image.fromarray(collage(faces, [(0, 10, 20, 1), (1, 250, 100, 1)])[0]).save(folder / "more/pair.png")
    Image.new("RGB", (90, 90)).save(folder / "blank.png")
    (folder / "broken.jpg").write_bytes(b"\xff\xd8\xff")
    return folder


@pytest.fixture
def command(neural_model, photos, tmp_path):
    teacher = copy.copy(neural_model)
    teacher.terms = "For cartoons only."
    teacher.save(file := tmp_path / "teacher.safetensors")
    return [
        "train",
        "data=custom",
        f"data.unlabelled={photos}",
        f"data.teacher={file}",
        f"output={tmp_path}/run",
        *TINY,
    ]


class Stopped(Exception):
    pass


@pytest.fixture
def trained_on(monkeypatch):
    """Runs a command as far as training, and gives the data that it would train on."""

    def stop(job, settings, data, *_):
        raise Stopped(data)

    def run(command):
        with monkeypatch.context() as patch, pytest.raises(Stopped) as stopped:
            patch.setattr(training, "_train", stop)
            main(command)
        return stopped.value.args[0]

    return run


def test_photos_are_labelled_once_and_the_teachers_terms_carry_over(
    command, trained_on, neural_model, photos, tmp_path, capsys
):
    data, said = trained_on([*command, "data.terms=Ours"]), capsys.readouterr().err
    readable = sorted(photos.rglob("*.png"))
    found = dict(zip(readable, neural_model.predict(readable), strict=True))
    torch.testing.assert_close(data.points, torch.cat([each.points for each in found.values()]))
    assert data.scheme == neural_model.scheme

    info = json.loads((tmp_path / "run" / LABELS_FILE).read_bytes())["info"]
    counts, several = info["model_labelled"], sum(len(each.points) > 1 for each in found.values())
    assert info["description"].startswith("Model-labelled by") and counts["photos"] == 15
    assert counts["with_several"] == several > 0 and str(photos / "blank.png") in counts["with_none"]
    assert len(counts["unreadable"]) == 1 and f"1 unreadable: {photos / 'broken.jpg'}" in said

    (tmp_path / "teacher.safetensors").unlink()
    assert main([*command, "data.teacher=face68", "resume=true"]) == 1
    assert "began with data.teacher=" in capsys.readouterr().err
    assert main([*command, "data.terms=Ours", "resume=true"]) == 0
    student = lmk.load(tmp_path / "run")
    assert student.terms.startswith("Ours\nModel-labelled") and student.terms.endswith("For cartoons only.")
    assert student.origin["model_labelled"] == len(data)


def test_they_extend_labelled_data_but_never_its_validation_or_test_sets(
    command, trained_on, new_faces, photos, tmp_path
):
    own = write_folder(tmp_path / "own", new_faces)
    options = [f"data.train={own}", "data.test_share=0.25", f"data.unlabelled=[{photos},{own},{photos}/more]"]
    data = trained_on([*command, *options])
    examples = training._examples(data)
    assert examples.model_labelled.tolist() == [False] * 9 + [True] * (len(data) - 9)
    assert all(image.resolve().is_relative_to(photos) for image in data.images[9:]) and len(data) > 9

    mixed, alone = (Folds.draw(each, 3, torch.Generator()) for each in (examples, training._examples(data[:9])))
    assert mixed.validation.tolist() == alone.validation.tolist()


def test_mistakes_are_named(neural_model, photos, tmp_path):
    def training_on(**keys):
        source = custom_set(**keys)
        with_model_labels(source, [], SimpleNamespace(model={"name": "fast"}), tmp_path, print, None)

    neural_model.save(tmp_path)
    for mistake, message in [
        (lambda: training_on(unlabelled=photos), "data.unlabelled needs a model"),
        (lambda: training_on(teacher="face68"), "has nothing to label"),
        (lambda: load_teacher("mediapip"), "data.teacher is mediapipe or an lmk model"),
        (lambda: load_teacher(f"{ROOT}/tests/pipeline/stored_models/v1-sparse.safetensors"), "it has no locator"),
        (lambda: label_photos([photos / "blank.png"], load_teacher(str(tmp_path))), "labelled 0 of 1 photos"),
    ]:
        with pytest.raises(lmk.LmkError, match=message):
            mistake()


# It stands in for MediaPipe's two networks, so that the rest of the path runs without the extra.
WITHOUT_NETWORKS = """
import sys
import numpy as np
from lmk.cli.main import main
from lmk.teachers import face_mesh, face_mesh_points
from lmk.workflows.runs import run_folder

random = np.random.default_rng(0)
mesh = np.exp(2j * np.pi * np.arange(468) / 468) / 3
for contour in face_mesh_points.CONTOURS.values():
    x, y = random.uniform(-0.2, 0, (2, len(contour.left)))
    left = x * np.not_equal(contour.left, contour.right) + 1j * y
    mesh[list(contour.left)], mesh[list(contour.right)] = left, -left.conj()
mesh[[33, 263, 152]] = -0.2, 0.2, 1j / 3

def vertices(self, reduced, square, mirror=False):
    noisy = mesh + random.normal(0, 0.002, 468)
    return 64 + 64j + 100 * (-noisy.conj() if mirror else noisy), np.zeros(468), 1

teacher = face_mesh.FaceMeshTeacher
teacher.__init__, teacher._detect, teacher._vertices = lambda *_: None, lambda *_: [None], vertices
teacher._jaw_shares = face_mesh_points.JAW_SHARES
run_folder.write_results = lambda *_: None  # the charts take seconds, and the model is saved before them
assert face_mesh.__file__.startswith(sys.argv[1])
sys.exit(main(sys.argv[2:]))
"""


def test_the_mediapipe_path_needs_no_weights_or_data_of_ours(photos, tmp_path):
    """It runs in a copy of the source that has only code and configs."""

    def all_but_code(folder, names):
        code = (".py", ".yaml", ".so", ".dylib", ".dll")
        return [name for name in names if name == "bundled" or ("." in name and not name.endswith(code))]

    for package in ROOT / "lmk", ROOT / "conf", ROOT / "runtime/python/lmk_runtime":
        shutil.copytree(package, tmp_path / package.name, ignore=all_but_code)
    options = ["experiment=own-faces", f"data.unlabelled={photos}", "output=run", "device=cpu", *QUICK_NEURAL]
    options += ["model.samples=[128,128,128]", "model.optimizer.epochs=1", "model.folds=3"]
    options += ["model.locator.network.samples=512"]
    environment = {key: value for key, value in os.environ.items() if key not in ("LMK_DATA", "PYTHONPATH")}
    program = [sys.executable, "-c", WITHOUT_NETWORKS, tmp_path, "train", *options]
    subprocess.run(program, cwd=tmp_path, env=environment, check=True)
    student = lmk.load(tmp_path / "run")
    assert len(student.scheme) == 68 and student.locator is not None
    assert "Apache-2.0" in student.terms and "300-W" not in student.terms and "research" not in student.terms


def test_the_confidence_head_meets_no_model_labels_if_there_are_enough_others(new_faces, monkeypatch):
    by_model = torch.arange(len(new_faces)) % 3 == 0
    examples = replace(training._examples(new_faces), model_labelled=by_model)
    rows = Folds.draw(examples, 3, torch.Generator()).validation
    validated = Validation("r1", rows, examples.points[rows], None)
    assert trainers._without_model_labels(examples, validated)[0] is examples

    monkeypatch.setattr(trainers, "_ENOUGH_OWN_LABELS", 8)
    own, renumbered = trainers._without_model_labels(examples, validated)
    assert own.points.equal(examples.points[~by_model]) and own.points[renumbered.rows].equal(validated.points)
    assert Folds.draw(own, 3, torch.Generator()).validation.equal(renumbered.rows)


@pytest.mark.parametrize("name", ["face68", "face68-fast"])
def test_the_released_recipes_need_no_unlabelled_photos(name):
    for data in "300w", "custom":
        assert compose_config("train", [f"experiment={name}", f"data={data}"]).data.unlabelled is None
    assert compose_config("train", [f"experiment={name}-lfw", "data.root=sets"]).data.unlabelled == "sets/lfw"
