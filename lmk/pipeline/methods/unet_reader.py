"""From crops to landmarks, for ``model=unet``: heat maps propose, and a tree DP chooses among their peaks."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from lmk.features.constants import WHITE
from lmk.features.framing import CROP_STEP, Crop
from lmk.features.unet import STRIDE
from lmk.geometry import scale_of, transform
from lmk.heatmap.unet.network import Ballot, HeatmapUNet
from lmk.pruning.tree import Tree
from lmk.shapes import ScoredShapes
from lmk_runtime.networks.centres import with_odds

_FREEDOM = 4  # degrees, of an edge's Student's t: a limb may always be somewhere that no label has shown
_LENIENCE = 2  # a factor on the odds, since vague landmarks have wide peaks
_HIDDEN_ERROR = 0.15  # sizes, of a guess
_LEAST_SPREAD, _SHIFT = 3, 10  # pixels: by which any point strays, and by which the whole shape does
_SHRINKAGE = 0.15  # of the correlations behind a guess, since few frames show many by chance
_GUESSED = 0.25  # the visibility under which a point gives way to its guess
# In a turned crop the network knows where each landmark belongs, and strong edges would only forbid rare postures.
_EDGE_WEIGHTS = {True: 0.4, False: 2.0}  # by whether it is oriented
_TOGETHER, _SELDOM = 1.5 * STRIDE, 0.05  # two landmarks that seldom come within so many pixels do not share a peak
_CLAIM_WEIGHT, _SUREST_CLAIM = 1.5, 0.98


class UNetReader(nn.Module):
    """All of it is tensor ops with no branch on a value, so the model's ONNX graph is a trace of ``read``.

    Args:
        oriented: whether it turns each crop by its pose's roll.
        shown: how many landmarks even a partly hidden instance shows. Only the surest so many make its score.
    """

    def __init__(self, network: HeatmapUNet, tree: Tree, oriented: bool, shown: int) -> None:
        super().__init__()
        self.network, self.tree, self.oriented, self.shown = network, tree, oriented, shown
        count, ends = len(tree.edges) + 1, torch.tensor(tree.edges, dtype=torch.long, device="cpu").view(-1, 2).T
        self.edge_ends: Tensor = nn.Buffer(ends, persistent=False)  # children and parents
        # In pixels, a child is expected at its parent's place times the edge's slopes, plus its mean.
        self.edge_slopes: Tensor = nn.Buffer(torch.zeros(count - 1, 2, 2))
        self.edge_means: Tensor = nn.Buffer(torch.zeros(count - 1, 1, 2))
        self.edge_whitening: Tensor = nn.Buffer(torch.zeros(count - 1, 2, 2))
        self.rivals: Tensor = nn.Buffer(torch.zeros(count, 1, count))  # 1 for the pairs that do not share a peak
        self.usual: Tensor = nn.Buffer(torch.zeros(count, 2))  # the mean shape, in pixels
        self.guesses: Tensor = nn.Buffer(torch.zeros(2 * count, 2 * count))  # each offset from that, from the others'
        self.guessed: Tensor = nn.Buffer(torch.tensor(_GUESSED))
        self.error_scales: Tensor = nn.Buffer(torch.ones(count))

    @classmethod
    def learn(cls, network: HeatmapUNet, shapes: Tensor, seen: Tensor, oriented: bool) -> "UNetReader":
        """With the Chow-Liu tree of ``(N, K, 2)`` shapes, in their poses' units. ``seen`` is ``(N, K)``."""
        shown, count = min(int(seen.sum(1).float().quantile(0.02)), math.ceil(seen.shape[1] / 2)), shapes.shape[1]
        shapes = shapes.double() * network.scale
        usual, offsets = shapes.mean(0), (shapes - shapes.mean(0)).flatten(1)
        scatter = offsets.T @ offsets / len(shapes)
        slack = _LEAST_SPREAD**2 * torch.eye(2 * count) + _SHIFT**2 * torch.eye(2).repeat(count, count)
        own = _diagonal_blocks(scatter + slack)
        blocks = (scatter + slack).view(count, 2, count, 2).transpose(1, 2)  # by parent, and then by child
        slopes = own.inverse()[:, None] @ blocks
        spreads = own - blocks.mT @ slopes + torch.eye(count)[..., None, None] * own
        tree = Tree.spanning(spreads.logdet() - own.logdet(), int(own.logdet().argmin()))

        reader = cls(network, tree, oriented, max(shown, 1))
        children, parents = reader.edge_ends
        reader.edge_slopes.copy_(slopes[parents, children])
        reader.edge_means.copy_(usual[children, None] - usual[parents, None] @ slopes[parents, children])
        reader.edge_whitening.copy_(torch.linalg.cholesky(spreads[parents, children].inverse()))
        together = torch.stack([(shapes - each[:, None]).norm(dim=2) < _TOGETHER for each in shapes.unbind(1)])
        reader.rivals.copy_(together.float().mean(1, keepdim=True) < _SELDOM)
        precision = (scatter.lerp(scatter.diag().diag(), _SHRINKAGE) + slack).inverse()
        reader.guesses.copy_(
            torch.eye(2 * count) - precision @ torch.block_diag(*_diagonal_blocks(precision).inverse())
        )
        reader.usual.copy_(usual)
        return reader.to(network.vote_bias.device)

    @property
    def crop(self) -> Crop:
        """The upright crops that it takes. A turned picture must fit inside."""
        side = CROP_STEP * math.ceil((math.hypot if self.oriented else max)(*self.network.size) / CROP_STEP)
        return Crop(side / self.network.scale, side)

    def forward(self, crops: Tensor, poses: Tensor) -> ScoredShapes:
        """Of int16 crops around ``(N, 2, 3)`` poses' centres, with ``network.scale`` pixels to a pose's unit."""
        pictures = crops.float() / WHITE
        if self.oriented:
            pictures = self._turned(pictures, poses[:, :, :2] / scale_of(poses)[:, None, None])
        return self.read(pictures, poses)

    def read(self, pictures: Tensor, poses: Tensor) -> ScoredShapes:
        """Of pictures from 0 to 1 that lie along their poses' axes. It sees the middle of larger ones."""
        (height, width), scale = self.network.size, self.network.scale
        top, left = (pictures.shape[1] - height) // 2, (pictures.shape[2] - width) // 2
        found = self.network.candidates(pictures[:, top : top + height, left : left + width])
        places, errors = found.settled(choice := self.choose(found))
        places = self.with_guesses(places, found.visibility)
        points = transform(torch.cat([poses[:, :, :2] / scale, poses[:, :, 2:]], 2), places)
        errors = (errors * self.error_scales / scale + _HIDDEN_ERROR * (1 - found.visibility)) * scale_of(poses)[
            :, None
        ]
        # What is no animal may pass for visible, but gives no clear peaks.
        sure = (found.visibility * found.support.gather(2, choice[..., None])[..., 0]).topk(self.shown).values.mean(1)
        return ScoredShapes(points, with_odds(sure, _LENIENCE), errors, found.visibility, found.identities)

    def choose(self, found: Ballot) -> Tensor:
        """``(N, K)``: the best shape's candidates. Unlike pruning's DP, this one's edges are no quadratics.

        All edges pass their messages at once, in a round for each level, since a runtime pays for every operation.
        """
        beliefs = unary = self._unary(found)
        if not self.tree.edges:
            return unary.argmax(2)
        (children, parents), root = self.edge_ends.unbind(), self.tree.root
        below = (found.places[:, children] - self.edge_means) @ self.edge_whitening
        above = found.places[:, parents] @ (self.edge_slopes @ self.edge_whitening)
        squares = above.square().sum(3)[..., None] + below.square().sum(3)[:, :, None] - 2 * above @ below.mT
        weight = -_EDGE_WEIGHTS[self.oriented] * (_FREEDOM / 2 + 1)
        # A hidden landmark's peaks are noise, and must not drag its neighbours.
        trust = found.visibility[:, children].minimum(found.visibility[:, parents]) * weight
        pairs = trust[..., None, None] * (1 + squares.clamp(min=0) / _FREEDOM).log()
        landmarks = torch.arange(unary.shape[1], device=unary.device)[:, None]
        to_parents, senders = (landmarks == parents).float(), children[:, None]
        for _ in range(self.tree.depth):
            options = pairs + beliefs[:, senders]  # (N, K - 1, the parent's C, the child's C)
            beliefs = unary + to_parents @ options.amax(3)
        best = beliefs[:, root : root + 1].argmax(2, keepdim=True)
        rows = torch.cat([children, parents[-1:]]).argsort()  # each landmark's edge; the root is its own parent
        pointers = torch.cat([options.argmax(3), best.expand(-1, -1, unary.shape[2])], 1)[:, rows]
        choice, parents = pointers[..., :1], torch.cat([parents, parents[-1:]])[rows]
        for _ in range(self.tree.depth):
            choice = pointers.gather(2, choice[:, parents])
        return choice[..., 0]

    def with_guesses(self, places: Tensor, visibility: Tensor) -> Tensor:
        """A hidden landmark has no peak of its own, so it goes where the others expect it."""
        trust = (visibility / self.guessed).clamp(max=1)[..., None]
        offsets = (places - self.usual) * trust
        return self.usual + offsets + (1 - trust) * (offsets.flatten(1) @ self.guesses).unflatten(1, (-1, 2))

    def _unary(self, found: Ballot) -> Tensor:
        """``(N, K, C)``. Limbs look alike, so a peak counts for less where another landmark has its best."""
        support, best = found.support, found.places[:, None, :, 0].mT
        squares = (
            found.places.square().sum(3, keepdim=True) + best.square().sum(2, keepdim=True) - 2 * found.places @ best
        )
        claims = (_SUREST_CLAIM * support[..., 0] * found.visibility)[:, None, None] * self.rivals
        taken = claims * (squares / (-2 * STRIDE**2)).clamp(-30, 0).exp()
        return support.log() + _CLAIM_WEIGHT * (1 - taken).log().sum(3)

    def _turned(self, pictures: Tensor, turns: Tensor) -> Tensor:
        """The grid is built a whole row at a time, since ONNX Runtime is slow to broadcast over pairs."""
        (height, width), device = self.network.size, pictures.device
        x, y = ((torch.arange(side, device=device) * 2 + 1 - side) / self.crop.size for side in (width, height))
        across, down = (x[:, None] * turns[:, None, :, 0]).flatten(1), turns[:, :, 1].repeat(1, width)
        grid = (across[:, None] + y[:, None] * down[:, None]).unflatten(2, (width, 2))
        return functional.grid_sample(pictures[:, None], grid, padding_mode="border", align_corners=False)[:, 0]


def _diagonal_blocks(matrix: Tensor) -> Tensor:
    """``(K, 2, 2)``, of a ``(2 K, 2 K)`` matrix."""
    return matrix.unflatten(0, (-1, 2)).unflatten(2, (-1, 2)).diagonal(dim1=0, dim2=2).permute(2, 0, 1)
