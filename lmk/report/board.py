"""A run's TensorBoard events."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData
from torch import Tensor
from torch.utils.tensorboard import FileWriter, SummaryWriter
from torch.utils.tensorboard.summary import hparams

from lmk.io.files import encoded
from lmk.metrics import Evaluation, error_name, is_fraction
from lmk.pruning.detector_training import LevelBoosted
from lmk.pruning.training import ClassifierTrained
from lmk.regression.closed_form.samples import StageDiagnostics
from lmk.regression.closed_form.training import StageSolved
from lmk.report import candidates, charts
from lmk.scheme import Scheme

_SUFFIX = ".lmk"
_LARGEST_PNG = 300_000  # bytes; charts are smaller, and sheets of photos larger
_SCORES = {  # tags are for programs, so these words go into their descriptions
    "mean_error": "{error} ({unit})",
    "median_error": "median error ({unit})",
    "auc": "AUC of the CED, up to {threshold:g}",
    "failure_rate": "failure rate, above {threshold:g}",
}


class Board:
    """A step is a stage's number, with 0 for a cascade's start, or within a stage its learner, level or iteration."""

    def __init__(self, folder: Path) -> None:
        for stale in folder.glob(f"events.out.tfevents.*{_SUFFIX}"):  # an earlier attempt's would mix with ours
            stale.unlink()
        self._writer = SummaryWriter(str(folder), filename_suffix=_SUFFIX)
        assert self._writer.file_writer is not None
        self._file: FileWriter = self._writer.file_writer

    def close(self) -> None:
        self._writer.close()

    def error_by_stage(self, split: str, results: Mapping[str, Evaluation]) -> None:
        for step, result in enumerate(results.values(), 0 if "start" in results else 1):
            self._scalar(f"error_by_stage/{split}", result.mean_error, _described("mean_error", result), step)

    def observe(self, event: object, scheme: Scheme) -> None:
        """Take what a trainer tells."""
        if isinstance(event, StageSolved):
            self._diagnostics(event.number, event.diagnostics, event.mean, scheme)
        elif isinstance(event, LevelBoosted):
            for learners, loss in enumerate(event.losses, event.first_learner + 1):
                self._writer.add_scalar("s1/boosting_loss", loss, learners)
            self._writer.add_scalar("s1/recall_by_level", event.recall, event.number)
        elif isinstance(event, ClassifierTrained):
            for iteration, gap in enumerate(event.gaps, 1):
                self._writer.add_scalar(f"{event.stage}/bmrm_gap", gap, iteration)
            self._writer.add_scalar(f"{event.stage}/carry", event.carry)
            self._writer.add_scalar(f"{event.stage}/radius", event.radius)
            figure = candidates.score_against_deviation(event.shapes, event.stage)
            self.figure(f"{event.stage}/score_against_deviation", figure)

    def _diagnostics(self, step: int, diagnostics: StageDiagnostics, mean: Tensor, scheme: Scheme) -> None:
        count = len(diagnostics.components)
        for name, value in (diagnostics.choices | {"components": count}).items():
            self._writer.add_scalar(f"stage/{name}", value, step)
        self.figure("stage/covariance", charts.matrix(diagnostics.covariance, len(mean), f"Covariance, r{step}"), step)
        self.figure("stage/gamma", charts.matrix(diagnostics.gamma, len(mean), f"γ, r{step}"), step)
        title = f"{count} component{'s' * (count > 1)}, r{step}"
        self.figure(
            "stage/components_on_shape", charts.components_on_shape(mean, diagnostics.components, scheme, title), step
        )

    def figure(self, tag: str, picture: Figure | Image.Image, step: int = 0) -> bytes:
        """Returns it as a PNG, so that it need not be drawn or compressed again."""
        if isinstance(picture, Figure):
            (canvas := FigureCanvasAgg(picture)).draw()
            picture = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        png = encoded(picture, "PNG", compress_level=1)
        # TensorBoard's writer computes a checksum in pure Python, which takes a second for each large PNG.
        shown = png if len(png) <= _LARGEST_PNG else encoded(picture, "JPEG", quality=85, subsampling=0)
        image = {"height": picture.height, "width": picture.width, "encoded_image_string": shown}
        self._file.add_summary(Summary(value=[{"tag": tag, "image": image}]), step)
        return png

    def hyperparameters(self, settings: Mapping[str, str | float], results: Mapping[str, Evaluation]) -> None:
        scores = {f"{split}/{name}": getattr(result, name) for split, result in results.items() for name in _SCORES}
        words = {
            f"{split}/{name}": f"{split}: {_described(name, result)}"
            for split, result in results.items()
            for name in _SCORES
        }
        summaries = hparams(dict(settings), scores)  # add_hparams would start a second run
        plugin = summaries[0].value[0].metadata.plugin_data
        table = HParamsPluginData.FromString(plugin.content)
        for column in table.experiment.hparam_infos:
            column.differs = "." not in column.name  # it shows five columns at first, and these come before the rest
        for metric in table.experiment.metric_infos:
            metric.display_name = words[metric.name.tag]
        plugin.content = table.SerializeToString()
        for summary in summaries:
            self._file.add_summary(summary)
        for tag, score in scores.items():
            self._scalar(tag, score, words[tag])

    def _scalar(self, tag: str, value: float, description: str, step: int = 0) -> None:
        entry = {"tag": tag, "simple_value": value, "metadata": {"summary_description": description}}
        self._file.add_summary(Summary(value=[entry]), step)


def _described(score: str, result: Evaluation) -> str:
    unit = "a fraction of " * is_fraction(result.normaliser) + result.normaliser
    return _SCORES[score].format(error=error_name(result.normaliser), unit=unit, threshold=result.threshold)
