"""Fetching the public sets that face68-open is made of. It needs git, and skips what is there already."""

import csv
import json
import shutil
import subprocess
import tempfile
import urllib.error
import urllib.request
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
from PIL import Image

from lmk.errors import LmkError, warn
from recipes.faces.open_data import SCENES

GITHUB, OPEN_IMAGES = "https://github.com", "https://open-images-dataset.s3.amazonaws.com"
SETS = {
    "fairface": ("sumanvithaeadala/EthnicityDetection", "fair_face/train"),
    "flowers": ("nairshanker/Final_RICEproject_ImageRecognition_flowers", "flower_photos"),
    "groceries": ("marcusklasson/GroceryStoreDataset", "dataset/train"),
    "portraits": ("mysociety/theyworkforyou", "www/docs/images/mpsL"),
}
TOYS, HANDS = ("google/dreambooth", "dataset"), ("ardamavi/Sign-Language-Digits-Dataset", "Dataset")
HEAD = "ICT-VGL/ICT-FaceKit", "FaceXModel"
_LONGER_SIDES = {"pets": 400, "toys": 320, "hands": 100}
_FACE_VERTICES, _IDENTITIES = 9409, 40


def download(root: Path) -> None:
    for name, (repository, path) in SETS.items():
        if not (root / name / path).is_dir():
            _fetch(repository, path, root / name / path)
    with tempfile.TemporaryDirectory() as folder:
        if not (root / "face3d/face.npz").is_file():
            convert_head(_fetch(*HEAD, Path(folder, "head")), root / "face3d/face.npz")
        with SCENES.open(encoding="utf-8") as file:
            missing = [row["image"] for row in csv.DictReader(file) if not (root / "scenes" / row["image"]).is_file()]
        for name in missing:
            if original := _original(name, Path(folder)):
                picture = Image.open(original).convert("RGB")
                picture.thumbnail((_LONGER_SIDES[name.partition("/")[0]],) * 2)
                (root / "scenes" / name).parent.mkdir(parents=True, exist_ok=True)
                picture.save(root / "scenes" / name, quality=90)


def _fetch(repository: str, path: str, target: Path) -> Path:
    """One folder of a repository."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as clone:
        _git("clone", "--depth=1", "--filter=blob:none", "--sparse", f"{GITHUB}/{repository}", clone)
        _git("-C", clone, "sparse-checkout", "set", path)
        return Path(clone, path).rename(target)


def _git(*arguments: str) -> None:
    if not shutil.which("git") or subprocess.run(["git", *arguments]).returncode:
        raise LmkError(f"`git {' '.join(arguments)}` failed; check that git is installed, and the network")


def _original(name: str, folder: Path) -> Path | None:
    kind, stem = Path(name).parent.name, Path(name).stem
    if kind == "pets":
        for split in "train", "validation", "test":
            try:
                return Path(urllib.request.urlretrieve(f"{OPEN_IMAGES}/{split}/{stem}.jpg", folder / stem)[0])
            except urllib.error.URLError:
                continue
        warn(f"{name} is no longer in Open Images; going on without it")
        return None
    if not (folder / kind).is_dir():
        _fetch(*(TOYS if kind == "toys" else HANDS), folder / kind)
    subject, number = stem.rsplit("-", 1) if kind == "toys" else stem.split("_", 1)
    return next((folder / kind / subject).glob(f"{number}.*"), None)


def convert_head(folder: Path, file: Path) -> None:
    """ICT-FaceKit's OBJ files as one table: the face's part of the mean, and each mode's difference from it."""
    mean, polygons = _read_obj(folder / "generic_neutral_mesh.obj")
    others = sorted(each for each in folder.glob("*.obj") if not each.stem.startswith(("generic", "Pupil")))
    identities = [each for each in others if each.stem.startswith("identity")]

    def changes(files: Sequence[Path]) -> np.ndarray:
        return np.stack([_read_obj(each)[0] - mean for each in files]).astype(np.float16)

    fans = [(each[0], *pair) for each in polygons for pair in pairwise(each[1:])]
    file.parent.mkdir(parents=True, exist_ok=True)
    np.savez(
        file,
        mean=mean,
        triangles=np.array([fan for fan in fans if max(fan) < len(mean)]),
        landmarks=json.loads((folder / "vertex_indices.json").read_bytes())["idx_to_landmark_verts"],
        identity=changes(identities[:_IDENTITIES]),
        expression=changes([each for each in others if each not in identities]),
    )


def _read_obj(file: Path) -> tuple[np.ndarray, list[list[int]]]:
    rows = [line.split() for line in file.read_text(encoding="utf-8").splitlines() if line[:2] in ("v ", "f ")]
    vertices = np.array([row[1:4] for row in rows if row[0] == "v"][:_FACE_VERTICES], np.float32)
    return vertices, [[int(corner.partition("/")[0]) - 1 for corner in row[1:]] for row in rows if row[0] == "f"]
