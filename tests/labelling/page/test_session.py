"""A whole job in the page. The tests share one session, and follow each other."""

import io

import numpy as np
import pytest
from PIL import ExifTags, Image
from playwright.sync_api import expect

import lmk
from tests.labelling.page.driving import Session, drawn, press, see
from tests.labelling.steps import cells_of, summaries
from tests.support.image_files import STORED

NAMES = ["<img src=x onerror=alert(1)>", '=1+"1"', "Flügel 翼"]
ODD = "a <b>&'ü#%.png"
SPOTS = {(255, 0, 0): (12, 9), (0, 0, 255): (45, 30)}


@pytest.fixture(scope="module")
def session(tmp_path_factory, tab):
    """Each image has two coloured pixels, and lies on its side in the file."""
    folder, pixels = tmp_path_factory.mktemp("page"), np.full((40, 60, 3), 100, np.uint8)
    for colour, (x, y) in SPOTS.items():
        pixels[y, x] = colour
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    for name in ODD, "c.png", "d.png":
        Image.fromarray(STORED[6](pixels)).save(folder / name, exif=exif)
    (folder / "broken.png").write_bytes(b"broken")
    yield (session := Session(folder))
    session.kill()


@pytest.fixture(scope="module")
def page(session, tab):
    tab.goto(session.address)
    return tab


def spots_on_screen(page):
    """Found in a screenshot, so that the page's own arithmetic is not trusted."""
    pixels, spots = np.asarray(Image.open(io.BytesIO(page.screenshot())).convert("RGB")), []
    for colour in SPOTS:
        rows, columns = np.nonzero((pixels == colour).all(2))
        if len(rows) and len(rows) == (np.ptp(rows) + 1) * (np.ptp(columns) + 1):  # one whole square
            spots.append((columns.mean() + 0.5, rows.mean() + 0.5))
    return spots


def sharp_spots(page):
    page.mouse.move(0, 0)
    expect(page.locator("#magnifier")).to_be_hidden()  # it shows the same colours
    for _ in range(100):
        drawn(page)  # Firefox's screenshot does not wait for a frame that is due
        if len(spots := spots_on_screen(page)) == len(SPOTS):
            return spots
    raise AssertionError("the lossless tile never came")


def test_naming_clicking_nudging_and_undoing(session, page):
    page.fill("#new-names", "\n".join(NAMES))
    press(page, "Control+Enter")
    expect(page.locator("#landmark-list .name")).to_have_text(NAMES)
    expect(page.locator("#image-name")).to_have_text(ODD)
    assert page.locator("body img, body b").count() == 0

    red, blue = sharp_spots(page)
    page.mouse.click(*red)
    page.mouse.move(*blue)
    page.mouse.wheel(0, -300)  # which zooms about the pointer
    expect(page.locator("#magnifier")).to_be_visible()
    page.mouse.click(*blue)
    press(page, "Enter")
    expect(page.locator("#messages")).to_contain_text("“Flügel 翼” has no point yet")
    clicked = session.points(page, ODD)
    np.testing.assert_allclose(clicked, list(SPOTS.values()), atol=0.15)

    press(page, "ArrowLeft", "Shift+ArrowUp", "ArrowDown", "Control+z", "Control+z", "Control+Shift+z", "h")
    expect(page.locator("#landmark-list .state").last).to_have_text("not visible")
    assert session.points(page, ODD) == [clicked[0], pytest.approx(np.add(clicked[1], [-1, -10])), None]


def test_the_scale_brightness_and_a_broken_image(session, page):
    press(page, "f", "v", "r")
    for spot in sharp_spots(page):
        page.mouse.click(*spot)
    page.select_option("#length-unit", label="cm")
    page.fill("#length", "2")
    press(page, "Enter")
    expect(page.locator("#readout")).to_contain_text("mm/px")
    expect(page.locator("#saving")).to_have_text("All saved")
    assert cells_of(session.project, ODD)["scale"] == pytest.approx(20 / np.hypot(33, 21), rel=0.01)

    with page.expect_response(lambda response: "/tiles/" in response.url) as tile:
        page.locator("#brightness").fill("0.5")
    assert Image.open(io.BytesIO(tile.value.body())).getpixel((0, 0)) == (164, 164, 164)
    see(page, ODD)
    press(page, "0", "v", "Enter")
    expect(page.locator("#placeholder")).to_contain_text("broken.png: cannot read it")
    see(page, "broken.png")
    press(page, "x")
    expect(page.locator("#image-name")).to_have_text("c.png")


def test_the_models_points_are_offered_worst_first_and_count_once_accepted(session, page):
    offered = {f"1/{k}": {"xy": [10 + 15 * k, 20], "model": True, "error": 1 + 9 * (k == 1)} for k in range(3)}
    images = summaries(session.project)
    with session.project.store.transaction(writes=True) as tables:
        tables.put(choice={"model": None})
        for name, doubt in ("c.png", 0.01), ("d.png", 0.1):
            tables.update(images[name]["id"], suggestion=offered, doubt=doubt, round=2)
        tables.update(images[ODD]["id"], correction=5, shown_round=1)
        validation = {"unit": "px", "mean_error": 2.5, "landmarks": {}, "count": 3}
        model = {"model": "linear", "scheme": [], "validation": validation}
        tables.put(rounds=[model | {"round": k, "images": 3 * k} for k in (1, 2)])
    expect(page.locator("#image-rows .name")).to_have_text([ODD, "broken.png", "d.png", "c.png"])
    expect(page.locator("#landmark-list .doubtful .name")).to_have_text(NAMES[1])
    expect(page.locator("#expected")).to_have_text("Error on 3 held out: 2.5 px")
    assert session.points(page, "c.png") == []

    unseen = {key: cell | {"xy": [55, 35]} for key, cell in offered.items()}  # which the curve must not measure
    with session.project.store.transaction(writes=True) as tables:
        tables.update(images["c.png"]["id"], suggestion=unseen, round=3)
    expect(page.locator("#image-rows .name")).to_have_text([ODD, "broken.png", "c.png", "d.png"])

    press(page, "e", "ArrowRight")
    expect(page.locator("#landmark-list .person .name")).to_have_text(NAMES[1])
    assert session.points(page, "c.png") == [[10, 20], [26, 20], [40, 20]]
    assert len(lmk.read_annotations(session.folder)) == 1
    press(page, "Enter")
    expect(page.locator("#image-name")).to_have_text("d.png")
    expect(page.locator("#curve circle")).to_contain_text(["5 px, trained on 3 images", "0.333 px, trained on 6"])
    assert session.points(page, "d.png") == [] and summaries(session.project)["c.png"]["status"] == "accepted"


def test_a_second_tab_and_a_kill_lose_nothing(session, page):
    (other := page.context.new_page()).goto(session.address)
    expect(other.locator("#image-name")).to_have_text("d.png")
    expect(other.locator("#hint")).to_contain_text("Drag any point")
    press(other, "s", "ArrowDown")
    press(page, "w", "ArrowUp")
    for tab in other, page:
        expect(tab.locator("#landmark-list .person")).to_have_count(2)
    other.close()
    assert session.points(page, "d.png") == [[10, 21], [25, 20], [40, 19]]

    with session.project.store.transaction(writes=True) as tables:
        tables.update(summaries(session.project)["d.png"]["id"], round=1)
    page.select_option("#model", "linear")
    expect(page.locator("#learning")).to_contain_text("Placing points")  # so a worker is running
    address = session.address
    session.kill()
    press(page, "ArrowUp")
    expect(page.locator("#saving")).to_contain_text("1 edit not saved")
    session.project.store.put(choice={"model": None})
    session.start()
    assert session.address == address and session.points(page, "d.png")[2] == [40, 18]


def test_exporting(session, page):
    page.click("#open-export")
    page.select_option("#export-format", "csv")
    page.get_by_role("button", name="Export", exact=True).click()
    expect(page.locator("#export-result")).to_contain_text("Wrote 2 instances")
    with pytest.warns(match="only 1 of 2 specimens have a scale"):
        data = lmk.read_annotations(session.folder / "landmarks.csv")
    assert list(data.scheme.names) == NAMES and [image.name for image in data.images] == [ODD, "c.png"]
    assert data.points[0, 2].isnan().all() and data.points[1].tolist() == [[10, 20], [26, 20], [40, 20]]
