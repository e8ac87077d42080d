import numpy as np
import pytest
import torch

import lmk
from lmk.annotations.formats.records import Details
from lmk.workflows.evaluate.crowds import id_switches, mean_average_precision


def test_the_mean_average_precision_is_cocos():
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    torch.manual_seed(0)
    images, labels, results = [], [], []
    for image in range(12):
        truth = torch.rand(3, 5, 2) * 80 + torch.rand(3, 1, 2) * 200
        found = truth[torch.randint(3, [image % 5])]
        found, scores = found + torch.randn(found.shape) * 3 * torch.rand(len(found), 1, 1), torch.rand(len(found))
        truth[0, 2] = torch.nan
        images.append((truth, found, scores))
        for points in truth.numpy():
            size, seen = np.nanmax(points, 0) - np.nanmin(points, 0), np.isfinite(points[:, :1])
            entry = {
                "id": len(labels) + 1,
                "area": size.prod(),
                "bbox": [0, 0, *size],
                "iscrowd": 0,
                "num_keypoints": 4,
            }
            keypoints = np.nan_to_num(np.hstack([points, 2 * seen])).ravel().tolist()
            labels.append(entry | {"image_id": image, "category_id": 1, "keypoints": keypoints})
        for points, score in zip(found.numpy(), scores.tolist(), strict=True):
            keypoints = np.hstack([points, np.ones((5, 1))]).ravel().tolist()
            results.append({"image_id": image, "category_id": 1, "keypoints": keypoints, "score": score})
    coco = COCO()
    coco.dataset = {
        "info": {},
        "images": [{"id": n} for n in range(12)],
        "annotations": labels,
        "categories": [{"id": 1}],
    }
    coco.createIndex()
    judge = COCOeval(coco, coco.loadRes(results), "keypoints")
    judge.params.kpt_oks_sigmas = np.full(5, 0.025)
    judge.evaluate(), judge.accumulate(), judge.summarize()
    assert 0.1 < judge.stats[0] < 0.9 and mean_average_precision(images) == pytest.approx(judge.stats[0], abs=1e-3)


@pytest.mark.parametrize(("step", "switches"), [(1, 2), (500, None)])
def test_switches_are_counted_in_the_order_of_the_frames_if_those_are_close(step, switches):
    data = lmk.Annotations([f"clip/img{step * n}.png" for n in (10, 8, 9, 11) for _ in "ab"], torch.zeros(8, 1, 2))
    data.details = [Details(individual=name) for name in "ab"] * 4
    assert id_switches(data, [1, 0, 0, 1, None, 1, 1, 0]) == switches
