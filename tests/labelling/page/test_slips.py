"""A slip of the hand spoils nothing."""

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.labelling.page.driving import Session, button, drawn, press, see
from tests.labelling.steps import name_landmarks, summaries

SIZE = np.array([600, 400])
OFFERED = [[100, 100], [300, 200], [500, 300]]


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slips")
    for grey, name in enumerate("abcd"):
        Image.new("L", tuple(SIZE), 100 + grey).save(folder / f"{name}.png")
    session = Session(folder)
    session.project.store.put(choice={"model": None})
    name_landmarks(session.project, "tip", "vein", "base")
    yield session
    session.kill()


@pytest.fixture
def page(session, tab):
    """It shows a.png, which is blank. The other images have a model's points."""
    tab.goto("about:blank")
    offered = {f"1/{k}": {"xy": xy, "model": True} for k, xy in enumerate(OFFERED)}
    images = summaries(session.project)
    with session.project.store.transaction(writes=True) as tables:
        tables.put(scale=None, focus=images["a.png"]["id"])
        for name, image in images.items():
            tables.set_cells(image["id"], {})
            tables.update(image["id"], suggestion=None if name == "a.png" else offered)
    tab.goto(session.address)
    see(tab, "a.png")
    return tab


def at(page, x, y):
    """Where that pixel is on the screen, while the image is fitted with its margin of 8."""
    box = page.locator("#canvas").bounding_box()
    corner, size = np.array([box["x"], box["y"]]), np.array([box["width"], box["height"]])
    return (corner + size / 2 + ([x, y] - (SIZE - 1) / 2) * ((size - 16) / SIZE).min()).round().tolist()


def drag(page, start, end, release=True):
    page.mouse.move(*at(page, *start))
    page.mouse.down()
    page.mouse.move(*at(page, *end), steps=2)
    if release:
        page.mouse.up()


def hold(page, key, repeats=3, pause=0):
    for _ in range(1 + repeats):
        page.keyboard.down(key)
        page.wait_for_timeout(pause)
    page.keyboard.up(key)


def slow_double_click(page, control):
    """The second click comes once the first has had all its effects."""
    control.click()
    drawn(page)
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)


def statuses(session, page):
    session.cells(page, "a.png")
    return [image["status"] for image in summaries(session.project).values()]


def near(points):
    return pytest.approx(np.array(points), abs=1.5)


def test_a_double_click_or_a_held_key_finishes_one_image(session, page):
    press(page, "d")
    see(page, "b.png")
    button(page, "Accept, and next").dblclick()
    see(page, "a.png")
    button(page, "Skip").dblclick(delay=60)
    see(page, "c.png")
    assert statuses(session, page) == ["skipped", "accepted", "empty", "empty"]

    button(page, "Accept, and next").focus()
    hold(page, "Enter", pause=300)
    see(page, "d.png")
    press(page, "v", "Enter")  # which only shows the hidden points
    assert statuses(session, page) == ["skipped", "accepted", "accepted", "empty"]


def test_a_second_enter_accepts_nothing_unseen_and_none_takes_back_a_skip(session, page):
    press(page, "d")
    see(page, "b.png")
    page.evaluate("""() => new MutationObserver((_, observer) => {
        if (document.getElementById("image-name").textContent !== "c.png") return;
        if (!document.getElementById("hint").textContent.startsWith("Drag")) return;
        observer.disconnect();
        for (const key of ["Enter", "x"]) canvas.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true}));
    }).observe(document.body, {childList: true, subtree: true})""")  # as soon as c.png is drawn
    press(page, "x")
    see(page, "a.png")
    press(page, "x")
    see(page, "c.png")
    page.locator("#image-rows li", has_text="b.png").click()
    see(page, "b.png")
    press(page, "Enter")
    expect(page.locator("#image-name")).to_have_text("c.png")
    assert statuses(session, page) == ["skipped", "skipped", "empty", "empty"]


def test_a_double_click_places_hides_or_removes_one_landmark(session, page):
    page.mouse.dblclick(*at(page, 50, 60))
    button(page, "Not visible").dblclick()
    points = session.points(page, "a.png")
    assert points[0] == near([50, 60]) and points[1:] == [None]

    page.click("#open-landmarks")
    slow_double_click(page, button(page, "Remove").first)
    expect(page.locator("#landmark-rows li")).to_have_count(2)
    slow_double_click(page, button(page, "Cancel"))  # the image lies under it
    assert session.points(page, "a.png") == points


def test_keys_act_on_the_chosen_point_and_only_from_the_image(session, page):
    page.mouse.click(*at(page, 50, 60))
    (placed,) = session.points(page, "a.png")
    expect(page.locator("#landmark-list [aria-current=true] .name")).to_have_text("tip")
    expect(page.locator("#landmark-list .target .name")).to_have_text("vein")
    hold(page, "ArrowRight")
    assert session.points(page, "a.png") == [pytest.approx([placed[0] + 4, placed[1]])]
    press(page, "Control+z")

    for control in "#filter", "#brightness", "#any-rotation", "#open-export":
        page.locator(control).focus()
        press(page, "ArrowDown", "ArrowDown", "ArrowUp", "ArrowUp")
        expect(page.locator(control)).to_be_focused()
    page.locator("#landmark-list li", has_text="base").click()
    press(page, "ArrowLeft", "Delete")
    assert session.points(page, "a.png") == [placed]


def test_a_click_moves_only_a_landmark_that_was_asked_for_and_may_put_it_beside_another(session, page):
    press(page, "d")
    see(page, "b.png")
    drag(page, OFFERED[0], [120, 140])
    page.mouse.click(*at(page, 400, 50))
    page.mouse.click(*at(page, *OFFERED[2]))
    page.mouse.click(*at(page, *OFFERED[1]))
    assert session.points(page, "b.png") == near([[120, 140], *OFFERED[1:]])

    page.locator("#landmark-list li", has_text="base").click()
    page.mouse.click(*at(page, 304, 200))
    page.mouse.click(*at(page, 400, 50))
    assert session.points(page, "b.png") == near([[120, 140], [300, 200], [304, 200]])

    drag(page, [302, 200], [302, 260])  # the chosen one of the two
    drag(page, OFFERED[1], [20, 20], release=False)
    press(page, "Escape")
    page.mouse.up()
    assert session.points(page, "b.png") == near([[120, 140], [300, 200], [304, 260]])


def measure(page, length, reach):
    press(page, "r")
    for x in 100, 500:
        page.mouse.click(*at(page, x, 350))
    expect(page.get_by_label("For this image")).to_be_checked()
    page.keyboard.type(str(length))
    page.get_by_label(reach).check()
    button(page, "Set").click()


def test_the_scale_for_all_is_replaced_only_after_a_question_and_can_be_undone(session, page):
    def scales(readout):
        expect(page.locator("dialog[open]")).to_have_count(0)
        expect(page.locator("#readout")).to_contain_text(readout)
        own = session.cells(page, "a.png").get("scale")
        return [each and round(each, 1) for each in (own, session.project.store.get("scale"))]

    page.mouse.click(*at(page, 50, 60))
    measure(page, 40, "For all images")
    assert scales("mm/px") == [None, 0.1]
    measure(page, 120, "For this image")
    assert scales("mm/px") == [0.3, 0.1]
    measure(page, 2080, "For all images")
    expect(page.locator("#confirm-text")).to_contain_text("Replace it with 5.")
    press(page, "Enter")
    expect(button(page, "Set")).to_be_enabled()
    assert session.project.store.get("scale") == pytest.approx(0.1, rel=0.01)
    button(page, "Set").click()
    button(page, "Replace it").click()
    assert scales("  5.") == [None, 5.2]

    press(page, "Control+z")
    expect(page.locator("#messages")).to_contain_text("Undid the change to the scale")
    assert scales("  0.") == [0.3, 0.1] and len(session.points(page, "a.png")) == 1
    press(page, "Control+y")
    expect(page.locator("#messages")).to_contain_text("Redid the change to the scale")
    assert scales("  5.") == [None, 5.2]


def test_undo_covers_the_landmarks_and_an_offer_that_was_thrown_out(session, page):
    page.mouse.click(*at(page, 50, 60))
    press(page, "d")
    see(page, "b.png")
    press(page, "Shift+Delete")
    expect(page.locator("#landmark-list .model")).to_have_count(0)
    page.click("#open-landmarks")
    button(page, "Remove").first.click()
    button(page, "Save").click()
    expect(page.locator("#landmark-list .name")).to_have_text(["vein", "base"])

    button(page, "Undo").click()
    expect(page.locator("#messages")).to_contain_text("Undid the change to the landmarks")
    expect(page.locator("#landmark-list .name")).to_have_text(["tip", "vein", "base"])
    press(page, "Control+z")
    expect(page.locator("#landmark-list .model")).to_have_count(3)
    assert session.points(page, "a.png") == near([[50, 60]])
    press(page, "Control+z")
    expect(page.locator("#messages")).to_contain_text("That edit was in a.png")
    assert session.points(page, "a.png") == []


def test_nothing_moves_when_the_server_stops_and_nothing_of_it_stays_after_a_restart(session, page):
    def layout():
        drawn(page)
        parts = "#canvas, button:not(dialog *, #messages *, #instances *), aside select, #landmark-list li"
        return page.eval_on_selector_all(parts, "(all) => all.map((each) => JSON.stringify(each.getClientRects()[0]))")

    before = layout()
    page.mouse.click(*at(page, 50, 60))
    press(page, "n")
    session.kill()
    page.mouse.click(*at(page, 150, 60))
    expect(page.locator("#trouble")).to_contain_text("not running")
    expect(page.locator("#saving")).to_contain_text("not saved")
    assert layout() == before

    press(page, "d")
    expect(page.locator("#placeholder")).to_contain_text("not running")
    session.start()
    expect(page.locator("#hint")).to_contain_text("Drag any point")
    assert session.points(page, "a.png") == near([[50, 60], [150, 60]])
    assert "not running" not in page.inner_text("body")
