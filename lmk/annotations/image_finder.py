"""Finding the images that an annotation file names, which have often moved since, or come from another system."""

import operator
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import takewhile
from pathlib import Path, PurePath, PurePosixPath

from lmk.annotations.formats.records import Record
from lmk.annotations.formats.text import match_key
from lmk.errors import require
from lmk_runtime.images import SUFFIXES, is_image_file

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # Label Studio's
_SPLIT = re.compile(r"(train(ing)?|val(id|idation)?|test(ing)?|default)[-_]?\d*", re.IGNORECASE)


def find_images(source: Path, records: list[Record], folder: Path | None = None) -> list[Path]:
    names = image_names(records)
    found = ImageFinder(source, folder).find_all(names)
    return [found[name] for name in names]


def image_names(records: list[Record]) -> list[str]:
    """A specimen that names no image may have one that is named after its ID."""
    return [record.image or record.details.specimen or f"specimen {row + 1}" for row, record in enumerate(records)]


def shared_folders(one: PurePath, other: PurePath) -> int:
    """How many of two files' folders have the same names, from the nearest on.

    >>> shared_folders(PurePath("old/Left/wings/1.png"), PurePath("new/left/wings/2.png"))
    2
    """
    folders = (map(match_key, reversed(path.parent.parts)) for path in (one, other))
    return len(list(takewhile(bool, map(operator.eq, *folders))))


class ImageFinder:
    """It looks where a name leads from each likely folder, and then for the file's name alone in the nearest ones.

    Args:
        source: the annotation file.
        folder: the one that the user says holds the images. Nothing outside it is then taken.
    """

    def __init__(self, source: Path, folder: Path | None) -> None:
        self._source, self.given, self._folder = source, folder, folder or source.parent
        self._in_annotations = source.parent.resolve().name.lower() == "annotations"

    def beside(self, source: Path) -> "ImageFinder":
        """For another file in the same folder. Unless either may be named after a split, it need not search again."""
        named = self._in_annotations or any(_SPLIT.search(each.stem) for each in (source, self._source))
        return ImageFinder(source, self.given) if named else self

    def files(self, name: str) -> list[Path]:
        """The best matches: usually one, or none."""
        return [exact] if (exact := self._where_it_leads(name)) else self._by_name(_as_posix(name))

    def all_images(self) -> list[Path]:
        return sorted({file for files in self._index.values() for file in files})

    def has(self, name: str) -> bool:
        return bool(name) and bool(self.files(name))

    def find_all(self, names: Iterable[str]) -> dict[str, Path]:
        """An image that is not found gets the path that its name leads to."""
        found, guessed = {}, set[str]()
        for name in dict.fromkeys(names):
            if exact := self._where_it_leads(name):
                found[name] = exact
                continue
            files = self._by_name(written := _as_posix(name))
            cure = "give its path in the labels, or name the images' folder"
            require(len(files) < 2, f"{written.name} may be {' or '.join(map(str, files[:2]))}; {cure}")
            found[name] = files[0] if files else self._absent(written)
            guessed.add(name)
        claims = defaultdict[Path, list[str]](list)
        for name, path in found.items() if guessed else ():
            claims[path].append(name)
        for path, rivals in claims.items():  # a/1.jpg and b/1.jpg cannot both be the 1.jpg that lies here
            if len(rivals) > 1 and len({tuple(map(match_key, _as_posix(name).parts[:-1])) for name in rivals}) > 1:
                shared = {name: shared_folders(path, _as_posix(name)) for name in rivals}
                for name in guessed.intersection(rivals):
                    if sum(each >= shared[name] for each in shared.values()) > 1:
                        found[name] = self._absent(_as_posix(name))
        return found

    def _absent(self, written: PurePosixPath) -> Path:
        inside = written.relative_to(written.anchor) if self.given else written
        return [*self._split_folders, self._folder][0] / inside

    def _where_it_leads(self, name: str) -> Path | None:
        if self.given and ((written := _as_posix(name)).is_absolute() or ".." in written.parts):
            return None
        if os.path.isfile(plain := self._folder / name):
            return plain
        written = _as_posix(name)
        roots = [self._folder, *self._split_folders, *(self._above if len(written.parts) > 1 else ())]
        return next(filter(os.path.isfile, (root / written for root in roots)), None)

    def _by_name(self, written: PurePosixPath) -> list[Path]:
        """The best matches."""
        name = match_key(written.name)
        stem = name.removesuffix(written.suffix.lower()) if written.suffix.lower() in SUFFIXES else name
        keys = name, _UPLOAD_PREFIX.sub("", name), f"{stem}.", f"{stem.lstrip('0')}.0"
        files = next((self._index[key] for key in keys if key in self._index), [])
        if len(files) == 1 == len(written.parts):
            return files
        ranks = {
            file: (-shared_folders(file, written), len(file.parts))
            for file in files
            if not self._of_another(file, written)
        }
        if not ranks:
            return [*filter(os.path.isfile, (folder / written.name for folder in self._above[:1]))]
        return sorted(file for file, rank in ranks.items() if rank == min(ranks.values()))

    def _of_another(self, file: Path, written: PurePosixPath) -> bool:
        """Subsets and videos reuse names, so ``images/val/0.jpg`` is not ``images/train/0.jpg``."""
        top = written.parts[:1] if len(written.parts) > 2 else ()
        siblings = top in (("images",), ("labeled-data",)) and file.parts[-len(written.parts) :][:1] == top
        return siblings and file.parent != self._folder and shared_folders(file, written) < len(written.parts) - 2

    @cached_property
    def _above(self) -> list[Path]:
        return [] if self.given else list(self._folder.resolve().parents[:3])

    @cached_property
    def _split_folders(self) -> list[Path]:
        """Those that the file is named after, as ``val2017`` is for ``annotations/person_keypoints_val2017.json``."""
        stem, places = match_key(self._source.stem), [self._folder, *self._above[:1]]
        folders = [each for place in places for pattern in ("*/", "images/*/") for each in sorted(place.glob(pattern))]
        folders = [each for each in folders if self._in_annotations or _SPLIT.fullmatch(each.name)]
        folders = [each for each in folders if _holds_images(each, stem) and not each.samefile(self._source.parent)]
        longest = max((len(each.name) for each in folders), default=0)
        return [each for each in folders if len(each.name) == longest]

    @cached_property
    def _index(self) -> dict[str, list[Path]]:
        """By name, by stem, and by a stem whose leading zeros a spreadsheet has dropped."""
        patterns = ["**/*"] if self.given else ["*", "[!.]*/*", "[Ii]mages/**/*", "../[Ii]mages/**/*"]
        if self._in_annotations and not self.given:
            patterns.append("../[!.]*/*")
        files = [
            file for pattern in (["*"] if self._split_folders else patterns) for file in self._folder.glob(pattern)
        ]
        files += [file for folder in self._split_folders for file in folder.rglob("*")]
        index = defaultdict(list)
        for file in {os.path.abspath(file): file for file in reversed(files)}.values():
            if is_image_file(file):
                stem = match_key(file.stem)
                for key in match_key(file.name), f"{stem}.", *[f"{stem.lstrip('0')}.0"] * stem.isdecimal():
                    index[key].append(file)
        return dict(index)


def _holds_images(folder: Path, stem: str) -> bool:
    """Those of the split that ends ``stem``."""
    named = folder.is_dir() and re.search(rf"(^|[-_. ]){re.escape(match_key(folder.name))}$", stem)
    return bool(named) and any(file.suffix.lower() in SUFFIXES for file in folder.rglob("*"))


def _as_posix(name: str) -> PurePosixPath:
    return PurePosixPath(name.replace("\\", "/"))
