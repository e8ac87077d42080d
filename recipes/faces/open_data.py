"""The photos whose terms allow any use, in the folders that ``downloads`` fills."""

import csv
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from PIL import Image

from lmk.errors import require
from recipes.faces.head_model import HeadModel
from recipes.faces.mesh_teacher import MeshTeacher
from recipes.faces.work import Work, is_held_out

SCENES = Path(__file__).with_name("scenes.csv")  # the photos of pets, toys and hands
EVEN_JAW = [step / 8 for step in range(9)]  # until the last round, labels are evenly spaced along the jaw
_PORTRAITS_LICENCE = b"Attribution 3.0 Unported (CC BY 3.0)"
_HELD_OUT = 6  # one in so many photos without a face


@dataclass(frozen=True)
class OpenData:
    root: Path
    work: Work

    @cached_property
    def head(self) -> HeadModel:
        return HeadModel(self.root / "face3d/face.npz")

    @cached_property
    def teacher(self) -> MeshTeacher:
        return MeshTeacher(jaw_shares=EVEN_JAW)

    @cached_property
    def fairface(self) -> list[Path]:
        return sorted(self.photos("fairface/fair_face/train"), key=lambda photo: int(photo.stem))

    @cached_property
    def portraits(self) -> list[Path]:
        """Only those whose metadata gives the licence."""
        photos = self.photos("portraits/www/docs/images/mpsL")
        return [photo for photo in photos if _PORTRAITS_LICENCE in photo.read_bytes()]

    def faceless(self, held_out: bool = False) -> dict[str, list[Path]]:
        """Photos without a human face, by their kind. Those of one product or toy are held out together."""
        names = self.work.kept("faceless", self._screened)
        with SCENES.open(encoding="utf-8") as file:
            for row in csv.DictReader(file):
                if (self.root / "scenes" / row["image"]).is_file():
                    names.setdefault(row["image"].partition("/")[0], []).append(f"scenes/{row['image']}")

        def subject(kind: str, name: str) -> str:
            return {"groceries": Path(name).parent.name, "toys": name.rpartition("-")[0]}.get(kind, name)

        return {
            kind: [self.root / name for name in some if is_held_out(subject(kind, name), _HELD_OUT) == held_out]
            for kind, some in names.items()
        }

    def _screened(self) -> dict[str, list[str]]:
        folders = {"flowers": "flowers/flower_photos", "groceries": "groceries/dataset/train"}
        return {
            kind: [
                photo.relative_to(self.root).as_posix()
                for photo in self.photos(folder)
                if not self.teacher.sees_a_face(Image.open(photo).convert("RGB"))
            ]
            for kind, folder in folders.items()
        }

    def photos(self, folder: str) -> list[Path]:
        photos = sorted((self.root / folder).rglob("*.jp*g"))
        require(photos, f"{self.root / folder}: no photos here; run again with --download")
        return photos
