"""From a composed config to checked settings."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass
from typing import Annotated, Any, TypeVar, cast

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import ConfigAttributeError, ConfigKeyError, OmegaConfBaseException

from lmk.datasets.face9 import Face9
from lmk.datasets.face_sets import Lfpw, ThreeHundredW
from lmk.datasets.isbi import Isbi
from lmk.datasets.sets import Custom, DataSet, Synthetic
from lmk.errors import LmkError, require
from lmk.pruning.settings import PruningSettings
from lmk.ranges import Within, require_ranges
from lmk.registry import import_packages, registered
from lmk.regression.finetuning.settings import FinetuneSettings
from lmk.regression.settings import SparseSettings
from lmk.workflows.config.composition import REFERENCE, first_line, one_line_errors, unknown_key
from lmk.workflows.evaluate.scoring import MetricSettings
from lmk.workflows.train.trainers import AutoSettings, HybridSettings, model_kinds

T = TypeVar("T")

_DATA_SETS: dict[str, type[DataSet]] = {
    "synthetic": Synthetic,
    "300w": ThreeHundredW,
    "lfpw": Lfpw,
    "face9": Face9,
    "isbi": Isbi,
    "custom": Custom,
}


@dataclass(frozen=True)
class Job:
    data: Any
    metrics: MetricSettings
    device: str | None
    output: str
    overwrite: bool
    imports: list[str]


@dataclass(frozen=True)
class TrainJob(Job):
    model: Any
    sparsity: Any
    pruning: Any
    seed: int
    resume: bool
    memory: float  # GB
    init: str | None

    def __post_init__(self) -> None:
        require(0 <= self.seed < 2**63, f"seed={self.seed}: give a number from 0 to 2**63 - 1")
        require(2 <= self.memory <= 1e6, f"memory={self.memory:g}: give the gigabytes that training may use, 2 or more")


@dataclass(frozen=True)
class EvalJob(Job):
    checkpoint: str | None
    predictions: str | None
    second_labels: str | None


@dataclass(frozen=True)
class SparsitySchedule:
    name: str
    theta: Any  # one number for all stages, or a list with one for each


@dataclass(frozen=True)
class GreedySparsity:
    name: str
    grid: list[float]


@dataclass(frozen=True)
class PruningStages:
    name: str
    stages: Annotated[int, Within(1, 3)]


def read_job(kind: type[T], config: DictConfig) -> T:
    with one_line_errors():
        return _checked(kind, cast(dict[str, Any], OmegaConf.to_container(config, resolve=True)), "")


def data_set(job: Job) -> DataSet:
    import_packages(job.imports)
    name = job.data.get("name") if isinstance(job.data, dict) else None
    added = {name: registered("data", name)} if isinstance(name, str) and name not in _DATA_SETS else {}
    return _checked(_chosen(_DATA_SETS | added, job.data, "data"), job.data, "data.")


def model_settings(job: TrainJob) -> Any:
    import_packages(job.imports)
    kinds = {name: kind.settings for name, kind in model_kinds().items()} | {"auto": AutoSettings}
    kind = _chosen(kinds, job.model, "model")
    values = {key: value for key, value in job.model.items() if key != "name"}
    if job.init is None:
        require(kind is not FinetuneSettings, "model=finetune: say which model to start from, such as init=face68")
    else:
        conflict = f"init= fine-tunes a model as it is, and model={job.model['name']} trains a new one from nothing"
        require(kind is FinetuneSettings, f"{conflict}; give only one of them, or model=finetune")
    for group, owners in ("sparsity", ["sparse"]), ("pruning", ["pruning", "hybrid"]):
        fits, cure = not getattr(job, group) or job.model["name"] in owners, " or model=".join(owners)
        require(fits, f"{group}= does not apply to model={job.model['name']}; use it with model={cure}")
    if kind is SparseSettings:
        patches = values.get("patches")
        values["thetas"] = _thetas(job.sparsity, len(patches) if isinstance(patches, list) else 1)
    elif kind is PruningSettings:
        values["stages"] = _stages(job.pruning)
    elif kind is HybridSettings and isinstance(values.get("pruner"), dict):
        values["pruner"] = values["pruner"] | {"stages": _stages(job.pruning), "folds": values.get("folds")}
    return _checked(kind, values, "model.")


def _stages(pruning: Any) -> int:
    require(isinstance(pruning, dict), "this model needs pruning's stages; choose some, such as pruning=s1_s2_s3")
    return _checked(PruningStages, pruning, "pruning.").stages


def _thetas(sparsity: Any, stages: int) -> list[list[float]]:
    require(isinstance(sparsity, dict), "model=sparse needs a schedule; choose one, such as sparsity=decreasing")
    if "grid" in sparsity:
        return [_checked(GreedySparsity, sparsity, "sparsity.").grid] * stages
    theta = _checked(SparsitySchedule, sparsity, "sparsity.").theta
    thetas = theta if isinstance(theta, list) else [theta] * stages
    numbers = all(isinstance(each, int | float) for each in thetas)
    require(numbers, f"sparsity.theta={theta}: give a number from 0 to 1, or a list with one for each stage")
    return [[float(each)] for each in thetas]


def _chosen(kinds: Mapping[str, T], values: Any, group: str) -> T:
    name = values.get("name") if isinstance(values, dict) else values
    require(isinstance(values, dict) and str(name) in kinds, f"{group}={name}: choose from {', '.join(kinds)}")
    return kinds[str(name)]


def _checked(kind: type[T], values: Mapping[str, Any], prefix: str) -> T:
    """An instance of a dataclass, whose fields say which keys there are, and of which types."""
    try:
        settings = cast(T, OmegaConf.to_object(OmegaConf.merge(_schema(kind, values, prefix), _literal(values))))
    except (ConfigAttributeError, ConfigKeyError) as error:
        raise LmkError(unknown_key(f"{prefix}{error.full_key}")) from error
    except OmegaConfBaseException as error:
        raise LmkError(f"{prefix}{error.full_key}: {first_line(error)}; see {REFERENCE}") from error
    require_ranges(settings, prefix)
    return settings


def _schema(kind: type, values: Mapping[str, Any], prefix: str) -> DictConfig:
    """Frozen dataclasses, at any depth, as a config that values can be merged into."""
    schema = OmegaConf.structured(kind)
    OmegaConf.set_readonly(schema, False)
    for field in fields(kind):
        if isinstance(field.type, type) and is_dataclass(field.type):
            key, inner = prefix + field.name, values.get(field.name, {})
            require(isinstance(inner, Mapping), f"{key}={inner}: this is a group; set one of its keys, as {key}.KEY=")
            schema[field.name] = _schema(field.type, inner, f"{key}.")
    return schema


def _literal(values: Any) -> Any:
    """Resolved text must not be resolved again: a file's name may hold ``${``."""
    if isinstance(values, Mapping):
        return {key: _literal(value) for key, value in values.items()}
    if isinstance(values, list):
        return [_literal(value) for value in values]
    return values.replace("${", "\\${") if isinstance(values, str) else values
