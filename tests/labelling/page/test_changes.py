"""What the page shows and asks when the files change under it."""

import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.labelling.page.driving import Session, button, press, see
from tests.labelling.steps import summaries

POINTS = [[10, 5], [50, 30]]


def picture(seed):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (40, 60), np.uint8))


@pytest.fixture
def session(tmp_path):
    """A table gives the points of a.png and b.png, and c.png has none."""
    (folder := tmp_path / "wings").mkdir()
    for seed, name in enumerate("abc"):
        picture(seed).save(folder / f"{name}.png")
    (folder / "wings.csv").write_text("image,tip_x,tip_y,base_x,base_y\na.png,10,5,50,30\nb.png,10,5,50,30\n")
    yield (session := Session(folder))
    session.kill()


@pytest.fixture
def page(session, tab):
    tab.goto(session.address + f"#{summaries(session.project)['a.png']['id']}")
    see(tab, "a.png")
    return tab


def left_out(page):
    page.click("#open-export")
    button(page, "Export").click()
    expect(page.locator("#export-result")).to_contain_text("Wrote")
    names = [line.partition(":")[0] for line in page.inner_text("#left-out-list").splitlines()]
    press(page, "Escape")
    return sorted(names)


def test_a_picture_that_is_renamed_lost_or_replaced(session, page):
    (session.folder / "a.png").rename(session.folder / "z.png")
    see(page, "z.png")
    expect(page.locator("#hint")).to_contain_text("This image is done")

    whole = (session.folder / "z.png").read_bytes()
    (session.folder / "z.png").unlink()
    expect(page.locator("#placeholder")).to_contain_text("no longer in the folder")
    expect(page.locator("#progress")).to_have_text("1 of 2 images accepted, and 1 missing")
    page.select_option("#filter", "missing")
    expect(page.locator("#image-rows .name")).to_have_text(["z.png"])
    (session.folder / "z.png").write_bytes(whole)
    expect(page.locator("#hint")).to_contain_text("This image is done")

    picture(0).resize((120, 80)).save(session.folder / "z.png")
    expect(page.locator("#question")).to_contain_text("That had 60×40 pixels, and this has 120×80")
    expect(page.locator("#progress")).to_have_text("1 of 3 images accepted")
    see(page, "z.png")
    page.click("#canvas")
    press(page, "h", "Enter")
    assert session.points(page, "z.png") == [] and left_out(page) == ["c.png", "z.png"]
    button(page, "Label it anew").click()
    expect(page.locator("#hint")).to_contain_text("Click “tip”")
    press(page, "Control+z")
    button(page, "Keep them").click()
    expect(page.locator("#hint")).to_contain_text("This image is done")
    assert session.points(page, "z.png") == [[20.5, 10.5], [100.5, 60.5]]


def test_a_wrong_option_or_file_is_taken_back(session, page):
    def open_file(y_up):
        page.click("#open-import")
        expect(page.locator("#source")).to_contain_text("wings.csv")
        expect(page.locator("#y-up")).to_be_checked(checked=not y_up)
        page.set_checked("#y-up", y_up)
        button(page, "Open the file").click()
        expect(page.locator("#import-dialog")).to_be_hidden()
        return session.points(page, "b.png")

    assert [y > 20 for _, y in open_file(y_up=True)] == [True, False]
    assert open_file(y_up=False) == POINTS
    page.click("#open-import")
    button(page, "Take the file back").click()
    button(page, "Remove them").click()
    expect(page.locator("#progress")).to_have_text("0 of 3 images accepted")
    assert session.points(page, "b.png") == []


def test_a_tab_saves_nothing_into_a_copy_of_its_folder(session, page):
    session.kill()
    press(page, "s", "ArrowDown")
    port = session.address.split(":")[2].partition("/")[0]
    copy = Session(shutil.copytree(session.folder, session.folder.with_name("copy")), "--port", port)
    try:
        expect(page.locator("#trouble")).to_contain_text("is not this page's")
        expect(page.locator("#saving")).to_have_text("1 edit not saved")
    finally:
        copy.kill()
    session.start()
    assert session.points(page, "a.png") == [[10, 6], [50, 30]] and copy.points(page, "a.png") == POINTS
    expect(page.locator("#trouble")).to_be_hidden()
