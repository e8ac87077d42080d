import io

import numpy as np
import pytest
import torch
from matplotlib.figure import Figure

import lmk
from lmk.progress import Progress
from lmk.report import charts, comparison, overlays
from lmk.report.progress_bar import progress_bar


@pytest.mark.parametrize("side", [60, 3000])
def test_an_overlay_shows_pixels_where_their_coordinates_say(side):
    image = np.zeros((side, side), np.uint8)
    image[side // 2 :, side // 3 :] = 255
    data = lmk.Annotations([image], [[[side * 0.2, side * 0.3], [side * 0.6, side * 0.7]]])
    overlays.show_around(axes := Figure().subplots(), torch.from_numpy(image)[None], data.points[0])
    shown = axes.images[0]
    (left, right, bottom, top), white = shown.get_extent(), np.asarray(shown.get_array())[..., 0] > 0
    step = (right - left) / white.shape[1]
    assert bottom > top
    assert left + white[-1].argmax() * step == pytest.approx(side // 3 - 0.5, abs=step / 2)
    assert top + white[:, -1].argmax() * step == pytest.approx(side // 2 - 0.5, abs=step / 2)


def test_the_worst_case_comes_first_with_its_point_on_its_pixel():
    images = np.full((2, 60, 60), 100, np.uint8)
    images[1, 20:23, 30:33] = 255
    data = lmk.Annotations(list(images), [[[31, 21], [5, 50]]] * 2)
    result = lmk.Evaluation(torch.tensor([[1.0, 1], [2, 2]]), "pixels", "given", 1)
    first = np.asarray(overlays.extreme_cases(data, data.points, result, worst=True))[60:170, 150:260].astype(int)
    square, dot = np.argwhere(first[..., 1] > 180), np.argwhere(first[..., 1] - first[..., 0] > 150)
    np.testing.assert_allclose(dot.mean(0), square.mean(0), atol=0.7)


@pytest.mark.parametrize("reach", [0.003, 0.03, 0.16, 0.2])
def test_a_curves_ticks_say_where_they_stand(reach):
    figure, result = Figure(), lmk.Evaluation(torch.ones(1, 1), "box", "given", 1)
    charts.draw_curves(axes := figure.subplots(), {"run": result}, reach)
    told = [float(label.get_text().rstrip("%")) / 100 for label in axes.get_xticklabels()]
    assert told == pytest.approx(axes.get_xticks())


def test_long_names_of_runs_stay_inside_their_panel():
    result = lmk.Evaluation(torch.ones(1, 1), "box", "given", 1)
    names = [f"sparsity=dense model.ridges={list(range(25))} last={number}" for number in range(4)]
    figure = comparison.curves({"test": {name: [result] for name in names}})
    figure.savefig(io.BytesIO())
    (axes,) = figure.axes
    assert axes.get_position().width > 0.8
    assert axes.bbox.count_contains(axes.get_legend().get_window_extent().corners()) == 4
    assert all(f"last={number}" in text.get_text() for number, text in enumerate(axes.get_legend().get_texts()))


def test_a_name_is_never_read_as_mathematics():
    figure = charts.point_errors(lmk.Evaluation(torch.ones(1, 1), "box", "given", 1), lmk.Scheme([r"$\nonsense{$"]))
    figure.savefig(io.BytesIO())
    assert figure.axes[0].texts[0].get_text() == r"$\nonsense{$"


def test_the_bar_is_drawn_in_a_terminal(monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    with progress_bar() as observer:
        observer(Progress("reading images", 3, 7))
    drawn = capsys.readouterr().err
    assert "reading images" in drawn and "3/7" in drawn
