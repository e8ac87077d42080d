"""TIFF and BigTIFF: through tifffile where it is installed, or else the layouts that Pillow gets right."""

import logging
import math
import os
from typing import Any, BinaryIO

import numpy as np
from PIL import ExifTags

from lmk_runtime.errors import LmkError, require, warn
from lmk_runtime.images.arrays import ORIENTATIONS, inverted, oriented
from lmk_runtime.images.decoder import Decoder, needs, optional, require_small
from lmk_runtime.images.pillow import PillowDecoder, quietly, shown_pixels

_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _PALETTE, _CMYK, _YCBCR = 0, 1, 2, 3, 5, 6
_PREMULTIPLIED, _ALPHA = 1, 2  # kinds of extra sample
_JPEG = 7  # the compression
_PREVIEW_OR_MASK = 0b101  # bits of NewSubfileType
_CHANNELS = 4  # that a page at the limit may have


def matches(head: bytes) -> bool:
    return head[:4] in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def open_tiff(file: BinaryIO) -> Decoder:
    if tifffile := optional("tifffile"):
        return TiffDecoder(file, tifffile)
    try:
        return PillowTiffDecoder(file)
    except LmkError as error:
        raise LmkError(f"{error}, or run: pip install tifffile imagecodecs") from error


class TiffDecoder(Decoder):
    """Each page is a frame, but for previews, masks and the smaller levels of a pyramid."""

    def __init__(self, file: BinaryIO, tifffile: Any) -> None:
        if not tifffile.logger().handlers:  # we tell of a damaged file ourselves, with its name
            tifffile.logger().addHandler(logging.NullHandler())
        self._file, self._library, self._tiff = file, tifffile, tifffile.TiffFile(file)
        self._length = os.fstat(file.fileno()).st_size
        pages = self._read_pages()
        pages = [page for page in pages if not page.subfiletype & _PREVIEW_OR_MASK] or pages
        self._planes = [(page, plane) for page in pages for plane in range(self._depth(page, len(pages)))]
        self.frames = len(self._planes)
        self._require_small(pages[0])

    def size(self) -> tuple[int, int]:
        page = self._planes[0][0]
        size = page.imagelength, page.imagewidth
        return size[::-1] if ORIENTATIONS[self.orientation()][0] else size

    def orientation(self) -> int:
        return _orientation(self._planes[0][0])

    def read(self, frame: int) -> np.ndarray:
        page, plane = self._planes[frame]
        self._require_small(page)
        if not self._decodes(page):
            self._file.seek(0)
            return PillowTiffDecoder(self._file).read_page(page.index)
        pixels = oriented(_shown(page, self._samples(page, plane)), *ORIENTATIONS[_orientation(page)])
        return np.ascontiguousarray(pixels)

    def _read_pages(self) -> list[Any]:
        pages = []
        try:
            for page in self._tiff.pages:
                pages.append(page.aspage())
            self._file.seek(self._tiff.pages.next_page_offset)
            self.ends_early = any(self._file.read(self._tiff.tiff.offsetsize))  # the last page points to none
        except (ValueError, RuntimeError, OSError, IndexError):
            self.ends_early = True
        require(pages, "cannot read it as an image, since it ends before its first page; replace or remove it")
        return pages

    def _depth(self, page: Any, pages: int) -> int:
        """ImageJ describes only the first page of a stack over 4 GB, and otherwise the rest at the file's end."""
        if pages > 1 or page.imagedepth > 1 or not page.is_final or not page.nbytes:
            self._require_small(page)
            return page.imagedepth
        stated = 1
        if self._tiff.is_imagej:
            stated = self._tiff.imagej_metadata.get("images", 1)
        elif self._tiff.is_shaped and (self.ends_early or "truncated" in page.description):
            stated = math.prod(self._tiff.shaped_metadata[0]["shape"]) // page.size
        present = (self._length - page.dataoffsets[0]) // page.nbytes
        self.ends_early |= 1 < present < stated
        return max(min(stated, present), 1)

    def _decodes(self, page: Any) -> bool:
        """Pillow has libtiff, which also knows CIELAB, subsampled YCbCr, and compressions without imagecodecs."""
        known = page.photometric in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _PALETTE, _CMYK)
        jpeg = page.photometric == _YCBCR and page.compression == _JPEG and page.planarconfig == 1
        plain = page.compression in (1, 8, 32946) and page.predictor < 3 and page.bitspersample in (1, 8, 16, 32, 64)
        codecs = plain or (optional("imagecodecs") and page.compression in self._library.TIFF.DECOMPRESSORS)
        return bool((known or jpeg) and codecs)

    def _samples(self, page: Any, plane: int) -> np.ndarray:
        """``(H, W, samples)``."""
        if plane >= page.imagedepth:
            self._file.seek(page.dataoffsets[0] + plane * page.nbytes)
            stored = np.frombuffer(self._file.read(page.nbytes), page.dtype.newbyteorder(self._tiff.byteorder))
            stored, plane = stored.reshape(page.shaped), 0
        else:
            end = max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False)), default=math.inf)
            require(page.is_contiguous or end <= self._length, "the file ends before its pixels do; copy it again")
            stored = page.asarray(squeeze=False, maxworkers=1)
        samples = stored[:, plane]  # (separate planes, H, W, interleaved samples)
        return samples[0] if len(samples) == 1 else np.moveaxis(samples[..., 0], 0, 2)

    @staticmethod
    def _require_small(page: Any) -> None:
        require_small(page.imagelength * page.imagedepth, page.imagewidth * -(-page.samplesperpixel // _CHANNELS))


def _orientation(page: Any) -> int:
    code = page.tags.valueof(ExifTags.Base.Orientation)
    return int(code) if code in ORIENTATIONS else 1


def _shown(page: Any, samples: np.ndarray) -> np.ndarray:
    """Its colours, and then alpha if it says that it has some. A microscope's further channels are none."""
    if not page.extrasamples or page.extrasamples[0] not in (_PREMULTIPLIED, _ALPHA):
        return _coloured(page, samples)
    alpha = samples[..., -len(page.extrasamples), None]
    colours = np.atleast_3d(_coloured(page, samples))
    if page.extrasamples[0] == _PREMULTIPLIED:
        opaque = 255 if alpha.dtype == np.uint8 else alpha.max()
        straight = np.divide(colours * np.float32(opaque), alpha, out=np.zeros(colours.shape), where=alpha > 0)
        colours = straight.round().clip(0, 255).astype(np.uint8) if colours.dtype == np.uint8 else straight
    return np.dstack([colours, alpha])


def _coloured(page: Any, samples: np.ndarray) -> np.ndarray:
    if page.photometric == _PALETTE:
        colours = page.colormap.T
        if len(colours) <= 256:  # some programs leave the 16-bit entries at 8 bits
            colours = (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)
        return colours[samples[..., 0].astype(np.uint16)]
    if samples.dtype == bool or (samples.dtype == np.uint8 and isinstance(page.bitspersample, int)):
        samples = samples if page.bitspersample == 8 else samples * np.uint8(255 // (2**page.bitspersample - 1))
    if page.photometric == _CMYK:
        full = 1 if samples.dtype.kind == "f" else 255 if samples.itemsize == 1 else 2**page.bitspersample - 1
        light = (full - samples[..., :3].astype(np.float32)) * (1 - samples[..., 3:4] / np.float32(full))
        return light.round().astype(np.uint8) if samples.dtype == np.uint8 else light
    if page.photometric in (_RGB, _YCBCR):  # the JPEG decoder has made RGB of YCbCr
        return samples[..., :3]
    return inverted(samples[..., 0]) if page.photometric == _WHITE_IS_ZERO else samples[..., 0]


class PillowTiffDecoder(PillowDecoder):
    """It refuses the layouts that Pillow would open and misread."""

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file)
        pages = list(range(self.frames))
        self._pages = [page for page in pages if not self._tags(page).get(254, 0) & _PREVIEW_OR_MASK] or pages
        self.frames, self._orientation = len(self._pages), self._tags(self._pages[0]).get(ExifTags.Base.Orientation)
        self._size = self.picture.height, self.picture.width  # which Pillow has turned

    def size(self) -> tuple[int, int]:
        return self._size

    def orientation(self) -> int:
        return self._orientation if self._orientation in ORIENTATIONS else 1

    def read(self, frame: int) -> np.ndarray:
        return self.read_page(self._pages[frame])

    def read_page(self, page: int) -> np.ndarray:
        tags, names = self._tags(page), ExifTags.Base
        bits, channels = max(tags.get(names.BitsPerSample, (1,))), tags.get(names.SamplesPerPixel, 1)
        photometric, signed = tags.get(names.PhotometricInterpretation), 2 in tags.get(names.SampleFormat, ())
        compressed, planar = tags.get(names.Compression, 1) != 1, tags.get(names.PlanarConfiguration) == 2
        if (
            (planar and channels > 1 and (bits > 8 or not compressed) and (bits, photometric, channels) != (8, _RGB, 3))
            or (compressed and tags.prefix == b"MM" and (bits > 16 or signed))
            or (bits, signed) == (8, True)
            or (planar and channels == 2)  # it would lose the alpha
        ):
            raise needs("this kind of TIFF", "tifffile imagecodecs")
        if bits > 8 and channels > 1:
            warn(f"{self.file.name}: read with 8 of its {bits} bits; for all, run: pip install tifffile imagecodecs")
        with quietly():
            pixels = shown_pixels(self.picture)
        if pixels.dtype == np.int32 and not signed:
            pixels = pixels.view(np.uint32)
        return inverted(pixels) if bits > 8 and photometric == _WHITE_IS_ZERO else pixels

    def _tags(self, page: int) -> Any:
        with quietly():
            self.picture.seek(page)
        return self.picture.tag_v2  # type: ignore[attr-defined]
