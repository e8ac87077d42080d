import json
from dataclasses import replace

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
