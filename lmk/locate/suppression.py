"""Non-maximum suppression (NMS) in a batch of frames."""

import torch
from torch import Tensor
from torch.nn import functional

from lmk.backend import kernels_for
from lmk.features.kernels.twins import Twins
from lmk.geometry import box_iou, nms


def suppress(boxes: Tensor, scores: Tensor, overlap: float, most: int | None) -> Tensor:
    """Suppress with the device's fused kernel. ``suppress_reference`` defines the result.

    If ``most`` is None, the result is as wide as the fullest frame needs. Finding that out waits for the device.
    """
    if not scores.numel():
        return scores.new_full([len(scores), most or 0], -1, dtype=torch.long)
    arguments, device = (boxes, scores, overlap, most or scores.shape[1]), boxes.device
    if most and kernels_for(device) != "core":
        return SUPPRESSION(device, *arguments)
    kept = SUPPRESSION.attempt(device, lambda: SUPPRESSION.kernel(*arguments))
    kept = _suppress_in_core(*arguments) if kept is None else kept
    return kept if most else kept[:, : int((kept >= 0).sum(1).max())]


def _suppress_in_core(boxes: Tensor, scores: Tensor, overlap: float, most: int) -> Tensor:
    frames = []
    for frame_boxes, frame_scores in zip(boxes.cpu(), scores.cpu(), strict=True):
        rows = (frame_scores > -torch.inf).nonzero()[:, 0]
        kept = rows[nms(frame_boxes[rows], frame_scores[rows], overlap)][:most]
        frames.append(functional.pad(kept, [0, most - len(kept)], value=-1))
    return torch.stack(frames).to(boxes.device)


def suppress_reference(boxes: Tensor, scores: Tensor, overlap: float, most: int) -> Tensor:
    """``(B, most)``: the numbers of the boxes that each frame keeps, best first, and then -1.

    Args:
        boxes: ``(B, n, 4)``.
        scores: ``(B, n)``, with -inf where there is no box. Of equal scores, the first is the better.
        overlap: a box is dropped if its intersection over union with a kept one is greater.
    """
    kept = []
    for _ in range(most):
        score, best = scores.max(1, keepdim=True)
        kept.append(best.masked_fill(score == -torch.inf, -1))
        beaten = box_iou(boxes.gather(1, best[..., None].expand(-1, -1, 4))[:, 0], boxes) > overlap
        scores = scores.masked_fill(beaten, -torch.inf).scatter(1, best, -torch.inf)
    return torch.cat(kept, 1)


def take(values: Tensor, kept: Tensor, padding: float) -> Tensor:
    """``(B, m, …)``: those of ``(B, n, …)`` values that ``(B, m)`` numbers name. A number of -1 gives the padding."""
    padded = torch.cat([values.new_full([len(values), 1, *values.shape[2:]], padding), values], 1)
    return padded[torch.arange(len(kept), device=kept.device)[:, None], kept + 1]


def _examples(generator: torch.Generator) -> list[tuple]:
    """Whole coordinates keep every overlap clear of the limit."""
    corners = torch.randint(0, 14, (2, 150, 2), generator=generator).float()
    scores = torch.randint(0, 90, (2, 150), generator=generator).float()
    scores[1, 5:] = -torch.inf
    return [(torch.cat([corners, corners + 12], 2), scores, 0.2501, most) for most in (3, 16)]


SUPPRESSION = Twins("NMS", "lmk.locate.kernels.suppression_triton.suppress", suppress_reference, _examples, 0)
