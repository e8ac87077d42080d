"""Image files that a browser, left to itself, reads otherwise than lmk does."""

import struct
import zlib

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, PngImagePlugin

ADAM7 = (0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2)


def exif(orientation):
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = orientation
    return tags


def interlaced_png(samples, **chunks):
    """Of 16-bit grey. No library here writes one."""
    rows = [row for x, y, across, down in ADAM7 for row in samples[y::down, x::across].astype(">u2") if row.size]
    header = struct.pack(">IIBBBBB", *samples.shape[::-1], 16, 0, 0, 0, 1)
    pixels = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    named = [name.encode() + part for name, part in {"IHDR": header, **chunks, "IDAT": pixels, "IEND": b""}.items()]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each)) for each in named
    )


def write_portraits(folder, picture):
    adobe = imagecodecs.cms_profile("adobergb")
    Image.fromarray(picture).save(folder / "plain.png")
    Image.fromarray(picture).save(folder / "adobe.jpg", icc_profile=adobe, quality=95, subsampling=0)
    Image.fromarray(picture).save(folder / "adobe.png", icc_profile=adobe)
    Image.fromarray(np.dstack([picture, np.uint8(picture[..., 0] > 60) * 255])).save(folder / "cut-out.png")
    Image.fromarray(picture[..., 1].astype(np.uint16) * 4 + 300).save(folder / "ten-bits.png")
    Image.fromarray(picture).convert("CMYK").save(folder / "print.jpg", quality=95)
    Image.fromarray(picture).convert("L").save(
        folder / "grey.jpg", icc_profile=imagecodecs.cms_profile("gray", gamma=1)
    )
    Image.fromarray(picture).quantize(64).save(folder / "palette.gif", transparency=63)
    (gamma := PngImagePlugin.PngInfo()).add(b"gAMA", struct.pack(">I", 100000))
    Image.fromarray(picture).save(folder / "linear.png", pnginfo=gamma)
    Image.fromarray(np.rot90(picture)).save(folder / "turned.avif", exif=exif(6), speed=10, subsampling="4:4:4")
    Image.fromarray(np.rot90(picture)).save(folder / "turned.webp", exif=exif(6), quality=90)
    Image.fromarray(np.rot90(picture)).save(folder / "turned.jpg", exif=exif(6), quality=95, subsampling=0)


def write_specks(folder):
    """Tiny pictures of noise, with every orientation, and every layout and filter of a 16-bit PNG."""
    generator = np.random.default_rng(0)
    for code in range(1, 9):
        picture = Image.fromarray(generator.integers(0, 256, (5, 7, 4), np.uint8))
        picture.save(folder / f"{code}.webp", exif=exif(code), lossless=True)
        picture.save(folder / f"{code}.png", exif=exif(code))
    deep, filters = generator.integers(100, 4000, (9, 11, 4), np.uint16), imagecodecs.PNG.FILTER
    for channels, kind in enumerate([filters.SUB, filters.UP, filters.AVG, filters.PAETH], 1):
        samples = deep[..., :channels].copy()
        if channels % 2 == 0:
            samples[..., -1] = generator.choice([0, 30000, 65535], samples.shape[:2])
        (folder / f"deep-{channels}.png").write_bytes(imagecodecs.png_encode(samples, filter=kind))
    (folder / "interlaced.png").write_bytes(interlaced_png(deep[..., 0], eXIf=exif(7).tobytes()[6:]))
    (folder / "keyed.png").write_bytes(interlaced_png(deep[:3, :3, 0], tRNS=struct.pack(">H", deep[1, 1, 0])))
