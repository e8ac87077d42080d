import itertools
import warnings

import numpy as np
import PIL
import pytest
import tifffile
from PIL import Image

from lmk_runtime import LmkError
from lmk_runtime.images import ImageFile, image_size, to_array
from tests.support.image_files import STORED, assert_shows, noise, quadrants, uninstall


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


@pytest.fixture(params=["tifffile", "pillow"])
def library(request, monkeypatch):
    if request.param == "pillow":
        uninstall(monkeypatch, "tifffile")
    return request.param


def write(path, shown, photometric, planar=False, orientation=1, **options):
    stored = np.ascontiguousarray(STORED[orientation](shown))
    if photometric == "miniswhite":
        stored = 1 - stored if stored.dtype.kind == "f" else ~stored
    if stored.shape[2] == 1:
        stored = stored[..., 0]
    else:
        stored, options["planarconfig"] = (np.moveaxis(stored, 2, 0), "separate") if planar else (stored, "contig")
    tifffile.imwrite(path, stored, photometric=photometric, extratags=[(274, "H", 1, orientation)], **options)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16, np.uint32, np.float32, np.float64])
def test_every_layout_is_read_rightly_or_without_tifffile_refused(path, library, dtype):
    kinds = [("minisblack", 1), ("miniswhite", 1), ("minisblack", 2), ("rgb", 3), ("rgb", 4)]
    layouts = itertools.product(kinds, [False, True], [None, (16, 16)], [None, "lzw"], "<>")
    read = 0
    for number, ((photometric, channels), planar, tile, compression, order) in enumerate(layouts):
        shown, orientation = noise(dtype, channels), 1 + (number + number // 8) % 8
        if channels in (2, 4):
            shown[..., -1] = shown.max()
        extra = {"extrasamples": ["unassalpha"]} if channels in (2, 4) else {}
        options = {"tile": tile, "compression": compression, "byteorder": order, "bigtiff": number % 3 == 0}
        write(path, shown, photometric, planar, orientation, **options, **extra)
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                pixels = to_array(path)
        except LmkError as error:
            assert library == "pillow" and "pip install tifffile" in str(error)
            continue
        assert not caught or (library == "pillow" and "8 of its 16 bits" in str(caught[0].message))
        assert_shows(pixels, shown[..., : 3 if channels > 2 else 1], 0.01 if caught else 1e-5)
        assert image_size(path) == (20, 35)
        read += 1
    assert read == 80 if library == "tifffile" else read > 0 or dtype in (np.int8, np.float64)


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_raw_grey_in_every_orientation(path, library, orientation, dtype):
    write(path, shown := noise(dtype, 1), "minisblack", orientation=orientation)
    assert_shows(to_array(path), shown)
    with Image.open(path) as picture:
        assert_shows(to_array(picture), shown)


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB", "CMYK", "YCbCr", "LAB"])
def test_it_agrees_with_libtiff_on_what_that_wrote(path, mode):
    picture = Image.fromarray(quadrants()).convert(mode)
    for compression in "raw", "tiff_lzw", "packbits", *["group4"] * (mode == "1"), *["jpeg"] * (mode in "RGB YCbCr"):
        if (mode, compression) == ("YCbCr", "raw") and int(PIL.__version__.partition(".")[0]) < 13:
            continue  # it cannot read its own file, so lmk refuses it
        picture.save(path, compression=compression)
        pixels = np.broadcast_to(to_array(path), (64, 96, 3)).astype(int)
        assert np.abs(pixels - np.asarray(picture.convert("RGB"))).mean() < (4 if compression == "jpeg" else 1)


def test_cmyk_with_black_ink_and_a_deep_palette(path):
    inks = noise(np.uint16, 4)
    tifffile.imwrite(path, inks, photometric="separated")
    assert_shows(to_array(path), (1 - inks[..., :3] / 65535) * (1 - inks[..., 3:] / 65535))
    colours, indices = np.random.default_rng(0).integers(0, 65536, (3, 65536), np.uint16), inks[..., 0]
    tifffile.imwrite(path, indices, photometric="palette", colormap=colours)
    assert_shows(to_array(path), colours.T[indices])


def test_a_stack_has_frames_but_a_preview_is_none(path, library):
    pages = [noise(channels=1, seed=1), noise(np.uint16, 1)[:7], noise(seed=2)]
    with tifffile.TiffWriter(path) as file:
        for page in pages:
            file.write(page[::2, ::2].squeeze(), subfiletype=1)
            file.write(page.squeeze())
    with ImageFile(path) as file:
        assert (file.frames, file.ends_early, file.size()) == (3, False, (20, 35))
        for frame, page in enumerate(pages):
            assert_shows(file.read(frame), page)
    with pytest.warns(match="only the first of its 3 frames"):
        assert_shows(to_array(path), pages[0])


@pytest.mark.parametrize(
    "options", [{"imagej": True, "truncate": True}, {"truncate": True}, {"volumetric": True, "tile": (1, 16, 16)}]
)
def test_stacks_with_one_page_for_all_frames(path, options):
    stack = np.moveaxis(noise(np.uint16, 5), 2, 0)
    tifffile.imwrite(path, stack, photometric="minisblack", byteorder=">", **options)
    with ImageFile(path) as file:
        assert (file.frames, file.ends_early) == (5, False)
        assert_shows(file.read(4), stack[4])


@pytest.mark.parametrize("options", [{"imagej": True}, {}, {"compression": "zlib"}])
def test_a_cut_off_stack_keeps_its_whole_frames(path, options):
    stack = np.moveaxis(noise(np.uint16, 9), 2, 0)
    tifffile.imwrite(path, stack, photometric="minisblack", **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with ImageFile(path) as file:
        assert file.ends_early and 4 <= file.frames <= 5
        assert_shows(file.read(3), stack[3])


@pytest.mark.parametrize("compression", [None, "lzw"])
def test_a_cut_off_page_is_refused(path, library, compression):
    tifffile.imwrite(path, noise(), compression=compression, rowsperstrip=4)
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(LmkError, match=r"a\.tif: "):
        to_array(path)


def test_nan_is_refused_with_the_files_name(path):
    tifffile.imwrite(path, np.array([[1, np.nan]], np.float32))
    with pytest.raises(LmkError, match=r"a\.tif: .*NaN"):
        to_array(path)
