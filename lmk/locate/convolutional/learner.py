"""A network while it learns: its weights in floating point, its optimizer, and its quantization at the end."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from lmk.augment.transfers import upload
from lmk.backend import fast_products
from lmk.features.constants import WHITE
from lmk.locate.convolutional.network import MOST_ACTIVATION, OUTPUTS, Convolution, Network, apply_head
from lmk.training.batching import Batcher
from lmk.training.descent import Step, descend
from lmk.training.muon import Muon

_GAIN = 8.0  # from pictures that run from 0 to 1, to inputs that vary by about 1
_FLOOR = (0.25 * _GAIN / 255) ** 2
_POSE_WEIGHTS = 2.5, 2.5, 2.0, 2.0  # in the loss, beside the logit's 1
_OUTPUT_GAINS = 1.0, 0.15, 0.15, 0.2, 0.5  # a pose's changes are small beside a logit
_FLAT_LOGIT = -4.0  # where the bias begins. A flat window gets the bias alone
_HEAD_LR = 0.15  # of the kernels'
_HEADROOM = 3  # the most that an activation can hold, over the largest that was seen


class NetworkLearner:
    """Its kernels are trained by Muon: each step is orthogonalised, and each kernel is kept at a length of 1.

    Args:
        layers: the side of each one's kernels, its stride, and its channels.
    """

    def __init__(
        self, layers: Sequence[tuple[int, int, int]], lr: float, generator: torch.Generator, device: torch.device
    ) -> None:
        self._strides, self._kernels, channels = [stride for _, stride, _ in layers], list[Tensor](), 1
        for side, _, outputs in layers:
            self._kernels.append(upload(torch.randn(outputs, side, side, channels, generator=generator), device))
            channels = outputs
        self._normalise()
        self._weight, self._bias = torch.zeros(OUTPUTS, channels, device=device), torch.zeros(OUTPUTS, device=device)
        self._bias[0], self._weight[0] = _FLAT_LOGIT, -1.7 * _FLAT_LOGIT / channels  # other windows begin near 0
        self._gains = upload(torch.tensor(_OUTPUT_GAINS), device)
        self._pose_weights = upload(torch.tensor(_POSE_WEIGHTS), device)
        for each in self.parameters():
            each.requires_grad_()
        fused = device.type == "cuda" or None  # for two small tensors, only a GPU gains
        head = torch.optim.Adam([self._weight, self._bias], _HEAD_LR * lr, (0.9, 0.98), fused=fused)
        self._optimizers = Muon(self._kernels, lr), head
        self._optimizers[0].register_step_post_hook(lambda *_: self._normalise())

    def start_from(self, network: Network) -> None:
        for kernels, layer in zip(self._kernels, network, strict=True):
            kernels.copy_(layer.codes)
        self._normalise()
        self._weight.copy_(network.weight / self._gains[:, None])
        self._bias.copy_(network.bias / self._gains)

    def parameters(self) -> list[Tensor]:
        return [*self._kernels, self._weight, self._bias]

    def __call__(self, pictures: Tensor) -> Tensor:
        """As ``Network.forward``, of pictures from 0 to 1."""
        with fast_products(pictures.device):
            features = self._activations(pictures)[-1]
        return apply_head(features.float(), self._weight, self._bias, _FLOOR) * self._gains

    def learn(self, steps: Iterable[Step], batcher: Batcher) -> None:
        """A step's first n windows hold an instance, whose pose differs from theirs by the ``(n, 4)`` targets."""
        descend("training the locator", self, self._loss, self._optimizers, steps, batcher)

    def _loss(self, outputs: Tensor, changes: Tensor) -> Tensor:
        outputs = outputs[:, 0, 0]
        labels = (torch.arange(len(outputs), device=outputs.device) < len(changes)).float()
        gaps = functional.smooth_l1_loss(outputs[: len(changes), 1:], changes, reduction="none", beta=0.05)
        loss = functional.binary_cross_entropy_with_logits(outputs[:, 0], labels)
        return loss + (gaps * self._pose_weights).sum() / max(gaps.numel(), 1)

    def quantized(self, windows: Tensor) -> Network:
        """With 8-bit weights. Each layer's outputs are scaled by the largest that these windows give."""
        layers, unit = list[Convolution](), _GAIN / WHITE  # what 1 stands for
        for kernels, stride, seen in zip(self._kernels, self._strides, self._activations(windows), strict=True):
            steps = kernels.flatten(1).abs().amax(1) / 126
            exact = kernels.flatten(1) / steps[:, None]
            # Rounding the first layer's running sums keeps each kernel's total at 0.
            codes = exact.round() if layers else functional.pad(exact.cumsum(1).round(), [1, 0]).diff()
            before, unit = unit, (_HEADROOM * float(seen.max()) + 1e-6) / MOST_ACTIVATION
            layers.append(Convolution(codes.view_as(kernels).to(torch.int8), steps * (before / unit), stride))
        floor = self._bias.new_full([1], _FLOOR / unit**2)
        return Network(layers, self._weight * self._gains[:, None], self._bias * self._gains, floor)

    def _activations(self, pictures: Tensor) -> list[Tensor]:
        centred = pictures - pictures.mean((1, 2), keepdim=True)  # or bfloat16 would round away a faint contrast
        layers = [(centred * _GAIN)[..., None].permute(0, 3, 1, 2)]  # channels last, which is quicker
        for kernels, stride in zip(self._kernels, self._strides, strict=True):
            if layers[-1].shape[2:] == kernels.shape[1:3]:  # as a product of matrices, it is five times as quick
                sums = (layers[-1].permute(0, 2, 3, 1).flatten(1) @ kernels.flatten(1).T)[..., None, None]
            else:
                sums = functional.conv2d(layers[-1], kernels.permute(0, 3, 1, 2), stride=stride)
            layers.append(sums.relu_())
        return layers[1:]

    def _normalise(self) -> None:
        self._kernels[0] -= self._kernels[0].mean((1, 2, 3), keepdim=True)
        for kernels in self._kernels:
            kernels /= kernels.square().sum((1, 2, 3), keepdim=True).sqrt()
