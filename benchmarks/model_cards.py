"""Print the table of a face model's card: its errors on 300-W's test set, by head pose and by the face's size.

python benchmarks/model_cards.py face68 face68-fast --data FOLDER    # `mediapipe` measures that teacher
"""

import argparse
import math
import os

import torch
from matching import match_boxes
from PIL import Image
from torch import Tensor

import lmk
from lmk.datasets.face_sets import ThreeHundredW
from lmk.geometry import bounding_boxes, box_side
from lmk.io.images import to_picture, to_tensor
from lmk.workflows.train.model_labelling import load_teacher

COMMON = 554  # the first faces of the full test set; the others are its challenging part
ANGLES = {"yaw": (0, 15, 30), "pitch": (0, 10, 20), "roll": (0, 10, 20)}


def errors(name: str, data: lmk.Annotations) -> tuple[Tensor, Tensor]:
    """Each face's, from the photo alone and from its given box. It is NaN for a missed face, or with no such call."""
    label, located = load_teacher(name, "cpu").label, torch.full_like(data.points, torch.nan)
    for row, (image, box) in enumerate(zip(data.images, bounding_boxes(data.points), strict=True)):
        points = label(to_tensor(image))[0]
        if (match := int(match_boxes(box[None], bounding_boxes(points), 0.5))) >= 0:
            located[row] = points[match]
    given = torch.full_like(located, torch.nan)
    if name != "mediapipe":
        given = torch.cat([each.points for each in lmk.load(name, "cpu").predict(data.images, data.boxes)])
    units = (data.points[:, 45] - data.points[:, 36]).norm(dim=1) / 100
    return (located - data.points).norm(dim=2).mean(1) / units, (given - data.points).norm(dim=2).mean(1) / units


def shrunk(data: lmk.Annotations, side: int) -> lmk.Annotations:
    """With each photo scaled so that its face's box has this side."""
    pictures, scales = [], []
    for image, factor in zip(data.images, (side / box_side(data.boxes)).tolist(), strict=True):
        picture = to_picture(to_tensor(image))
        pictures.append(picture.resize([round(each * factor) for each in picture.size], Image.Resampling.LANCZOS))
        scales.append([pictures[-1].width / picture.width, pictures[-1].height / picture.height])
    scale = torch.tensor(scales)
    return lmk.Annotations(
        pictures, (data.points + 0.5) * scale[:, None] - 0.5, (data.boxes + 0.5) * scale.tile(2) - 0.5
    )


def groups(data: lmk.Annotations) -> dict[str, Tensor]:
    common = torch.arange(len(data)) < COMMON
    found = {"all": torch.ones_like(common), "common": common, "challenging": ~common}
    for (name, edges), angles in zip(ANGLES.items(), lmk.head_pose(data.points).abs().T, strict=True):
        for low, high in zip(edges, [*edges[1:], math.inf], strict=True):
            found[f"{name} {low}° to {high}°".replace("to inf°", "or more")] = (angles >= low) & (angles < high)
    return found


def print_row(title: str, located: Tensor, given: Tensor) -> None:
    figures = f"{located.isfinite().float().mean():.1%} | {located.nanmean():.2f} | {given.mean():.2f}"
    print(f"| {title} | {len(located)} | {figures.replace('nan', '–')} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--data", default=os.environ.get("LMK_DATA"), help="as data.root")
    parser.add_argument("--sizes", type=int, nargs="*", default=[64, 40, 24], help="of faces, in pixels")
    options = parser.parse_args()
    test = ThreeHundredW("300w", options.data, None).test_splits()["full"]
    small = {side: shrunk(test, side) for side in options.sizes}
    for model in options.models:
        print(f"\n{model}\n\n| faces | count | found | error when found | error from given boxes |\n{'|---' * 5}|")
        both = errors(model, test)
        for group, rows in groups(test).items():
            print_row(group, *(each[rows] for each in both))
        for side, faces in small.items():
            print_row(f"shrunk to {side} pixels", *errors(model, faces))
