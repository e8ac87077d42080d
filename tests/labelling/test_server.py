"""The requests, without a browser."""

import io
import os
import shutil
import socket

import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image

import lmk
from lmk.cli.main import main
from lmk.io.video import read_frames
from lmk.labelling import pictures
from lmk.labelling.frames import FrameTaker
from lmk.labelling.project import LabelProject
from lmk.labelling.server import LabelServer, sole_use
from tests.labelling.steps import cells_of, name_landmarks, place, statuses, summaries
from tests.support.image_files import STORED, dicom_of, noise, quadrants
from tests.support.video_files import write_video


def opened(client, project, name):
    """The reply, and a function that fetches the image's pictures."""
    project.rescan()
    address = f"/key/api/images/{summaries(project)[name]['id']}"
    reply = client.post(f"{address}/open", json={}).json
    return reply, lambda part: np.asarray(Image.open(io.BytesIO(client.get(f"{address}/{part}").data)))


@pytest.mark.parametrize(
    ("path", "headers"),
    [
        ("/api/scale", {}),
        ("/kex/api/scale", {}),
        ("/key/api/scale", {"Host": "other.test"}),
        ("/key/api/scale", {"Host": "localhost.other.test"}),
        ("/key/api/scale", {"Origin": "http://other.test"}),
        ("/key/api/scale", {"Origin": "http://localhost:9"}),
        ("/key/api/scale", {"Origin": "null"}),
        ("/key/api/scale", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate"}),
    ],
)
def test_only_the_page_itself_is_answered(client, project, path, headers):
    assert client.post(path, json={"scale": 2}, headers=headers).status_code == 403
    assert client.post("/key/api/scale", data='{"scale": 2}', content_type="text/plain").status_code == 415
    assert project.store.get("scale") is None
    assert client.post("/key/api/scale", json={"scale": 2}, headers={"Origin": "http://localhost"}).status_code == 200


def test_no_file_outside_the_folder_is_served(client, project, folder, tmp_path):
    Image.new("L", (9, 9)).save(outside := tmp_path / "private.png")
    (folder / "w1.png").unlink()
    (folder / "w1.png").symlink_to(outside)  # after it was listed
    (folder / "up").symlink_to(tmp_path)
    (folder / "alias.png").symlink_to("w2.png")
    address = f"/key/api/images/{summaries(project)['w1.png']['id']}/overview"
    assert "leads out of the folder" in client.get(address).json["error"]
    assert client.get("/key/page/../routes.py").status_code == 404
    assert client.post("/key/api/frames", json={"name": "../private.png", "count": 1}).status_code == 400
    assert client.post("/key/api/import", json={"name": "../labels.csv"}).status_code == 400
    assert "up (and 1 more)" in client.post("/key/api/folder", json={}).json["notes"][0]
    assert list(summaries(project)) == ["alias.png", "w2.png", "w10.png"]


@pytest.mark.parametrize("code", [1, 3, 6, 7])
def test_every_level_shows_a_photo_as_a_viewer_does(client, project, folder, monkeypatch, code):
    monkeypatch.setattr(pictures, "_OVERVIEW", 24)
    monkeypatch.setattr(pictures, "TILE", 32)
    (exif := Image.Exif())[ExifTags.Base.Orientation] = code
    Image.fromarray(STORED[code](quadrants())).save(folder / "photo.jpg", exif=exif, quality=98, subsampling=0)
    reply, fetch = opened(client, project, "photo.jpg")
    assert [reply["picture"][key] for key in ("height", "width", "top")] == [64, 96, 2]
    assert np.abs(fetch("overview") - quadrants()[::4, ::4].astype(int)).mean() < 15
    np.testing.assert_allclose(fetch("tiles/0/1/1"), quadrants()[32:, 32:64].astype(int), atol=4)
    np.testing.assert_allclose(fetch("tiles/1/1/0"), quadrants()[::2, 64::2].astype(int), atol=4)


def test_a_window_reaches_all_the_bits_of_a_deep_image(client, project, folder):
    pixels = np.tile(np.arange(1000, 1064, dtype=np.uint16), (64, 1))
    pixels[0, 1], pixels[0, 3] = 0, 65535
    dicom_of(pixels, PixelSpacing=[0.2, 0.2]).save_as(folder / "1.2.840", enforce_file_format=True)
    reply, fetch = opened(client, project, "1.2.840")
    low, high = reply["picture"]["window"]
    assert len(set(fetch("tiles/0/0/0")[5])) <= 2 and len(set(fetch(f"tiles/0/0/0?low={low}&high={high}")[5])) > 60
    name_landmarks(project, "a")
    place(project, "1.2.840", [[1, 1]])
    assert lmk.read_annotations(folder).pixel_size.item() == pytest.approx(reply["picture"]["spacing"]) == 0.2


def test_broken_and_oddly_named_images(client, project, folder):
    (folder / "w2.png").write_bytes((folder / "w2.png").read_bytes()[:200])
    (folder / "w10.png").rename(folder / (odd := os.fsdecode(b"Fl\xfcgel.png")))
    assert "w2.png: cannot read it" in opened(client, project, "w2.png")[0]["fault"]
    assert summaries(project)["w2.png"]["fault"] and opened(client, project, odd)[0]["picture"]
    assert odd in [each["name"] for each in client.get("/key/api/changes").json["images"]]


def test_a_tab_is_told_where_its_picture_went_and_is_asked_about_the_new_one(client, project, folder):
    name_landmarks(project, "a")
    place(project, "w1.png", [[1, 1]])
    address = f"/key/api/images/{summaries(project)['w1.png']['id']}"
    Image.new("L", (30, 20)).save(folder / "w1.png")
    reply = client.post(f"{address}/open", json={}).json
    assert reply["gone"] and not reply["picture"] and reply["successor"] == summaries(project)["w1.png"]["id"]
    assert "That had 60×40 pixels, and this has 30×20" in opened(client, project, "w1.png")[0]["question"]["text"]
    client.post(f"/key/api/images/{reply['successor']}/answer", json={"take": True})
    assert cells_of(project, "w1.png") == {"1/0": {"xy": [0.25, 0.25]}}
    client.post(f"/key/api/images/{reply['successor']}/answer/undo", json={})
    project.rescan()
    assert statuses(project)["w1.png"] == "changed" and cells_of(project, "w1.png") == {}


def test_a_copy_of_the_folder_gets_an_address_of_its_own(project, folder, tmp_path):
    def address_of(folder):
        server = LabelServer(LabelProject.open(folder, folder / "lmk-labels"))
        server._server.close()
        return server.address

    first = address_of(folder)
    copied = address_of(shutil.copytree(folder, tmp_path / "copy"))
    assert copied.split("/")[3] != first.split("/")[3] and address_of(folder.rename(tmp_path / "moved")) == first


def test_a_replaced_video_gives_its_own_frames_and_no_label_is_lost(project, folder):
    def take(seeds):
        write_video(folder / "clip.avi", [noise(seed=seed) for seed in seeds], "png")
        (taker := FrameTaker(project)).start("clip.avi", 2).join()
        return taker.status["taken"], {name[18:]: each for name, each in statuses(project).items() if "/" in name}

    name_landmarks(project, "a")
    take(range(4))
    place(project, "lmk-labels/frames/clip.avi/clip_frame000001.png", [[1, 1]])
    assert take(range(4))[0] == 0
    new = {f"clip.avi/clip_frame00000{number}.png": "empty" for number in (0, 1)}
    assert take([8, 9]) == (2, new | {"clip.avi (earlier 1)/earlier_clip_frame000001.png": "accepted"})
    np.testing.assert_array_equal(Image.open(lmk.read_annotations(folder).images[0]), noise(seed=1))


def test_frames_of_a_video_and_of_stacks(client, project, folder):
    write_video(folder / "clip.avi", [noise(seed=seed) for seed in range(10)], "png")
    tifffile.imwrite(folder / "stack.tif", [noise(np.uint16, 1, seed=seed)[..., 0] for seed in range(2)])
    volume = np.stack([noise(np.uint16, 1, seed=seed)[..., 0] for seed in range(3)])
    dicom_of(volume, PixelSpacing=[0.5, 0.5]).save_as(folder / "ct.dcm", enforce_file_format=True)
    (folder / "cut.mp4").write_bytes(b"not a video")
    assert "it has 3 frames; take some" in opened(client, project, "ct.dcm")[0]["fault"]
    taker = FrameTaker(project)
    for name, count in ("clip.avi", 2), ("stack.tif", 9), ("ct.dcm", 1), ("cut.mp4", 1):
        taker.start(name, count).join()
    assert "cannot read it as a video" in taker.status["error"]
    frames = [name for name in summaries(project) if name.startswith("lmk-labels/frames/")]
    stems = ["clip_frame000002", "clip_frame000007", "ct_frame000001", "stack_frame000000", "stack_frame000001"]
    assert [(folder / name).stem for name in frames] == stems and cells_of(project, frames[2]) == {"scale": 0.5}
    seventh = list(read_frames(folder / "clip.avi"))[7].pixels
    np.testing.assert_array_equal(opened(client, project, frames[1])[1]("tiles/0/0/0"), seventh)


def test_the_commands_mistakes_end_in_one_line(folder, tmp_path, capsys, monkeypatch):
    def error_of(*arguments):
        assert main(["label", *map(str, arguments), "--no-browser"]) == 1
        (line,) = capsys.readouterr().err.splitlines()
        return line

    (tmp_path / "empty").mkdir()
    assert "no such folder" in error_of(tmp_path / "absent")
    assert "no images or videos here" in error_of(tmp_path / "empty") and not any((tmp_path / "empty").iterdir())
    assert "from 0 to 65535" in error_of(folder, "--port", 70000)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot listen there" in error_of(folder, "--port", taken.getsockname()[1])
    with sole_use(folder / "lmk-labels"):
        assert "another lmk label is using it" in error_of(folder)
    (tmp_path / "far.csv").write_text("image,x1,y1\nnowhere.png,1,2\n")
    assert "nowhere.png is not in the folder" in error_of(folder, "--labels", tmp_path / "far.csv")
    monkeypatch.setattr(os, "access", lambda *_: False)  # since root may write anywhere
    assert "cannot write there; keep the labels elsewhere with --output" in error_of(folder)
