"""The faces at rest that FairFace holds, and the pictures in which they act."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from recipes.faces.head_model import Heads
from recipes.faces.labels import with_icts_jaw
from recipes.faces.open_faces import OpenFaces
from recipes.faces.pasting import grey
from recipes.faces.puppets import Puppets
from recipes.faces.work import Faces, generator_for, is_held_out

_BLURRED = 0.3  # the share of the photos that are too blurred to act
_HELD_OUT = 8  # one in so many people validates, and another tests


@dataclass(frozen=True)
class Cast:
    faces: OpenFaces

    @cached_property
    def at_rest(self) -> Faces:
        """Those that face the camera with open eyes and closed lips, and do not smile."""

        def make() -> Faces:
            faces = with_icts_jaw(self.faces.trusted)
            heads, lids, lips, smile = self.look_of(faces)
            is_frontal = (heads.yaws.abs() < 0.25) & ((heads.pitches - heads.pitches.median()).abs() < 0.17)
            is_still = (lids > 0.53) & (lips < 0.22) & (smile < 1.87)
            return faces[is_frontal & is_still & faces.known.all(1)]

        return self.faces.data.work.faces("at-rest", make)

    def look_of(self, faces: Faces) -> tuple[Heads, Tensor, Tensor, Tensor]:
        """The heads and, in centimetres, the gap between the lids, that between the lips, and how wide the smile is."""
        heads = self.faces.data.head.fit(faces.points)
        x, y = (faces.points / heads.scales[:, None, None]).unbind(2)
        lids = (y[:, [41, 40, 47, 46]] - y[:, [37, 38, 43, 44]]).mean(1)
        return heads, lids, y[:, 66] - y[:, 62], (y[:, [62, 66]] - y[:, [48, 54]]).mean(1) + 0.3 * (x[:, 54] - x[:, 48])

    def acted(self, name: str, count: int, split: str = "train") -> tuple[Faces, Tensor]:
        """Pictures with the 70 points of ``Puppets.acted``, and their ``(count, 52)`` coefficients."""
        data = self.faces.data

        def make() -> dict[str, object]:
            people, generator = of_split(self.at_rest, split), generator_for(name)
            sharpness = torch.stack(
                [grey(photo)[0, 50:180, 50:180].float().diff().abs().mean() for photo in people.images]
            )
            people = people[sharpness > sharpness.quantile(_BLURRED)]
            files = [data.work.subfolder(name) / f"{number}.jpg" for number in range(count)]
            acts = Puppets(data.head, data.root / "face3d/face.npz").acted(
                people[torch.arange(count) % len(people)], generator
            )
            values, points = torch.empty(count, 52), torch.empty(count, 70, 2)
            for row, (picture, *truth) in enumerate(acts):
                values[row], points[row] = truth
                picture.save(files[row], quality=90)
            return {"faces": vars(Faces.of(files, points)), "values": values}

        kept = data.work.kept(name, make)
        return Faces(**kept["faces"]), kept["values"]


def of_split(faces: Faces, split: str) -> Faces:
    """Those whose photos are for ``train``, ``validation`` or ``test``."""
    names = [Path(image).name for image in faces.images]
    splits = [
        "test" if is_held_out(name, _HELD_OUT) else "validation" if is_held_out(name[::-1], _HELD_OUT) else "train"
        for name in names
    ]
    return faces[torch.tensor([each == split for each in splits])]
