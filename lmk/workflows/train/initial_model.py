"""``init=``: opening the model that training starts from, and what the new model takes over from it."""

import copy
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lmk.annotations.annotations import Annotations
from lmk.errors import naming, require
from lmk.io.files import PathLike
from lmk.locate.whole_image import WholeImage
from lmk.parts.encoding import checksum
from lmk.pipeline.landmarker import Landmarker, load

IN_MEMORY = "a model in memory"  # stands for the name of one that was passed as an object


@dataclass(frozen=True)
class InitialModel:
    name: str  # as it was given
    model: Landmarker  # a copy on the CPU, whose method is a cascade
    checksum: int  # of its weights
    namesakes: bool  # whether its landmarks have the names of the data's

    @classmethod
    def of(cls, source: PathLike | Landmarker, data: Annotations) -> "InitialModel":
        """Refuses a model that cannot be fine-tuned on this data. Of a hybrid, the cascade alone is taken."""
        known = isinstance(source, Landmarker | str | os.PathLike)
        require(known, f"init is a name, a path or a model that lmk.load returned, not {type(source).__name__}")
        name = IN_MEMORY if isinstance(source, Landmarker) else str(source)
        with naming("init"):
            model = copy.deepcopy(source).float().cpu() if isinstance(source, Landmarker) else load(source, "cpu")
        model.method = method = model.method.screening()
        cure = "start from another model, such as face68, or leave init out"
        require(not model.has_depths, f"init={name}: a 3-D mesh cannot be fine-tuned; start from face68-open")
        require(method.tunable(), f"init={name}: only a cascade with lmk's own heads can be fine-tuned; {cure}")
        searches = f"init={name}: it searches for each specimen's pose; train on its labels and yours, without init"
        require(model.locator is None or model.locator.takes_boxes, searches)
        model.locator = WholeImage() if model.whole_image else model.locator  # a pose search knows only its own points
        require(method.aligns(), f"init={name}: it finds no pose, as it does not align its stages; {cure}")
        require(len(data.scheme) >= 2, f"init={name}: fine-tuning needs two or more landmarks; leave init out")
        require(
            data.boxes is not None or model.has_locator,
            f"init={name}: it has no locator, and the data has no boxes; add boxes, or {cure}",
        )
        namesakes = data.scheme.names == model.scheme.names and not data.scheme.is_numbered
        return cls(name, model, checksum(model.state_dict()), namesakes)

    @property
    def origin(self) -> dict[str, Any]:
        """For a model file, which is passed on and so should not tell of its maker's folders."""
        return {"name": Path(self.name).name, "checksum": self.checksum, "origin": self.model.origin}
