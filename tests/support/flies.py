"""An untrained model of the size that ``unet`` takes for two flies in 1024 × 1024 frames. It is for counting."""

import lmk
from lmk.heatmap.unet.network import HeatmapUNet
from lmk.locate.centres.locator import CentreLocator
from lmk.locate.centres.network import CentreUNet
from lmk.pipeline.methods.unet import UNetMethod
from lmk.pipeline.methods.unet_reader import UNetReader
from lmk.pruning.tree import Tree
from lmk_runtime.networks.centres import Scales


def fly_model():
    network = HeatmapUNet([32, 48, 64, 96], [128, 144], 70, 13, 2)
    reader = UNetReader(network, Tree(tuple((k, 0) for k in range(1, 13))), True, 7)
    method = UNetMethod(reader, network.vote_bias.data[:, 0, :2].clone(), ["female", "male"])
    locator = CentreLocator(CentreUNet([16, 32, 48], True), Scales([70], [1024, 1024], 1, 2, False))
    return lmk.Landmarker(method, locator, lmk.Scheme(list("abcdefghijklm")), {}, None).sealed()
