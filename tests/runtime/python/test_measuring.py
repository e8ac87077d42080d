import numpy as np
import pytest
from scipy.spatial import ConvexHull

from lmk.annotations.cephalogram import CEPHALOGRAM
from lmk.annotations.scheme_file import read_scheme
from lmk_runtime import LmkError, Scheme
from lmk_runtime.measuring import measured

NAMES = Scheme(list("abcde"))
SHAPE = np.array([[0.0, 0], [40, 0], [40, 30], [10, 50], [-20, 20]])
FILE = """
measurements:
  diagonal: [a, c]
  path: {distance: [a, b, c]}
  corner: {angle: [b, a, c]}
  lines: {angle: [a, b, c, d]}
  area: {area: [a, e, d, c, b]}
  slender: {ratio: [diagonal, [b, c]]}
  gap: {difference: [lines, corner]}
  both: {sum: [path, {signed_distance: [c, d, a, b]}]}
"""
SKULL = np.array(
    [
        *([270, 340], [490, 330], [440, 420], [200, 400], [470, 550], [450, 690], [445, 740], [410, 760], [432, 755]),
        *([230, 610], [480, 620], [492, 626], [530, 580], [520, 670], [505, 535], [470, 750], [310, 505], [478, 522]),
        [220, 445],
    ],
    float,
)


def scheme_of(text, folder):
    (folder / "scheme.yaml").write_text(text)
    return read_scheme(folder / "scheme.yaml", NAMES)


@pytest.mark.parametrize("mirror", [1, -1])
def test_each_kind_has_its_closed_form_on_either_side(tmp_path, mirror):
    corner, lines = np.degrees(np.arctan([3 / 4, 2 / 3]))
    expected = {"diagonal": 50, "path": 70, "corner": corner, "lines": 180 - lines, "area": ConvexHull(SHAPE).volume}
    expected |= {"slender": 5 / 3, "gap": 180 - lines - corner, "both": 70 - np.hypot(30, 20)}
    expected["centroid_size"] = np.sqrt(5 * SHAPE.var(0).sum())
    found = measured(scheme_of(FILE, tmp_path), SHAPE[None] * [mirror, 1] + 1000)
    assert {name: value.item() for name, value in found.items()} == pytest.approx(expected)


def test_the_errors_are_those_of_a_simulation(tmp_path):
    scheme = scheme_of(FILE, tmp_path)
    noise = np.random.default_rng(0).normal(size=(20000, 5, 2)) * np.linspace(0.1, 0.5, 5)[:, None]
    told = measured(scheme, SHAPE[None], np.linalg.norm(noise, axis=2).mean(0)[None])
    for name, values in measured(scheme, SHAPE + noise).items():
        assert told[f"{name}_error"] == pytest.approx(abs(values - told[name]).mean(), rel=0.03), name


def test_a_hidden_point_voids_only_what_needs_it(tmp_path):
    points, errors = SHAPE[None].copy(), np.ones((1, 5))
    points[0, 4] = errors[0, 4] = np.nan
    void = {name for name, value in measured(scheme_of(FILE, tmp_path), points, errors).items() if np.isnan(value)}
    assert void == {"area", "area_error", "centroid_size", "centroid_size_error"}


def test_a_selection_keeps_the_measurements_that_it_can(tmp_path):
    part = scheme_of(FILE, tmp_path).select([2, 1, 0])
    assert list(part.measurements) == ["diagonal", "path", "corner", "slender"]
    assert measured(part, SHAPE[None, [2, 1, 0]])["slender"] == pytest.approx(5 / 3)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("m: {length: [a, b]}", "give one of distance"),
        ("m: {angle: [a, b]}", "angle takes three"),
        ("m: [a, b, c]", "give m a kind"),
        ("m: [a, z]", "'z', which is not among"),
        ("m: [a, a]", "to itself"),
        ("m: {ratio: [a, b]}", "no measurement of this file"),
        ("m: {sum: [m, m]}", "defined by itself"),
        ("m: {sum: [[a, b], {area: [a, b, c]}]}", "mixes different units"),
        ("a: [a, b]", "cannot be named 'a'"),
        ("score: [a, b]", "cannot be named 'score'"),
    ],
)
def test_a_wrong_definition_is_explained(tmp_path, line, message):
    with pytest.raises(LmkError, match=message):
        scheme_of(f"measurements:\n  {line}", tmp_path)


def test_the_cephalometric_measures_are_the_challenges():
    """It defines them by signed angles, on a skull that faces right. Its points count from 1."""
    skulls = SKULL + np.random.default_rng(0).normal(size=(200, 19, 2)) * 8
    shapes = skulls @ [1, 1j]

    def line(start, end):
        return shapes[:, end - 1] - shapes[:, start - 1]

    def turn(one, other):
        return np.degrees(np.angle(line(*other) / line(*one)))

    sna, snb, tilt = abs(turn((2, 1), (2, 5))), abs(turn((2, 1), (2, 6))), turn((4, 3), (17, 18))
    expected = {"ANB": sna - snb, "SNB": snb, "SNA": sna, "ODI": abs(turn((8, 10), (6, 5))) + tilt}
    expected["APDI"] = abs(turn((3, 4), (2, 7))) - turn((2, 7), (5, 6)) + tilt
    expected |= {"FHI": abs(line(1, 10) / line(2, 8)), "FHA": abs(turn((1, 2), (10, 9)))}
    expected["MW"] = abs(line(11, 12)) * np.sign(line(11, 12).real)
    assert min(tilt) < 0 < max(tilt) and min(expected["MW"]) < 0 and list(expected) == list(CEPHALOGRAM.measurements)
    for facing in 1, -1:
        found = measured(CEPHALOGRAM, skulls * [facing, 1])
        for name, values in expected.items():
            np.testing.assert_allclose(found[name], values, atol=1e-9, err_msg=name)
