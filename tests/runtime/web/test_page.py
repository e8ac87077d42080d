"""The demo page in Chromium, served from a folder as any static server would."""

import csv
import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import lmk
import lmk_runtime
from lmk_runtime.images import to_array
from lmk_runtime.paths import BUNDLED
from tests.runtime.web.sites import first_of, hold, serving
from tests.support.browsers import launched
from tests.support.random_models import file_of, random_model

PIXELS = 0.05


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
    tab = browser.new_page()
    tab.on("filechooser", lambda _: None)  # Playwright starts to intercept them in the background, so start early
    return tab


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
    tab.unroute_all()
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
    expect(page.get_by_role("status")).to_contain_text(f" in {file.name}")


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
    choose_photo(page, folder / "portrait.png")
    for name in "face68-fast", "face68":
        page.get_by_role("combobox", name="Model").select_option(name)
        expect(page.get_by_role("status")).to_have_text("Found 1 in portrait.png, with 68 points.")
        expect(page.get_by_text("For research only")).to_be_visible()
        model = lmk_runtime.load(name)
        (expected,) = model.predict(portrait)
        shown = [float(text) for text in re.findall(r"-?[0-9.]+", page.locator("#pose").inner_text())]
        np.testing.assert_allclose(shown[:3], lmk_runtime.head_pose(expected.points[0]), atol=0.6)
        np.testing.assert_allclose(shown[3:], lmk_runtime.eye_openness(expected.points[0]), atol=0.01)
        for kind in "JSON", "CSV":
            file = download(page, kind, folder)
            assert file.name == f"portrait.{name}.{kind.lower()}"
            data = lmk.read_annotations(file)
            assert data.scheme.names == model.scheme.names
            np.testing.assert_allclose(data.points, expected.points, atol=PIXELS)
            np.testing.assert_allclose(data.boxes, expected.boxes, atol=PIXELS)

    picture = page.locator("canvas").bounding_box()
    drawn = page.evaluate("document.getElementById('points').getBoundingClientRect().toJSON()")
    corners = np.array([[drawn["left"], drawn["top"]], [drawn["right"], drawn["bottom"]]])
    corners = (corners - [picture["x"], picture["y"]]) * portrait.shape[1] / picture["width"] - 0.5
    np.testing.assert_allclose(corners, [expected.points[0].min(0), expected.points[0].max(0)], atol=0.2)


def test_it_starts_with_the_mesh_and_the_expression_on_open_terms(page, folder, portrait, tmp_path):
    expect(page.get_by_role("option")).to_have_count(len(list(BUNDLED.glob("*.safetensors"))))
    expect(page.get_by_role("combobox")).to_have_value("face478")
    expect(page.get_by_text("For any use")).to_be_visible()
    choose_photo(page, folder / "portrait.png")
    assert 750 < page.locator("#mesh").get_attribute("d").count("Z") <= 852  # those that face the camera
    page.get_by_text("The other blend shapes").click()
    expect(page.get_by_role("meter")).to_have_count(52)
    shown = dict(page.get_by_role("meter").evaluate_all("(all) => all.map((m) => [m.labels[0].textContent, m.value])"))
    (found,) = lmk_runtime.load("face478").predict(portrait)
    expected = lmk_runtime.blendshapes(found.points[0], found.depths[0])
    np.testing.assert_allclose([shown[name] for name in lmk.BLENDSHAPES], expected, atol=0.02)
    assert expected.max() > 0.05

    (annotation,) = json.loads(download(page, "JSON", tmp_path).read_bytes())["annotations"]
    (row,) = csv.DictReader(download(page, "CSV", tmp_path).read_text("utf-8").splitlines())
    for depths in annotation["depths"], [float(value) for name, value in row.items() if name.endswith("_depth")]:
        np.testing.assert_allclose(depths, found.depths[0], atol=2 * PIXELS)

    page.get_by_role("combobox").select_option("face68-open")
    expect(page.get_by_role("status")).to_contain_text("with 68 points")
    expect(page.get_by_role("meter")).to_have_count(0)
    expect(page.locator("#mesh")).to_have_attribute("d", "")


def test_the_switch_for_any_rotation(page, portrait, tmp_path):
    Image.fromarray(turned := portrait[400::-2, ::-2]).save(tmp_path / "turned.png")
    choose_photo(page, tmp_path / "turned.png")
    page.get_by_label("Any rotation").check()
    expect(page.get_by_role("status")).to_contain_text("Found 1")
    model = lmk_runtime.load(page.get_by_role("combobox").input_value())
    expected = model.predict(turned, rotation="any")[0].points
    np.testing.assert_allclose(downloaded_points(page, tmp_path), expected, atol=PIXELS)
    assert expected[0, 152, 1] < expected[0, 10, 1], "the chin is on top"


def test_a_model_on_its_way_gives_no_old_points_and_its_failure_stays(page, folder, tmp_path):
    menu, alert, status = map(page.get_by_role, ["combobox", "alert", "status"])
    first, held = menu.input_value(), hold(page, "**/face68.safetensors")
    choose_photo(page, folder / "portrait.png")
    menu.select_option("face68")
    choose(page, "Choose a photo", folder / "portrait.png")
    expect(status).to_have_text("Loading face68…")
    expect(button(page, "Download CSV")).to_be_disabled()
    expect(page.locator("#points")).to_have_attribute("d", "")

    first_of(page, held).fulfill(status=503)
    expect(menu).to_have_value(first)
    choose_photo(page, folder / "portrait.png")
    expect(alert).to_contain_text("face68: cannot read it (the server answered 503")
    assert download(page, "CSV", tmp_path).name == f"portrait.{first}.csv"
    button(page, "Try again").click()
    first_of(page, held).continue_()
    expect(status).to_contain_text("Found 1")
    expect(menu).to_have_value("face68")
    expect(alert).to_have_text("")


def test_a_photo_shows_a_busy_sign_until_it_is_done(page, folder):
    page.evaluate("""() => {
        const [decode, go] = [createImageBitmap, new Promise((resolve) => (window.proceed = resolve))];
        window.createImageBitmap = (...given) => go.then(() => decode(...given));
    }""")
    choose(page, "Choose a photo", folder / "portrait.png")
    expect(page.locator("#busy")).to_have_text("Reading portrait.png…")
    expect(page.locator("#busy")).to_be_in_viewport()
    page.evaluate("proceed()")
    expect(page.locator("#busy")).to_be_hidden()
    expect(page.get_by_role("status")).to_contain_text("Found 1")


def test_hidden_points_are_hollow_and_downloads_have_the_visibility_and_the_mark(page, folder, portrait, tmp_path):
    file, box = tmp_path / "veiled.safetensors", [128, 150, 384, 450]  # the page's first box
    document, tensors = random_model(1, "neural", landmarks=30, confidence="neural")
    tensors["cascade.confidence_head.out.bias"] += 4
    tensors["cascade.visibility_head.out.bias"] += np.linspace(-5, 9, 60, dtype=np.float32)
    file.write_bytes(file_of(document, tensors))
    (expected,) = (model := lmk_runtime.load(file)).predict(portrait, box)
    assert 0 < (hidden := (expected.visibility < 0.5).sum()) < 30
    drop(page, {file.name: file.read_bytes()})
    choose_photo(page, folder / "portrait.png")
    dots, rings = (page.locator(path).get_attribute("d").count("M") for path in ("#points", "#hidden-points"))
    assert (dots, rings) == (30 - hidden, hidden)
    expect(page.locator("#hidden-points")).to_have_css("fill", "none")

    (annotation,) = json.loads(download(page, "JSON", tmp_path).read_bytes())["annotations"]
    (row,) = csv.DictReader(download(page, "CSV", tmp_path).read_text("utf-8").splitlines())
    assert annotation["model_placed"] is True and row["placed_by"] == "model"
    for visibility in annotation["visibility"], [float(row[f"{name}_visibility"]) for name in model.scheme.names]:
        np.testing.assert_allclose(visibility, expected.visibility[0], atol=0.005)


def test_a_model_that_needs_boxes_finds_nothing_in_an_empty_picture(page, model, new_faces, tmp_path):
    model.save(tmp_path)
    for name in "model", "model-2":
        choose(page, "Open your own model", tmp_path / "model.safetensors")
        expect(page.get_by_role("combobox")).to_have_value(name)
    Image.fromarray(face := to_array(new_faces.images[0]).squeeze()).save(tmp_path / "face.png")
    Image.fromarray(np.full_like(face, 128)).save(tmp_path / "empty.png")
    choose_photo(page, tmp_path / "face.png")
    for field, edge in zip(page.get_by_role("spinbutton").all(), new_faces.boxes[0].tolist(), strict=True):
        field.fill(f"{edge:.1f}")
    expect(page.get_by_role("status")).to_contain_text("Found 1")
    assert download(page, "CSV", tmp_path).name == "face.model-2.csv"
    choose_photo(page, tmp_path / "empty.png")
    expect(page.get_by_role("status")).to_have_text("Nothing was found in empty.png.")


def test_wrong_files_are_named_and_lose_nothing(page, folder, own_models, tmp_path):
    choose_photo(page, folder / "portrait.png")
    before, menu = downloaded_points(page, tmp_path), page.get_by_role("combobox")
    chosen, offered = menu.input_value(), menu.inner_text()
    for name, content, words in [
        ("notes.jpg", b"not a photo", "notes.jpg: cannot read it as an image"),
        ("cut.safetensors", (own_models / "v1-linear.safetensors").read_bytes()[:999], "cut.safetensors: "),
        ("pruning.safetensors", (own_models / "v1-pruning.safetensors").read_bytes(), "pruning.safetensors: "),
    ]:
        drop(page, {name: content})
        expect(page.get_by_role("alert")).to_contain_text(words)
    assert (menu.input_value(), menu.inner_text()) == (chosen, offered)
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
    expect(page.locator("option:checked")).to_contain_text("<s>mine (3 points, ")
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
    for name, count in ("face478", 478), ("face68", 68):
        page.get_by_role("combobox").select_option(name)
        expect(page.get_by_role("status")).to_have_text(f"Found 1 in the camera's picture, with {count} points.")
        expect(page.get_by_text(re.compile(r"^[1-9]\d* fps$"))).to_be_visible()
    button(page, "Download CSV").focus()
    page.evaluate("stream.getTracks()[0].enabled = false")  # black frames
    expect(button(page, "Download CSV")).to_be_disabled()
    page.evaluate("stream.getTracks()[0].enabled = true")
    expect(button(page, "Download CSV")).to_be_enabled()
    expect(button(page, "Download CSV")).to_be_focused()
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
    expect(page.get_by_role("combobox")).to_have_js_property("selectedIndex", 1)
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

    choose(page, "Open your own model", photo)
    expect(page.get_by_role("alert")).to_contain_text("not a model file")
    expect(page.get_by_role("alert")).to_be_in_viewport(ratio=0.9)
    expect(button(page, "Choose a photo")).not_to_be_in_viewport()
    button(page, "Close").click()
    expect(page.get_by_role("alert")).to_have_text("")


def test_nothing_leaves_the_page(page, site, folder, tmp_path):
    address, requests = site
    requests.clear()
    sent = []
    page.on("request", record := lambda request: sent.append(request.url))
    choose_photo(page, folder / "portrait.png")
    download(page, "CSV", tmp_path)
    page.remove_listener("request", record)
    paths = [path for _, path in requests] + sent
    assert not [path for path in paths if not path.endswith("/demo/icon.svg")]  # a browser fetches that when it likes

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


def test_it_advises_a_server_only_when_opened_as_a_file(page, dist):
    held = hold(page, "**/main.js")
    page.reload(wait_until="commit")
    script = first_of(page, held)
    expect(page.get_by_role("status")).to_have_text("Starting…")
    expect(page.get_by_text("web server")).to_have_count(0)
    script.abort()
    expect(page.get_by_role("alert")).to_contain_text("Check your connection")
    page.unroute_all()
    page.goto((dist / "index.html").as_uri())
    expect(page.get_by_role("alert")).to_contain_text("It needs a web server")


def test_the_copied_folder_works_in_a_worker_with_no_bundler(page, folder, portrait):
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
