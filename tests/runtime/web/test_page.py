"""The demo page in Chromium, served from a folder as any static server would."""

import json
import re
import shutil
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image
from playwright.sync_api import expect

import lmk
import lmk_runtime
from tests.support.browsers import launched

MANUAL = Path(__file__).parents[3] / "docs/how-to/use-in-the-browser.md"
PIXELS = 0.05


@contextmanager
def serving(folder):
    """Yields its address, and the list of the requests that reach it."""
    requests = []

    class RecordingHandler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append((self.command, self.path))

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(RecordingHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()


@pytest.fixture(scope="module")
def folder(tmp_path_factory, portrait):
    """The portrait as a photo, and as a video in which it moves."""
    folder = tmp_path_factory.mktemp("page")
    Image.fromarray(portrait).save(folder / "portrait.png")
    grey = np.asarray(Image.fromarray(portrait).convert("L").reduce(2))[:240]
    frames = [b"FRAME\n" + np.roll(grey, step, 1).tobytes() + b"\x80" * (grey.size // 2) for step in (0, 1, 2, 1)]
    (folder / "camera.y4m").write_bytes(b"YUV4MPEG2 W256 H240 F15:1 Ip A1:1 C420jpeg\n" + b"".join(frames))
    return folder


@pytest.fixture(scope="module")
def site(browser, dist, folder):
    shutil.copytree(dist, folder / "lmk")  # not at the site's root, so that no path in the page may be absolute
    with serving(folder) as served:
        yield served


@pytest.fixture(scope="module")
def browser(folder):
    flags = ["--use-fake-device-for-media-stream", f"--use-file-for-fake-video-capture={folder / 'camera.y4m'}"]
    flags += ["--deny-permission-prompts", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with launched("chromium", flags) as browser:
        yield browser


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page()


@pytest.fixture
def page(tab, site):
    """The page, freshly loaded. It must end with no uncaught error."""
    errors = []
    tab.on("pageerror", record := lambda error: errors.append(error))
    tab.context.clear_permissions()
    tab.set_viewport_size({"width": 1100, "height": 760})
    tab.goto(f"{site[0]}/lmk/")
    expect(tab.get_by_role("status")).to_contain_text("Ready")
    yield tab
    tab.remove_listener("pageerror", record)
    assert not errors


def button(page, name):
    return page.get_by_role("button", name=name)


def choose(page, name, file):
    with page.expect_file_chooser() as chooser:
        button(page, name).click()
    chooser.value.set_files(file)


def choose_photo(page, file):
    choose(page, "Choose a photo", file)
    expect(page.get_by_role("status")).to_contain_text(file.name)


def drop(page, files):
    """``files`` gives each one's name and content."""
    make = """(files) => {
        const transfer = new DataTransfer();
        for (const [name, hex] of files) {
            transfer.items.add(new File([Uint8Array.from(hex.match(/../g), (byte) => parseInt(byte, 16))], name));
        }
        return transfer;
    }"""
    transfer = page.evaluate_handle(make, [[name, content.hex()] for name, content in files.items()])
    page.dispatch_event("#stage", "drop", {"dataTransfer": transfer})


def download(page, kind, folder):
    with page.expect_download() as started:
        button(page, f"Download {kind}").click()
    started.value.save_as(file := folder / started.value.suggested_filename)
    return file


def downloaded_points(page, folder):
    annotations = json.loads(download(page, "JSON", folder).read_bytes())["annotations"]
    return np.array([np.reshape(each["keypoints"], (-1, 3))[:, :2] for each in annotations])


def test_a_photo_gives_the_native_points_with_either_model(page, folder, portrait):
    expect(button(page, "Download JSON")).to_be_disabled()
    expect(page.get_by_text("For research only")).to_be_visible()
    choose_photo(page, folder / "portrait.png")
    for index, name in enumerate(["face68-fast", "face68"]):
        page.get_by_role("combobox", name="Model").select_option(index=index)
        expect(page.get_by_role("status")).to_have_text("Found 1 in portrait.png, with 68 points.")
        model = lmk_runtime.load(name)
        (expected,) = model.predict(portrait)
        shown = [float(text) for text in re.findall(r"-?[0-9.]+", page.locator("#pose").inner_text())]
        np.testing.assert_allclose(shown[:3], lmk_runtime.head_pose(expected.points[0]), atol=0.6)
        np.testing.assert_allclose(shown[3:], lmk_runtime.eye_openness(expected.points[0]), atol=0.01)
        for kind in "JSON", "CSV":
            data = lmk.read_annotations(download(page, kind, folder))
            assert data.scheme.names == model.scheme.names
            np.testing.assert_allclose(data.points, expected.points, atol=PIXELS)
            np.testing.assert_allclose(data.boxes, expected.boxes, atol=PIXELS)

    picture = page.locator("canvas").bounding_box()
    drawn = page.evaluate("document.getElementById('points').getBoundingClientRect().toJSON()")
    corners = np.array([[drawn["left"], drawn["top"]], [drawn["right"], drawn["bottom"]]])
    corners = (corners - [picture["x"], picture["y"]]) * portrait.shape[1] / picture["width"] - 0.5
    np.testing.assert_allclose(corners, [expected.points[0].min(0), expected.points[0].max(0)], atol=0.2)


def test_a_photo_is_turned_as_its_exif_says(page, portrait, tmp_path):
    exif, file = Image.Exif(), tmp_path / "phone.jpg"
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(portrait)).save(file, exif=exif, quality=95)
    choose_photo(page, file)
    expected = lmk_runtime.load("face68-fast").predict(portrait)[0].points
    assert np.linalg.norm(downloaded_points(page, tmp_path) - expected, axis=2).mean() < 1


def test_wrong_files_are_named_and_lose_nothing(page, folder, own_models, tmp_path):
    choose_photo(page, folder / "portrait.png")
    before = downloaded_points(page, tmp_path)
    for name, content, words in [
        ("notes.jpg", b"not a photo", "notes.jpg is not an image"),
        ("cut.safetensors", (own_models / "v1-linear.safetensors").read_bytes()[:999], "cut.safetensors: "),
        ("pruning.safetensors", (own_models / "v1-pruning.safetensors").read_bytes(), "pruning.safetensors: "),
    ]:
        drop(page, {name: content})
        expect(page.get_by_role("alert")).to_contain_text(words)
    expect(page.get_by_role("combobox")).to_have_value("face68-fast.safetensors")
    expect(page.get_by_role("option")).to_have_count(2)
    np.testing.assert_array_equal(downloaded_points(page, tmp_path), before)

    Image.new("RGB", (90, 60), "grey").save(tmp_path / "wall.png")
    choose_photo(page, tmp_path / "wall.png")
    expect(page.get_by_role("status")).to_have_text("Nothing was found in wall.png.")
    expect(page.get_by_role("alert")).to_have_text("")
    expect(button(page, "Download CSV")).to_be_disabled()


def test_your_own_model_takes_a_box_and_its_names_stay_text(page, own_models, tmp_path):
    file, photo = own_models / "odd-text.safetensors", shutil.copy(own_models / "face.png", tmp_path / "=<u>face.png")
    drop(page, {"<s>mine.safetensors": file.read_bytes(), photo.name: photo.read_bytes()})
    expect(page.get_by_role("status")).to_have_text("Found 1 in =<u>face.png, with 3 points.")
    expect(page.locator("option:checked")).to_have_text("<s>mine.safetensors")
    expect(page.get_by_text("Yaw")).to_be_hidden()
    expect(page.get_by_text("<i>Ours</i> & nobody else's")).to_be_visible()
    page.get_by_text("List the points").click()
    model = lmk_runtime.load(file)
    expect(page.locator("td:nth-child(2)")).to_have_text(list(model.scheme.names))
    expect(page.locator("b, i, s, u")).to_have_count(0)

    picture = page.locator("canvas").bounding_box()
    scale = picture["width"] / Image.open(photo).width
    for (x, y), action in ((99.5, 25.5), page.mouse.down), ((27.5, 98.5), page.mouse.up):
        page.mouse.move(picture["x"] + scale * x, picture["y"] + scale * y)
        action()
    page.get_by_role("spinbutton", name="Left").fill("200")
    expect(page.get_by_role("status")).to_contain_text("Give a box")
    page.get_by_role("spinbutton", name="Left").fill("26.5")

    table = download(page, "CSV", tmp_path)
    assert not re.search(r'(^|,)"?=', table.read_text("utf-8"), re.M), "a spreadsheet would run this cell"
    data = lmk.read_annotations(table)
    assert data.scheme.names == model.scheme.names and data.boxes.tolist() == [[26.5, 25, 99, 98]]
    np.testing.assert_allclose(data.points, model.predict(photo, [26.5, 25, 99, 98])[0].points, atol=PIXELS)


def test_the_camera(page, portrait, tmp_path):
    page.context.grant_permissions(["camera"])
    page.evaluate("""() => {
        const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
        navigator.mediaDevices.getUserMedia = async (wish) => (window.stream = await open(wish));
    }""")
    button(page, "Start the camera").click()
    for index in 0, 1:
        page.get_by_role("combobox").select_option(index=index)
        expect(page.get_by_role("status")).to_have_text("Found 1 in the camera's picture, with 68 points.")
        expect(page.get_by_text(re.compile(r"^[1-9]\d* fps$"))).to_be_visible()
    button(page, "Stop the camera").click()
    assert page.evaluate("stream.getTracks().map((track) => track.readyState)") == ["ended"]
    expected = lmk_runtime.load("face68").predict(portrait)[0].points / 2
    assert np.linalg.norm(downloaded_points(page, tmp_path) - expected, axis=2).mean() < 3

    button(page, "Start the camera").click()
    expect(button(page, "Stop the camera")).to_be_visible()
    page.evaluate("stream.getTracks()[0].dispatchEvent(new Event('ended'))")
    expect(page.get_by_role("alert")).to_contain_text("The camera has stopped")
    expect(button(page, "Start the camera")).to_be_visible()


def test_a_refused_camera(page, folder):
    button(page, "Start the camera").click()
    expect(page.get_by_role("alert")).to_contain_text("The camera was refused")
    choose_photo(page, folder / "portrait.png")
    expect(page.get_by_role("status")).to_contain_text("Found 1")


def test_by_keyboard_alone_at_a_phone_s_width(page, portrait, tmp_path):
    def reach(control):
        for _ in range(12):
            page.keyboard.press("Tab")
            if control.evaluate("(element) => element.matches(':focus-visible')"):
                return
        pytest.fail(f"Tab never reaches {control}")

    page.set_viewport_size({"width": 320, "height": 640})
    Image.fromarray(portrait).save(photo := tmp_path / f"{'long' * 30}.png")
    with page.expect_file_chooser() as chooser:
        reach(button(page, "Choose a photo"))
        page.keyboard.press("Enter")
    chooser.value.set_files(photo)
    reach(button(page, "Start the camera"))
    reach(page.get_by_role("combobox"))
    page.keyboard.press("ArrowDown")
    expect(page.get_by_role("combobox")).to_have_value("face68.safetensors")
    expect(page.get_by_role("status")).to_contain_text("Found 1")
    reach(button(page, "Open your own model"))
    reach(page.get_by_label("Expected errors"))
    page.keyboard.press("Space")
    expect(page.locator("#error-circles")).to_be_visible()
    with page.expect_download():
        reach(button(page, "Download JSON"))
        page.keyboard.press("Enter")
    reach(page.get_by_text("List the points"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("row")).to_have_count(69)
    assert page.evaluate("document.documentElement.scrollWidth") <= 320


def test_nothing_leaves_the_page(page, site, folder, tmp_path):
    address, requests = site
    page.wait_for_load_state("networkidle")
    requests.clear()
    sent = []
    page.on("request", record := lambda request: sent.append(request.url))
    choose_photo(page, folder / "portrait.png")
    download(page, "CSV", tmp_path)
    page.remove_listener("request", record)
    assert not requests and not sent

    attempts = """async (other) => {
        const image = Object.assign(new Image(), { src: `${other}/image` });
        await Promise.allSettled([fetch(`${other}/fetch`), image.decode(), import(`${other}/script`)]);
    }"""
    with serving(tmp_path) as (other, received):
        page.evaluate(attempts, other)
        assert not received
        page.goto(f"{address}/lmk/TERMS.txt")  # which has no policy, so the same attempts get through
        page.evaluate(attempts, other)
        assert len(received) == 3


def test_opened_as_a_file_it_says_what_to_do(page, dist):
    expect(page.get_by_text("This page has not started")).to_be_hidden()
    page.goto((dist / "index.html").as_uri())
    expect(page.get_by_text("This page has not started")).to_be_visible()


def test_the_manual_s_page(page, site, folder):
    (example,) = re.findall(r"```html\n(.*?)```", MANUAL.read_text("utf-8"), re.S)
    (folder / "index.html").write_text(example)
    page.goto(site[0])
    page.wait_for_function("document.querySelector('input').onchange !== null")
    page.locator("input").set_input_files(folder / "portrait.png")
    expect(page.locator("output")).to_have_text("Found 1")


def test_the_module_in_a_worker(page, folder, portrait):
    (folder / "worker.js").write_text("""
        import { load } from "./lmk/lmk.js";
        onmessage = async ({ data: image }) => {
            const model = await load("lmk/face68-fast.safetensors");
            const missing = await load("lmk/absent.safetensors").catch((error) => [error.code, error.message]);
            postMessage([model.predict(image)[0].points, missing]);
        };
    """)
    choose_photo(page, folder / "portrait.png")
    points, (code, message) = page.evaluate("""() => new Promise((resolve, reject) => {
        const worker = new Worker("../worker.js", { type: "module" });
        Object.assign(worker, { onmessage: ({ data }) => resolve(data), onerror: reject });
        worker.postMessage(document.querySelector("canvas").getContext("2d").getImageData(0, 0, 512, 600));
    })""")
    np.testing.assert_allclose(points, lmk_runtime.load("face68-fast").predict(portrait)[0].points[0], atol=PIXELS)
    assert code == "LMK_UNREADABLE" and "404" in message
