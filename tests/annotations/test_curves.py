import json

import numpy as np
import pytest
import torch
from PIL import Image

import lmk
from lmk.cli.main import main


def specimen(shift, counts=(3, 3)):
    """An arch between landmarks 3 and 1, and a line that was traced from landmark 2."""
    arch = 30 + 20 * np.exp(1j * np.linspace(0, np.pi, 5))
    points = np.array([arch[4], 30 + 10j, arch[0], *arch[1:4], 30 + 10j, 34 + 10j, 38 + 10j]) + shift
    lines = [f"{each.real:.5f} {each.imag:.5f}" for each in points]
    curves = [f"POINTS={counts[0]}", *lines[3 : 3 + counts[0]], f"POINTS={counts[1]}", *lines[3 + counts[0] :]]
    return ["LM=3", *lines[:3], "CURVES=2", *curves, f"IMAGE={shift}.png", f"ID={shift}"]


@pytest.fixture
def arches(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for shift in range(3):
        Image.new("L", (64, 48)).save(f"{shift}.png")
    (path := tmp_path / "in.tps").write_text("\n".join(line for shift in range(3) for line in specimen(shift)))
    return path


def test_a_tps_file_keeps_its_curves_and_gets_geomorphs_sliders(arches, capsys):
    assert main(["convert", "in.tps", "out.tps", "--curves"]) == 0
    assert "dropped" not in (said := capsys.readouterr().out) and "out-sliders.csv" in said
    assert arches.with_name("out.tps").read_text().splitlines() == arches.read_text().splitlines()
    assert arches.with_name("out-sliders.csv").read_text() == "before,slide,after\n3,4,5\n4,5,6\n5,6,1\n7,8,9\n"
    arches.unlink()
    assert len(lmk.read_annotations(".")) == 3  # the sliders do not pass for labels


@pytest.mark.parametrize("name", ["out.json", "yolo/data.yaml"])
def test_other_formats_keep_them(arches, name):
    data = lmk.read_annotations(arches, curves=True)
    assert data.scheme.curves == (("curve_1", (3, 4, 5), 2, 0), ("curve_2", (6, 7, 8), None, None))
    assert not any("curve" in loss for loss in lmk.write_annotations(data, name))
    assert lmk.read_annotations(name).scheme.curves == data.scheme.curves


def test_a_format_without_room_says_so(arches):
    data = lmk.read_annotations(arches, curves=True)
    assert "dropped which points make which curve" in lmk.write_annotations(data, "out.csv")
    data.scheme = lmk.Scheme(data.scheme.names, curves=[("early", [1], 0, 2)])
    assert "dropped which points make which curve" in lmk.write_annotations(data, "out.tps")
    assert arches.with_name("out.tps").read_text().startswith("LM=9")


def test_curves_that_are_divided_otherwise_are_refused(arches):
    arches.write_text("\n".join([*specimen(0), *specimen(1, (2, 4)), *specimen(2)]))
    with pytest.raises(lmk.LmkError, match=r"1\.png.*3 \+ 2 \+ 4 points.*3 \+ 3 \+ 3"):
        lmk.read_annotations(arches, curves=True)


def test_a_scheme_file_names_the_landmarks_or_the_curves_too(arches):
    (scheme := arches.with_name("scheme.yaml")).write_text("names: [a, b, c]")
    assert lmk.read_annotations(arches, curves=True, scheme=scheme).scheme.sliders[0] == (2, 3, 4)
    scheme.write_text("names: [a, b, c]\ncurves: {rim: {start: c, end: a, points: 3}, rib: {points: 3}}")
    found = lmk.read_annotations(arches, curves=True, scheme=scheme).scheme
    assert found.names[3::3] == ("rim_1", "rib_1") and found.curves[0] == ("rim", (3, 4, 5), 2, 0)
    with pytest.raises(lmk.LmkError, match="--curves"):
        lmk.read_annotations(arches, scheme=scheme)
    scheme.write_text("names: [a, b, c]\ncurves: {rim: {points: 2}, rib: {points: 4}}")
    with pytest.raises(lmk.LmkError, match=r"\[3, 3\] points"):
        lmk.read_annotations(arches, curves=True, scheme=scheme)


def test_a_tps_file_of_predictions_is_scored_with_its_curves(arches):
    data = lmk.read_annotations(arches, curves=True)
    data.points[:, 7] += torch.tensor([3.0, 1])  # along its curve, and across it
    lmk.write_annotations(data, "found.tps")
    options = ["predictions=found.tps", "data=custom", "data.test=in.tps", "data.curves=true", "output=run"]
    assert main(["eval", *options]) == 0
    assert json.loads(arches.with_name("run").joinpath("metrics.json").read_text())["test"]["mean_error"] == (
        pytest.approx(1 / 9, abs=1e-4)
    )
