"""Small inputs that several tests share."""

from pathlib import Path

import numpy as np
import torch
import yaml
from PIL import Image

from lmk.datasets.sets import Custom
from lmk.geometry import affine

ROOT = Path(__file__).parents[2]
QUICK = [
    "model.patches=[0.5,0.3,0.2]",
    "model.initial_shapes.at_least=0",
    "model.initial_shapes.per_image=8",
    "model.ridges=[0.1,1]",
]
QUICK_PRUNING = [
    "model.side=48",
    "model.initial_shapes.at_least=0",
    "model.initial_shapes.per_image=4",
    "model.s1.window=15",
]
QUICK_PRUNING += ["model.s1.levels=[6,12]", "model.s1.features=120", "model.s1.keep=16", "model.s3.patches=[12]"]
QUICK_PRUNING += ["model.s2.regularisation=0.01", "model.s3.regularisation=0.01"]
QUICK_NEURAL = [
    "model.crop=96",
    "model.patches=[0.6,0.35,0.2]",
    "model.sampling_points=[8,18,18]",
    "model.local_widths=[8,8,8]",
]
QUICK_NEURAL += [
    "model.widths=[48,48,48]",
    "model.samples=[1000,800,800]",
    "model.optimizer={dimensions:24,epochs:8,mixup:0,cutmix:0,noise:0.1,dropout:0.1}",
    "model.optimizer.batch_size=64",
]
QUICK_NEURAL += [
    "model.confidence={samples:600,negatives:1200,local_width:6,width:32,optimizer:{batch_size:64,dimensions:24}}",
    "model.optimizer.lr=0.006",
]
QUICK_NEURAL += ["model.locator.network={samples:5000,lr:0.1,noise:0.1,refinement:[16,16,16,32,32]}"]
QUICK_NEURAL += ["model.locator.network.photometric={blur:0.5,occlusion:0,shadows:0}"]
QUICK_FINETUNE = [
    "model.samples=100",
    "model.patches=[0.3]",
    "model.dimensions=12",
    "model.initial_shapes.at_least=200",
]
QUICK_FINETUNE += ["model.confidence={samples:120,negatives:120,width:16,optimizer:{batch_size:64,dimensions:16}}"]
QUICK_HYBRID = [*QUICK_NEURAL, "model.anchors=5", *(each.replace("model.", "model.pruner.") for each in QUICK_PRUNING)]


def custom_set(**keys):
    """``data=custom`` with these keys."""
    return Custom(**yaml.safe_load((ROOT / "conf/data/custom.yaml").read_bytes()) | keys)


def pts_text(points):
    rows = "".join(f"{x + 1!r} {y + 1!r}\n" for x, y in points)
    return f"version: 1\nn_points: {len(points)}\n{{\n{rows}}}\n"


def write_folder(folder, data, boxes=True):
    folder.mkdir(parents=True, exist_ok=True)
    for number, (image, points) in enumerate(zip(data.images, data.points.tolist(), strict=True)):
        Image.fromarray(image).save(folder / f"{number:03}.png")
        (folder / f"{number:03}.pts").write_text(pts_text(points))
    if boxes:
        rows = [f"{number:03}.png," + ",".join(map(repr, box)) for number, box in enumerate(data.boxes.tolist())]
        (folder / "boxes.csv").write_text("\n".join(["image,x0,y0,x1,y1", *rows]))
    return folder


def crop_case(channels, dtype, layout):
    """Windows that enlarge, shrink, cross each edge, and miss the image."""
    generator = torch.Generator().manual_seed(0)
    images = torch.randint(0, 256, (3, channels, 45, 61), generator=generator, dtype=torch.uint8)
    images = images if dtype == torch.uint8 else images / 255
    if layout == "interleaved":
        images = images.contiguous(memory_format=torch.channels_last)
    elif layout == "strided":
        images = images[:, :, 1::2, ::3]
    windows = [[3.2, 5.7, 0.3], [-0.5, -0.5, 1], [-9.1, 12.3, 1.37], [20, -30, 3.9], [500, 500, 2], [-400, -400, 30]]
    return images, torch.tensor([0, 2, 1, 1, 0, 2]), torch.tensor(windows), 32


def hog_case(landmarks, spread):
    """Turned, scaled and mirrored frames. A wide spread puts points outside the crop."""
    generator = torch.Generator().manual_seed(0)
    crops = torch.randint(0, 32640, (3, 48, 48), generator=generator, dtype=torch.int16)
    frames = affine(torch.tensor([1, 0.7, -1.2, 0.1]), torch.full((4, 2), 23.3), torch.tensor([0, 0.4, 0.3, 0.9]))
    frames[3, 0, :2] *= -1
    points = (torch.rand(4, landmarks, 2, generator=generator) - 0.5) * spread
    return crops, torch.tensor([2, 0, 1, 2]), frames, points


WILD = [float("nan"), float("inf"), -float("inf"), 1e30, -1e30, 0.0]


def collage(data, placings, size=(300, 480)):
    """Instances pasted at (row, x, y, scale). Returns the picture, and their points and boxes in it."""
    picture, points, boxes = Image.new("RGB", size[::-1], (120, 120, 120)), [], []
    for row, x, y, scale in placings:
        side = round(128 * scale)
        picture.paste(Image.fromarray(data.images[row]).resize((side, side), Image.BILINEAR), (x, y))
        points.append((data.points[row] + 0.5) * side / 128 - 0.5 + torch.tensor([x, y]))
        boxes.append((data.boxes[row] + 0.5) * side / 128 - 0.5 + torch.tensor([x, y] * 2))
    return np.asarray(picture), torch.stack(points), torch.stack(boxes)


def rolled(image, points, degrees):
    """Clockwise about the image's centre."""
    turned = Image.fromarray(image).rotate(-degrees, Image.BILINEAR, fillcolor=(120, 120, 120))
    centre = (torch.tensor(turned.size) - 1) / 2
    places = torch.view_as_complex(points - centre) * complex(np.exp(1j * np.radians(degrees)))
    return np.asarray(turned), torch.view_as_real(places) + centre


def points_of(model, images, boxes):
    return torch.cat([found.points for found in model.predict(images, boxes)])


def fields_of(found):
    """Of a result, without the depths that a 2-D model lacks."""
    return [field for field in vars(found).values() if field is not None]


def assert_near(actual, expected, pixels=0.02):
    torch.testing.assert_close(actual, expected, atol=pixels, rtol=0)


def as_batch(data):
    return torch.from_numpy(np.stack(data.images)).permute(0, 3, 1, 2)
