"""From a TPS file to a model, and from new specimens to a TPS file."""

import contextlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import lmk
from lmk.cli.main import main
from lmk.datasets import synthetic
from tests.support.samples import QUICK_NEURAL

SMALL = ["model.initial_shapes.at_least=1500", "device=cpu"]


def write_tps(path, data, scale=lambda row: 0.5):
    path.parent.mkdir(exist_ok=True)
    text = ""
    for row, (image, points) in enumerate(zip(data.images, data.points.tolist(), strict=True)):
        Image.fromarray(image).save(path.parent / f"{row}.png")
        lines = "".join("-1 -1\n" if np.isnan(x) else f"{x} {127 - y}\n" for x, y in points)
        text += f"LM={len(points)}\n{lines}IMAGE=D:\\scans\\{row}.png\nID=s{row}\n"
        text += f"SCALE={scale(row)}\n" * bool(scale(row))
    path.write_text(text)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, faces):
    folder, holed = tmp_path_factory.mktemp("lab"), faces[:]
    holed.points[torch.rand(holed.points.shape[:2], generator=torch.Generator().manual_seed(0)) < 0.2] = torch.nan
    write_tps(folder / "old" / "Flügel (1).tps", holed)
    with contextlib.chdir(folder):
        assert main(["train", "data=custom", "data.train=old/Flügel (1).tps", "output=model", *SMALL]) == 0
    return folder


def test_the_report_is_in_the_files_unit(folder):
    metrics, errors = (
        json.loads((folder / "model" / name).read_bytes())["validation"] for name in ("metrics.json", "errors.json")
    )
    assert (metrics["normaliser"], metrics["boxes"]) == ("scale_units", "whole_image") and metrics["mean_error"] < 0.5
    assert 0 < errors["standard_error"] < errors["standard_deviation"] and 0 < errors["procrustes_share"] < 0.5
    assert list(errors["bias"]) == [str(number) for number in range(1, 19)]


def test_predicting_keeps_each_specimens_record_and_finds_the_turned_one(folder, new_faces, tmp_path, capsys):
    new = new_faces[:]
    new.images[4] = np.rot90(new.images[4], 2)
    write_tps(tmp_path / "new.tps", lmk.Annotations(new.images, new.points[:, :1]), lambda row: row % 3)
    (tmp_path / "7.png").unlink()
    assert (
        main(
            [
                "predict",
                str(tmp_path / "new.tps"),
                "--model",
                str(folder / "model"),
                "--output",
                str(tmp_path / "out.tps"),
            ]
        )
        == 1
    )
    errors = capsys.readouterr().err
    assert "only 8 of 12" in errors and "7.png" in errors

    def records(name):
        return [
            line for line in (tmp_path / name).read_text().splitlines() if line.startswith(("IMAGE", "ID", "SCALE"))
        ]

    assert records("out.tps") == records("new.tps")
    with pytest.warns(UserWarning):
        found = lmk.read_annotations(tmp_path / "out.tps", skip_uneven=True)
    assert (found.points[:4] - new.points[:4]).norm(dim=2).mean() < 1
    assert (found.points[4] - (len(new.images[4]) - 1 - new.points[4])).norm(dim=1).mean() < 1.5


def test_check_finds_swapped_points_and_convert_needs_no_images(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = synthetic.generate(40, seed=3)
    for row, (a, b) in {5: (0, 7), 17: (9, 15), 30: (11, 2)}.items():
        data.points[row, [a, b]] = data.points[row, [b, a]]
    data.points[39] = data.points[38]
    write_tps(Path("set/all.tps"), data)
    assert main(["check", "set"]) == 0
    lines = capsys.readouterr().out.splitlines()
    first = lines[1 + next(at for at, line in enumerate(lines) if line.startswith("Likely")) :][:3]
    assert sorted(line.strip() for line in first) == [
        "17.png (instance 18): points 10 and 16 seem swapped",
        "30.png (instance 31): points 3 and 12 seem swapped",
        "5.png (instance 6): points 1 and 8 seem swapped",
    ]
    assert "  39.png (instance 40) has the same points as 38.png (instance 39)" in lines
    assert Image.open("set-check.png").width > 1000

    Path("far/away").mkdir(parents=True)
    shutil.copy("set/all.tps", "far/away")
    assert main(["check", "far/away/all.tps"]) == 0 and "Absent images (40)" in capsys.readouterr().out
    assert main(["convert", "far/away/all.tps", "all.csv"]) == 0 and "y still points up" in capsys.readouterr().out
    assert float(Path("all.csv").read_text().splitlines()[1].split(",")[4]) == pytest.approx(
        127 - float(data.points[0, 0, 1])
    )
    assert main(["convert", "far/away/all.tps", "all.json"]) == 1 and main(["convert", "all.csv", "all.csv"]) == 1
    assert main(["convert", "set/all.tps", "all.xml"]) == 0
    assert capsys.readouterr().out.endswith("had none\nrounded the coordinates to whole pixels\n")


def test_several_instances_in_an_image_train_a_locator(faces, new_faces):
    pairs = [np.hstack(faces.images[row : row + 2]) for row in range(0, len(faces), 2)]
    shifts = torch.tensor([[0.0, 0], [128, 0]]).repeat(len(pairs), 1)
    data = lmk.Annotations(
        [pair for pair in pairs for _ in range(2)], faces.points + shifts[:, None], faces.boxes + shifts.repeat(1, 2)
    )
    finding = [*(each for each in QUICK_NEURAL if ".locator." in each), "model.initial_shapes.at_least=1500"]
    finding += [
        "model.confidence={samples:400,negatives:500,local_width:6,width:32,optimizer:{batch_size:64,dimensions:24}}"
    ]
    found = lmk.train(data, device="cpu", overrides=finding).predict(np.hstack(new_faces.images[:3]))[0]
    points = found.points[found.boxes[:, 0].argsort()] - torch.tensor([[[0, 0]], [[128, 0]], [[256, 0]]])
    assert (points - new_faces.points[:3]).norm(dim=2).mean() < 1
