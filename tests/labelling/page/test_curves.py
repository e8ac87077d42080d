"""Naming a curve, tracing it, and dragging it into shape."""

import numpy as np
import pytest
from PIL import Image, ImageDraw
from playwright.sync_api import expect

import lmk
from lmk.labelling.exporting import export_labels
from tests.labelling.page.driving import Session, button, press, see

CENTRE, RADIUS = 100 + 90j, 60


@pytest.fixture
def session(tmp_path):
    picture = Image.new("L", (200, 120), 60)
    ImageDraw.Draw(picture).circle((CENTRE.real, CENTRE.imag), RADIUS, 160)
    picture.save(tmp_path / "a.png")
    yield (session := Session(tmp_path))
    session.kill()


def test_three_clicks_trace_an_arch_that_stays_evenly_spaced(session, tab):
    def on_screen(point):
        script = "async (xy) => (await import('./page/viewport.js')).view.toScreen(xy)"
        box, (x, y) = tab.locator("#canvas").bounding_box(), tab.evaluate(script, [point.real, point.imag])
        return box["x"] + x, box["y"] + y

    def drag(start, end):
        tab.mouse.move(*on_screen(start)), tab.mouse.down(), tab.mouse.move(*on_screen(end), steps=3), tab.mouse.up()

    def chain():
        left, right, *own = np.array(session.points(tab, "a.png")) @ [1, 1j]
        steps = abs(np.diff(points := np.array([left, *own, right])))
        assert steps.std() < 0.02 * steps.mean()
        return points

    tab.goto(session.address)
    tab.fill("#new-names", "left\nright")
    button(tab, "Add a curve").click()
    tab.get_by_label("Curve", exact=True).fill("rim")
    tab.get_by_label("Points", exact=True).click(position={"x": 5, "y": 5})
    press(tab, "Control+A", "7")  # in Firefox, `fill` adds to the number that is there
    for word, name in ("from", "left"), ("to", "right"):
        tab.get_by_label(word, exact=True).select_option(label=name)
    button(tab, "Save").click()
    expect(tab.locator("#landmark-list .name")).to_have_text(["left", "right", "rim"])
    see(tab, "a.png")
    arch = CENTRE + RADIUS * np.exp(1j * np.linspace(np.pi, 2 * np.pi, 9))
    for point in arch[[0, 8, 2, 4, 6]]:
        tab.mouse.click(*on_screen(point))
    press(tab, "Enter")
    traced = chain()
    assert abs(traced - arch).max() < 1.5

    between = (traced[4] + traced[5]) / 2
    drag(between, between - 10j)
    bent = chain()
    assert 8 < (traced - bent).imag.max() < 11 and abs(traced - bent)[[0, 1, 8]].max() < 1.5
    drag(arch[8], arch[8] + 15j)
    assert abs(chain()[8] - arch[8] - 15j) < 0.5
    press(tab, "Control+Z", "Control+Z")
    assert (chain() == traced).all()

    export_labels(session.project, "tps", "out")
    assert "LM=2\n" in (text := (session.folder / "out.tps").read_text()) and "CURVES=1\nPOINTS=7\n" in text
    assert (session.folder / "out-sliders.csv").read_text().split()[1::6] == ["1,3,4", "8,9,2"]
    assert lmk.read_annotations(session.folder / "lmk-labels").scheme.curves == (("rim", tuple(range(2, 9)), 0, 1),)
