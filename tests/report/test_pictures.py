import io

import numpy as np
import pytest
import torch
from matplotlib.figure import Figure
from PIL import ImageColor

import lmk
from lmk.metrics import Normaliser
from lmk.progress import Progress
from lmk.report import candidates, charts, comparison, overlays, tiles
from lmk.report.progress_bar import progress_bar
from lmk.report.shape_space import ShapeSpace
from lmk.workflows.evaluate.scoring import Scored


def test_each_stage_shows_its_own_candidates_around_the_label():
    data = lmk.Annotations([np.zeros((60, 60), np.uint8)], [[[30.0, 30.0]]])
    wide = torch.tensor([[[[10.0, 30], [50, 30], [30, 10], [30, 50]]]])
    picture = np.asarray(candidates.shrinking(data, {"s1": wide, "s2": wide[:, :, :1]})).astype(int)
    first, second = (coloured(half, "red") for half in np.array_split(picture, 2, 1))
    assert np.ptp(first, 0).min() > 300 and np.ptp(second, 0).max() < 5
    assert second.mean(0) == pytest.approx([first[:, 0].min(), first[:, 1].mean()], abs=8)


def worst_cases(data, predicted):
    scored = Scored(data, Normaliser("pixels", torch.ones(len(data)), 10), "given", {"last": predicted}, {})
    return np.asarray(overlays.extreme_cases(data, predicted, scored.accuracy, worst=True)).astype(int)


def coloured(picture, colour):
    """(n, 2): the x and y of such pixels."""
    return np.argwhere(np.abs(picture - ImageColor.getrgb(colour)).max(2) < 50)[:, ::-1]


def test_the_worst_case_comes_first_with_a_line_from_the_label_to_the_prediction_on_its_pixel():
    images = np.zeros((2, 60, 60, 3), np.uint8)
    images[1, 20:23, 30:33, 2] = images[1, 44:47, 10:13, 0] = 255
    data = lmk.Annotations(list(images), [[[11, 45]]] * 2)
    first = worst_cases(data, torch.tensor([[[12.0, 45]], [[31, 21]]]))[:, :570]
    blue, red, line = (coloured(first, colour) for colour in ("blue", "red", "yellow"))
    predicted, labelled = ((square.min(0) + square.max(0)) / 2 for square in (blue, red))
    np.testing.assert_allclose(coloured(first, tiles.GREEN).mean(0), predicted, atol=1)
    np.testing.assert_allclose(coloured(first, tiles.PINK).mean(0), labelled, atol=1)
    np.testing.assert_allclose([line.min(0), line.max(0)], np.sort([predicted, labelled], 0), atol=8)


def test_long_titles_stay_over_their_own_tiles():
    sheet = tiles.TileSheet()
    for _ in range(3):
        sheet.add(tiles.Tile(None, torch.tensor([[0.0, 0], [99, 9]]), (560, 280)), "W" * 300, "MMM " * 200)
    picture = np.asarray(sheet.picture("").convert("L"))
    gaps = np.flatnonzero(picture[-30] == 255)  # between the tiles, which are dark
    assert 0 < len(gaps) < 50 and (picture[:, gaps] == 255).all() and (picture[40:90] < 100).any()


def test_numbers_of_points_that_lie_together_do_not_overprint():
    def ink(count):
        tile = tiles.Tile(None, torch.tensor([[0.0, 0], [99, 99]]), (560, 560))
        for _ in range(count):
            tile.label(torch.tensor([50.0, 50]), "8", "white")
        return len(coloured(np.asarray(tile.picture()).astype(int), "white"))

    assert ink(4) > 3 * ink(1) > 0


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
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    with progress_bar() as observer:
        observer(Progress("reading images", 3, 7))
    drawn = capsys.readouterr().err
    assert "reading images" in drawn and "3/7" in drawn


def test_the_principal_components_are_those_of_shape_and_outliers_and_landmarks_are_named(monkeypatch):
    random, square = np.random.default_rng(0), np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j])
    modes = np.linalg.svd((drawn := random.normal(size=(40, 2))) - drawn.mean(0), full_matrices=False).U * [0.2, 0.1]
    shapes = square + np.outer(modes[:, 0], square.conj()) + np.outer(modes[:, 1], [1, -1, 1, -1]) * 2**0.5
    posed = shapes * np.exp(random.normal(size=(40, 2)) @ [1, 3j])[:, None] + random.normal(size=(40, 1))
    points = np.stack([posed.real, posed.imag], 2)
    space = ShapeSpace.of(np.concatenate([points[:1] * np.nan, points]))
    np.testing.assert_allclose(abs(space.scores), abs(modes), atol=0.002)
    np.testing.assert_allclose(space.shares, [0.8, 0.2], atol=0.01)
    assert ShapeSpace.of(points[:5]) is ShapeSpace.of(points[[0] * 9]) is None

    labels = []
    monkeypatch.setattr(tiles.Tile, "label", lambda _, point, text, colour: labels.append(text))
    space.picture(lmk.Scheme(["tip", "base", "left", "right"]), [f"s{row}" for row in range(41)], [7])
    assert [text for text in labels if "PC" not in text] == ["s7", "tip", "base", "left", "right", "s7"]
