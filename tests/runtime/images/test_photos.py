import warnings

import av
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image

import lmk_runtime
from lmk_runtime import LmkError
from lmk_runtime.images import ImageFile, image_size, is_image_file, to_array
from tests.support.image_files import STORED, assert_shows, noise, quadrants, uninstall
from tests.support.samples import ROOT


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags.tobytes()


def save(path, pixels, kind, orientation=1):
    picture = Image.fromarray(np.ascontiguousarray(pixels))
    if kind == "HEIF":
        pillow_heif.from_bytes("RGB", picture.size, picture.tobytes()).save(path, exif=exif(orientation))
    else:
        picture.save(path, kind, exif=exif(orientation))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF", "HEIF"])
def test_every_orientation_whatever_the_suffix_says(tmp_path, kind):
    path = tmp_path / "IMG_1.HEIC"
    for orientation, stored in STORED.items():
        save(path, stored(quadrants()), kind, orientation)
        assert image_size(path) == (64, 96)
        assert np.abs(to_array(path).astype(int) - quadrants()).mean() < 6, orientation


@pytest.mark.parametrize("layout", ["rgb48be", "rgba64be", "gray16be"])
def test_16_bit_png_from_ffmpeg_keeps_its_low_bits(tmp_path, layout):
    deep = noise(np.uint16, {"rgb48be": 3, "rgba64be": 4, "gray16be": 1}[layout], top=4096)
    deep[..., 3:] = 65535
    encoder = av.CodecContext.create("png", "w")
    encoder.width, encoder.height, encoder.pix_fmt = 35, 20, layout
    (packet,) = encoder.encode(av.VideoFrame.from_ndarray(deep.squeeze(), layout)) + encoder.encode(None)
    (tmp_path / "deep.png").write_bytes(bytes(packet))
    assert_shows(to_array(tmp_path / "deep.png"), deep[..., :3])


@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP", "AVIF"])
def test_an_animation_has_frames(tmp_path, kind):
    frames = [np.roll(quadrants(), 16 * step, 1) for step in range(3)]
    first, *rest = map(Image.fromarray, frames)
    first.save(tmp_path / "a", kind, save_all=True, append_images=rest)
    with ImageFile(tmp_path / "a") as file:
        assert file.frames == 3
        assert all(np.abs(file.read(at).astype(int) - frame).mean() < 6 for at, frame in enumerate(frames))


def test_a_pngs_size_needs_no_pixels_and_heeds_a_late_orientation(tmp_path, monkeypatch):
    save(path := tmp_path / "a.png", quadrants(), "PNG", 6)
    content = path.read_bytes()
    start, end = content.index(b"eXIf") - 4, content.index(b"IDAT") - 4
    path.write_bytes(content[:start] + content[end:-12] + content[start:end] + content[-12:])
    assert image_size(path) == to_array(path).shape[:2] == (96, 64)
    path.write_bytes(content[:start] + content[end:])
    monkeypatch.setattr("PIL.PngImagePlugin.PngImageFile.load", None)
    assert image_size(path) == (64, 96)


def test_a_large_jpeg_is_searched_in_grey_and_aligned_in_colour(tmp_path):
    picture = Image.open(ROOT / "docs/pictures/portrait.jpg").resize((1100, 1000)).transpose(Image.ROTATE_90)
    picture.save(path := tmp_path / "a.jpg", exif=exif(6))
    assert to_array(path, colour=False).shape == (1000, 1100, 1)
    in_grey, in_colour = lmk_runtime.load("face68").predict([path, to_array(path)])
    assert np.linalg.norm(in_grey.points - in_colour.points, axis=2).mean() < 0.7  # of a face 450 pixels wide
    assert lmk_runtime.align(path, in_grey.points).crops.shape == (1, 3, 112, 112)


def test_a_grey_jpeg_is_pillows_each_time_or_if_it_is_cut_off_refused(tmp_path):
    Image.fromarray(noise()[..., 0]).save(path := tmp_path / "a.jpg")
    with ImageFile(path) as file:
        assert all(np.array_equal(file.read(0)[..., 0], Image.open(path)) for _ in range(2))
    path.write_bytes(path.read_bytes()[:-99])
    with pytest.raises(LmkError, match="truncated"):
        to_array(path)


def test_a_cameras_preview_is_no_frame(tmp_path):
    Image.fromarray(quadrants()).save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=[Image.new("L", (8, 8))])
    with ImageFile(tmp_path / "a.jpg") as file:
        assert (file.frames, file.size()) == (1, (64, 96))


def test_broken_exif_does_not_spoil_a_photo(tmp_path):
    for kind, broken in ("JPEG", exif(6)[:17]), ("PNG", b"Exif\0\0nonsense"), ("JPEG", exif(77)):
        Image.fromarray(quadrants()).save(tmp_path / "a", kind, exif=broken)
        with warnings.catch_warnings(action="error"):
            assert to_array(tmp_path / "a").shape == (64, 96, 3)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "HEIF"])
def test_up_to_the_limit_there_is_no_warning_and_past_it_a_refusal(tmp_path, monkeypatch, kind):
    save(path := tmp_path / "a", quadrants(), kind)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 64 * 96 // 2)
    with warnings.catch_warnings(action="error"):
        assert to_array(path).shape == (64, 96, 3)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 64 * 96 // 2 - 1)
    with pytest.raises(LmkError, match="more than the limit"):
        image_size(path)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "GIF", "WEBP", "AVIF", "HEIF"])
def test_a_damaged_file_gives_pixels_or_an_error_with_its_name(tmp_path, kind):
    save(path := tmp_path / "hurt", noise(), kind)
    whole, random = path.read_bytes(), np.random.default_rng(0)
    for trial in range(24):
        damaged = bytearray(whole[: len(whole) * trial // 12])
        for at in random.integers(0, 200, 3) if trial >= 12 else ():
            damaged[at] = random.integers(256)
        path.write_bytes(damaged)
        try:
            assert to_array(path).ndim == 3
        except LmkError as error:
            assert str(error).startswith(str(path)) and "\n" not in str(error)


def test_a_missing_decoder_is_named(tmp_path, monkeypatch):
    save(tmp_path / "a.heic", quadrants(), "HEIF")
    uninstall(monkeypatch, "pillow_heif")
    with pytest.raises(LmkError, match=r"a\.heic: .*pip install pillow-heif"):
        to_array(tmp_path / "a.heic")


def test_a_file_with_no_suffix_is_told_by_its_content(tmp_path):
    save(tmp_path / "photo", quadrants(), "JPEG")
    (tmp_path / "README").write_text("words")
    tifffile.imwrite(tmp_path / "raw.nef", noise())  # a camera's raw file is a TIFF whose first page is a thumbnail
    assert [path.name for path in tmp_path.iterdir() if is_image_file(path)] == ["photo"]


def test_a_large_offset_does_not_drown_the_picture():
    assert to_array(np.array([[0, 1, 4]]) + 2**40)[0, :, 0].tolist() == [0, 0.25, 1]
