import csv
import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

import lmk
from lmk.cli.main import main
from lmk.report.agreement import between_people, measurement_errors
from lmk.workflows.evaluate.scoring import normaliser_for
from tests.support.specimens import specimens

NAMES = ["tip", "top", "tail", "belly", "spot"]
SCHEME = lmk.Scheme(NAMES, measurements={"width_x": {"distance": [0, 2]}, "area": {"area": [0, 1, 2]}})


def test_the_tables_of_known_differences():
    points = torch.tensor([[0.0, 0], [0, 6], [8, 0], [5, 5], [2, 2]]).repeat(3, 1, 1)
    data = lmk.Annotations(["a", "b", "c"], points, scheme=SCHEME, pixel_size=0.5)
    found, second = points.clone(), points.clone()
    found[:, 2, 0] += torch.tensor([2, -4, 8])
    second[:, 2, 0] += 2
    second[2] = torch.nan
    rows = measurement_errors(found, data)
    assert rows["width_x"] == {"unit": "mm", "count": 3, "mean": 4, "mean_error": pytest.approx(7 / 3, 1e-5), "bias": 1}
    assert (rows["area"]["unit"], rows["area"]["mean"], rows["area"]["bias"]) == ("mm^2", 6, 1.5)
    rows = between_people(found, data, second, normaliser_for(data, SCHEME, None, None))
    expected = {"unit": "mm", "count": 2, "between_people": 1, "model_to_first": 1.5, "model_to_second": 1.5}
    assert rows["tail"] == expected == rows["width_x"] and rows["all points"]["between_people"] == 0.2


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A model, and new images with their labels."""
    folder, data, new = tmp_path_factory.mktemp("measured"), specimens(12, 0), specimens(6, 1)
    data = lmk.Annotations(data.images, data.points, scheme=SCHEME, pixel_size=0.5)
    quick = ["model.initial_shapes.at_least=300", "model.dimensions=12", "model.any_pose=false"]
    lmk.train(data, device="cpu", overrides=quick).save(folder / "model.safetensors")
    (folder / "new").mkdir()
    for number, image in enumerate(new.images):
        Image.fromarray(image).save(folder / f"new/{number}.png")
    labels = lmk.Annotations(sorted(folder.glob("new/*.png")), new.points, scheme=replace(SCHEME, measurements={}))
    lmk.write_annotations(labels, folder / "first.csv")
    labels.points += torch.tensor([3, 4])
    lmk.write_annotations(labels[:4], folder / "second.json")
    return folder


def test_eval_reports_the_models_measurements_beside_a_second_persons(folder, capsys):
    options = [f"checkpoint={folder}", "data=custom", f"data.test={folder}/first.csv", "data.pixel_size=0.5"]
    assert main(["eval", *options, f"second_labels={folder}/second.json", f"output={folder}/scores"]) == 0
    errors, said = json.loads((folder / "scores/errors.json").read_bytes())["test"], capsys.readouterr().out
    assert errors["measurements"]["width_x"]["mean"] == pytest.approx(31, abs=2)
    people = errors["second_labels"]["all points"]
    assert (people["count"], people["between_people"]) == (4, pytest.approx(2.5)) and people["model_to_first"] < 0.5
    assert "between people" in said and "mm^2" in said


def predicted(folder, *arguments):
    assert (
        main(["predict", "--model", str(folder), "--measure", *map(str, arguments), "--output", f"{folder}/out.csv"])
        == 0
    )
    return list(csv.DictReader((folder / "out.csv").read_text().splitlines()))


def test_the_trainings_scale_holds_only_for_images_that_are_taken_alike(folder, capsys):
    picture = Image.open(folder / "new/0.png")
    picture.resize((224, 224)).save(folder / "twice.png")
    same, twice = predicted(folder, folder / "new/0.png", folder / "twice.png")
    truth = lmk.read_annotations(folder / "first.csv").points[0]
    width, said = float((truth[0] - truth[2]).norm()), capsys.readouterr().err
    assert (same["unit"], float(same["width_x"])) == ("mm", pytest.approx(width / 2, 0.02))
    assert (twice["unit"], float(twice["width_x"])) == ("px", pytest.approx(width * 2, 0.02))
    assert "1 at the training's 0.5 mm a pixel" in said and "1 in pixels" in said
    assert lmk.read_annotations(folder / "out.csv").scheme.names == tuple(NAMES)
    model = lmk.load(folder, "cpu")
    for name, value in lmk.measure(model, model.predict(picture)[0], 0.5).items():
        assert float(same[name]) == pytest.approx(value.item(), 1e-3)


def test_an_images_own_scale_comes_first(folder):
    (folder / "listed.tps").write_text("LM=0\nIMAGE=new/0.png\nSCALE=2\nLM=0\nIMAGE=new/1.png\n")
    (usual,), (given,) = (predicted(folder, folder / "new/0.png", *more) for more in ([], ["--pixel-size", 1.5]))
    scaled, unscaled = predicted(folder, folder / "listed.tps")
    assert [row["unit"] for row in (scaled, unscaled, given)] == ["scale_units", "px", "mm"]
    for name, power in {"width_x": 1, "width_x_error": 1, "area": 2}.items():
        ratios = [float(row[name]) / float(usual[name]) for row in (scaled, given)]
        np.testing.assert_allclose(ratios, [4**power, 3**power], 1e-4)


def test_another_scheme_is_measured_from_dicom_without_pytorch(folder):
    dicom = pytest.importorskip("pydicom").Dataset()
    dicom.set_pixel_data(np.asarray(Image.open(folder / "new/0.png")), "MONOCHROME2", 8)
    dicom.SOPClassUID, dicom.PixelSpacing = "1.2.840.10008.5.1.4.1.1.7", [0.1, 0.1]
    dicom.save_as(folder / "film.dcm", enforce_file_format=True)
    (folder / "more.yaml").write_text(f"names: {NAMES[::-1]}\nmeasurements: {{area: [tip, tail]}}")
    program = "import sys; from lmk.cli.main import main; sys.exit(main(sys.argv[1:]) or 'torch' in sys.modules)"
    options = ["film.dcm", "--model", ".", "--measure", "--scheme", "more.yaml", "--output", "out.json"]
    subprocess.run([sys.executable, "-c", program, "predict", *options], check=True, cwd=folder)
    (found,) = json.loads((folder / "out.json").read_bytes())["annotations"]
    tip, _, tail, *_ = np.reshape(found["keypoints"], (5, 3))
    assert found["measurements"]["area"] == pytest.approx(np.linalg.norm(tip - tail) / 10, 1e-4)
    assert found["measurements"]["unit"] == "mm" and found["area"] > 1000


def test_predict_names_the_images_that_are_unlike_the_training_ones(folder, capsys):
    assert len(predicted(folder, folder / "new")) == 6 and "Unlike" not in capsys.readouterr().err
    Image.open(folder / "new/0.png").reduce(8).resize((112, 112)).save(folder / "blurred.png")
    Image.new("L", (112, 112), 200).save(folder / "blank.png")
    predicted(folder, folder / "new", folder / "blurred.png", folder / "blank.png")
    (line,) = (line for line in capsys.readouterr().err.splitlines() if line.startswith("Unlike"))
    assert "2 of 8 images" in line and "blurred.png" in line and "blank.png" in line
