import torch

from lmk.augment.photometric import Photometric
from lmk.features.constants import WHITE
from lmk.features.framing import Crop
from lmk.regression.neural.augmentation import Augmenter
from lmk.regression.neural.optimizer import dequantize, init_mlp, quantize
from lmk.regression.neural.whitening import Whitening
from lmk.regression.settings import Augmentation
from lmk.training.distributed import Distributed
from lmk.training.examples import Examples
from lmk.training.initial_shapes import Jitter
from lmk.training.run import Run
from recipes.faces import visibility

CROP = Crop(2, 128)
PIXELS = torch.stack(torch.meshgrid(torch.arange(200), torch.arange(200), indexing="xy"), 2)


def augmented(images, points, settings, generator):
    count = len(points)
    boxes = torch.tensor([[50.0, 50, 150, 150]] * count)
    examples = Examples(images, boxes, points, torch.arange(count), None, torch.ones(count))
    augmenter = Augmenter(examples, CROP, settings, torch.arange(0), Run(torch.device("cpu"), 0, 1e9))
    return augmenter.augmented(torch.arange(count), generator)


def test_labels_follow_the_picture_through_every_deformation():
    generator = torch.Generator().manual_seed(0)
    points = torch.tensor([[70.0, 70], [130, 75], [100, 135], [80, 110]]) + 6 * torch.randn(
        8, 4, 2, generator=generator
    )
    images = [(-(PIXELS - shape[0]).square().sum(2) / 8).exp()[None] for shape in points]
    settings = Augmentation(Jitter(0.1, 0.2, 40, 0.1), Photometric(0, 0, 0, 0), 1, 0.015, 0, shape_deformation=0.5)
    batch = augmented(images, points, settings, generator)
    weights = (batch.crops.float() - 300).clamp(min=0)[..., None]
    spots = (weights * PIXELS[:128, :128]).sum((1, 2)) / weights.sum((1, 2))
    assert (spots - CROP.to_pixels(batch.truth[:, 0])).norm(dim=1).max() < 0.2


def test_truncation_repeats_one_line_outward_and_spares_most_of_the_shape():
    generator = torch.Generator().manual_seed(0)
    points = torch.tensor([[50.0, 50], [150, 50], [100, 150]]) + torch.randn(24, 3, 2, generator=generator)
    images, plain = [torch.rand(1, 200, 200, generator=generator)] * 24, (Jitter(0, 0, 0, 0), Photometric(0, 0, 0, 0))
    whole, cut = (
        augmented(images, points, Augmentation(*plain, 0, 0, 0, truncation=share), generator.manual_seed(0)).crops
        for share in (0, 1)
    )
    edges = [cut.rot90(turns, [1, 2])[:, :25] for turns in range(4)]
    repeats = torch.stack([edge.diff(dim=1).abs().amax((1, 2)) < 9 for edge in edges])
    assert (repeats.sum(0) == 1).all() and repeats.any(1).all()
    assert (whole - cut)[:, 61:67, 61:67].abs().max() < 9


def test_a_quantized_mlp_computes_what_it_did_in_training():
    generator = torch.Generator().manual_seed(0)
    features, offsets = torch.rand(300, 2, 128, generator=generator), torch.randn(300, 3, 2, generator=generator) / 16
    whitening = Whitening.of(features, 20, Distributed())
    mlp = init_mlp(whitening, torch.tensor([0, 2]), 3, 8, 16, generator)
    with torch.no_grad():
        for weight in mlp.parameters():
            weight += 0.1 * torch.randn(weight.shape, generator=generator)
        expected = 3 * mlp(whitening(features), offsets)
    assert (quantize(mlp, whitening, 3)(features, offsets) - expected).norm() < 0.02 * expected.norm()
    with torch.no_grad():
        again = 2 * dequantize(quantize(mlp, whitening, 3), whitening, 2)(whitening(features), offsets)
    assert (again - expected).norm() < 0.02 * expected.norm()


def test_a_point_counts_as_covered_where_its_pixel_has_changed():
    generator, count = torch.Generator().manual_seed(0), 48
    points = 50 + 100 * torch.rand(68, 2, generator=generator).expand(count, -1, -1)
    boxes, images = torch.tensor([[50.0, 50, 150, 150]] * count), [torch.full((1, 200, 200), 255).byte()] * count
    examples = Examples(images, boxes, points, torch.arange(count), None, torch.ones(count))
    settings = Augmentation(Jitter(0, 0, 0, 0), Photometric(0, 0, 0, 0, face_coverings=1), 0, 0, 0)
    augmenter = Augmenter(examples, CROP, settings, torch.arange(0), Run(torch.device("cpu"), 0, 1e9))
    batch, changes, _ = augmenter.with_changes(torch.arange(count), generator)
    uncovered = visibility.uncovered(changes, CROP.to_pixels(batch.truth))
    x, y = CROP.to_pixels(batch.truth).round().long().unbind(2)
    shades = batch.crops[torch.arange(count)[:, None], y, x] / WHITE
    assert (uncovered < 0.01).float().mean() > 0.03 and (shades[uncovered < 0.01] < 0.99).float().mean() > 0.9
    assert shades[uncovered > 0.999].min() > 0.99


def test_instances_are_drawn_by_their_weights():
    points, generator = 50 + 100 * torch.rand(3, 4, 2, generator=torch.Generator().manual_seed(0)), torch.Generator()
    boxes, images = torch.tensor([[50.0, 50, 150, 150]] * 3), [torch.ones(1, 200, 200)] * 3
    examples = Examples(images, boxes, points, torch.arange(3), None, torch.ones(3), weights=torch.tensor([1.0, 0, 3]))
    settings = Augmentation(Jitter(0, 0, 0, 0), Photometric(0, 0, 0, 0), 0, 0, 0)
    augmenter = Augmenter(examples, CROP, settings, torch.arange(0), Run(torch.device("cpu"), 0, 1e9))
    assert augmenter.choose(40, generator).bincount().tolist() == [10, 0, 30]
