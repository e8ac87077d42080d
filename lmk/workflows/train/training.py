"""Training, for ``lmk.train`` and for the command alike."""

import operator
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, nullcontext
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import torch

import lmk
from lmk.annotations.annotations import Annotations, require_annotations
from lmk.annotations.boxes import whole_image_boxes
from lmk.annotations.grouping import Grouping
from lmk.annotations.label_set import instance_name
from lmk.annotations.mirror_names import pairs_by_name
from lmk.annotations.model_labels import is_model_labelled, teachers_terms, without_model_placed
from lmk.annotations.photos import rows_by_image, source_photos
from lmk.annotations.selection import require_images
from lmk.backend import Device, full_precision, resolve_device
from lmk.datasets.sets import SemiSupervised
from lmk.errors import LmkError, require
from lmk.geometry import box_side, box_to_image, invert, transform
from lmk.io.files import PathLike, as_path
from lmk.locate.whole_image import WholeImage
from lmk.metrics import find_normaliser
from lmk.pipeline.landmarker import Landmarker
from lmk.progress import Observer, ignore
from lmk.report.board import Board
from lmk.training.body_frames import BodyFrames
from lmk.training.distributed import Distributed, init_distributed
from lmk.training.examples import Examples, Validation
from lmk.training.folds import Folds
from lmk.training.imputation import imputed
from lmk.training.run import Run
from lmk.workflows.config.composition import compose_config, method_keys, with_finetuning
from lmk.workflows.config.keys import flattened
from lmk.workflows.config.settings import TrainJob, data_set, model_settings, read_job
from lmk.workflows.evaluate.scoring import (
    MetricSettings,
    Scored,
    normaliser_for,
    score,
    score_splits,
    shared_points,
    validated,
)
from lmk.workflows.runs import resuming, run_folder
from lmk.workflows.train.expectation import expectation, familiar
from lmk.workflows.train.initial_model import InitialModel
from lmk.workflows.train.measuring import measuring
from lmk.workflows.train.model_labelling import with_model_labels
from lmk.workflows.train.model_selection import select_model
from lmk.workflows.train.screening import screened
from lmk.workflows.train.trainers import model_kinds

_SET_BY_ARGUMENTS = ("data", "device", "output", "seed")


def train(
    data: Annotations,
    model: str = "linear",
    validation: Annotations | None = None,
    device: Device = None,
    seed: int = 0,
    output: PathLike | None = None,
    *,
    init: PathLike | Landmarker | None = None,
    overrides: Sequence[str] = (),
) -> Landmarker:
    """Train the model that the command would.

    Args:
        model: a choice of ``model=``: ``linear``, ``fast``, ``accurate``, ``deep``, ``unet``, ``auto``, ``hybrid``,
            ``sparse``, ``sdm``, ``pruning``, or a name that was given to ``lmk.register``.
        validation: never trained on; its error is the one reported in ``output``. Without it, that is the error on the
            training photos that were held out while the stages' settings were chosen.
        device: ``None`` takes CUDA if there is one.
        output: a folder for the model, its config, metrics, pictures and TensorBoard's events.
        init: a model to fine-tune, or its bundled name, file or run's folder. Leave ``model`` out with it.
        overrides: as on the command line, such as ``["sparsity=dense", "model.initial_shapes.per_image=5"]``.
    """
    require_annotations(data, "data")
    if validation is not None:
        require_annotations(validation, "validation")
    require(not isinstance(overrides, str), "overrides is a list of 'key=value'")
    require(hasattr(seed, "__index__"), f"seed={seed!r}: give a whole number")
    for override in overrides:
        key = override.partition("=")[0].partition(".")[0].lstrip("+~")
        require(key not in _SET_BY_ARGUMENTS, f"{override}: pass {key} as an argument of lmk.train")
    options = [f"model={model}", "data=custom", *overrides, *["init=given"] * (init is not None)]
    job = read_job(TrainJob, compose_config("train", with_finetuning(options)))
    job = resuming.as_begun(replace(job, output=str(output)), overrides) if output else job
    settings, source = model_settings(job), job.init if init is None else init
    initial = None if source is None else InitialModel.of(source, data)
    job = replace(job, device=str(resolve_device(device)), seed=operator.index(seed), output=str(output))
    job = replace(job, init=initial.name if initial else None)
    overwrite = job.overwrite or (job.resume and not (as_path(job.output) / run_folder.METRICS_FILE).exists())
    splits = {} if validation is None else {"validation": without_model_placed(validation)}
    with nullcontext() if output is None else run_folder.claim(output, overwrite) as folder:
        return _train(job, settings, data, splits, folder, ignore, Distributed(), initial)[0]


def run_training(job: TrainJob, observer: Observer) -> dict[str, Scored] | None:
    """The job behind ``train.py``: the results on validation and on each test split.

    Of torchrun's processes, only the first has results and writes them. Nor has a run that was finished already.
    """
    settings, source = model_settings(job), data_set(job)
    with init_distributed(resolve_device(job.device)) as (distributed, device), ExitStack() as stack:
        job = replace(job, device=str(device))
        if distributed.broadcast(job.resume and (as_path(job.output) / run_folder.METRICS_FILE).is_file()):
            if distributed.is_main:
                resuming.require_same_as_finished(as_path(job.output), job)
            return None
        if job.init is not None:  # fine-tuning is too quick to gain from sharing
            if not distributed.is_main:
                return None
            distributed = Distributed()
        overwrite = job.overwrite or job.resume
        folder = stack.enter_context(run_folder.claim(job.output, overwrite)) if distributed.is_main else None
        tests = source.test_splits() if distributed.is_main else {}
        observer = observer if distributed.is_main else ignore
        if isinstance(source, SemiSupervised) and (source.unlabelled or source.teacher):
            teach = partial(_train_teacher, job, settings, observer)
            labelled = with_model_labels(source, tests.values(), job, folder, observer, teach) if folder else None
            data = cast(Annotations, distributed.broadcast(labelled))
        else:
            data = source.training_split()
        init = None if job.init is None else InitialModel.of(job.init, data)
        return _train(job, settings, data, tests, folder, observer, distributed, init)[1] or None


def _train_teacher(job: TrainJob, settings: Any, observer: Observer, data: Annotations, name: str) -> Landmarker:
    """Without the student's validation fold, which would otherwise reach the student through the teacher's labels."""
    data = screened(without_model_placed(data), {}, False)
    rows = Folds.draw(_examples(data), getattr(settings, "folds", 6), torch.Generator().manual_seed(job.seed)).training
    if name != job.model["name"]:
        job = replace(job, model=read_job(TrainJob, compose_config("train", [f"model={name}", "data=custom"])).model)
    job = replace(job, init=None, resume=False)
    return _train(job, model_settings(job), data[rows], {}, None, observer, Distributed(), None)[0]


def _train(
    job: TrainJob,
    settings: Any,
    data: Annotations,
    splits: Mapping[str, Annotations],
    folder: Path | None,
    observer: Observer,
    distributed: Distributed,
    init: InitialModel | None,
) -> tuple[Landmarker, dict[str, Scored]]:
    data = without_model_placed(data)
    for split in splits.values():  # what would fail after training fails now
        shared_points(data.scheme, split)
        require_images(split)
        normaliser_for(split, data.scheme, job.metrics.normaliser, job.metrics.threshold)
    measure = normaliser_for(data, data.scheme, job.metrics.normaliser, job.metrics.threshold)
    metrics = MetricSettings(measure.name, job.metrics.threshold)
    require_images(data)
    data = data if resuming.earlier_releases_record(job) else screened(data, splits, "exclude" in job.data)
    examples, name = _examples(data), job.model["name"]
    examples = resuming.split_as_begun(job, examples)
    checkpoints = folder and resuming.prepare(folder, job, data, init.checksum if init else None)

    device = resolve_device(job.device)
    with closing(Board(folder)) if folder else nullcontext() as board, full_precision(device):

        def observe(event: object) -> None:
            observer(event)
            if board:
                board.observe(event, data.scheme)

        run = Run(device, job.seed, job.memory * 2**30, observe, checkpoints, distributed)
        trainer = select_model if name == "auto" else model_kinds()[name].train
        trained = trainer(examples, settings, run, *[init] * bool(init))
        method, locator, rows, stages, selection, cross_validated = trained
        origin = {"lmk": lmk.__version__, "model": name, "seed": job.seed, "instances": len(data)}
        origin |= asdict(settings)
        origin |= {"model_labelled": count} if (count := int(is_model_labelled(data).sum())) else {}
        origin |= {"init": init.origin} if init else {}
        origin |= {"selection": selection} if selection else {}
        terms = dict.fromkeys(
            filter(None, [init.model.terms if init else None, job.data["terms"], *teachers_terms(data)])
        )
        locator = locator or (None if examples.boxed else WholeImage())
        model = Landmarker(method, locator, data.scheme, origin, "\n".join(terms) or None).sealed()
        held_out = _held_out(data, stages, model.whole_image, metrics) if stages else score(model, data[rows], metrics)
        if cross_validated is None and stages:
            cross_validated = stages[-1].out_of_fold_errors
        held_out = replace(held_out, part_of=(data, rows.tolist()), origin=origin)
        # Of whole images, the held-out errors include the best guesses at what a search misses.
        scored = {} if model.whole_image else validated(model, held_out, bool(stages))
        located = scored.get("validation_located", held_out)
        origin["validation"] = expectation(held_out, located, rows, data, cross_validated, examples, name)
        origin |= {"measuring": measuring(held_out, data), "familiar": familiar(model, data)}
        if folder is None or board is None:
            return model, {}

        run_folder.write_model(folder, job, model)
        scored = scored or validated(model, held_out, bool(stages))
        tested = score_splits(model, splits, job.metrics, observer)
        scored |= {name: replace(each, reference=data) for name, each in tested.items()}
        board.hyperparameters(_hyperparameters(job), {name: each.result for name, each in scored.items()})
        run_folder.write_results(folder, board, scored)
    resuming.discard(folder)
    return model, scored


def _examples(data: Annotations) -> Examples:
    known = data.points.isfinite().all(2)
    if len(never := (~known.any(0)).nonzero()):
        raise LmkError(f"the point {data.scheme.names[int(never[0])]!r} is never labelled; label it, or leave it out")
    if len(empty := (~known.any(1)).nonzero()):
        raise LmkError(f"{instance_name(data, int(empty[0]))}: has no labelled point; label it, or leave it out")
    boxes = whole_image_boxes(data.images) if data.boxes is None else data.boxes
    to_image, order = box_to_image(boxes), data.scheme.mirror_order()
    guesses = transform(to_image, imputed(transform(invert(to_image), data.points)))
    points = torch.where(known[..., None], data.points, guesses)
    twins = torch.tensor(order) if order else None
    units = find_normaliser(points, data.scheme, None, None).lengths if data.scheme.distances else box_side(boxes) / 2
    photos, crowded = source_photos(data.images), len(rows_by_image(data.images)) < len(data)
    known_or_all = None if known.all() else known
    by_model = is_model_labelled(data)
    model_labelled = by_model if by_model.any() and not by_model.all() else None
    grouping = Grouping.of(data.images, data.points, None if model_labelled is None else ~model_labelled)
    require(grouping.count >= 2, "training needs two or more different images, to validate on one; copies count as one")
    examples = Examples(data.images, boxes, points, photos, twins, units, known_or_all, data.boxes is not None, crowded)
    names = [each.individual for each in data.details]
    examples = replace(examples, model_labelled=model_labelled, grouping=grouping, individuals=names * any(names))
    examples = replace(examples, curves=data.scheme.curves)
    # Names pair up even where the animal is always seen from one side, and then its mirror image is never met.
    by_names = not data.scheme.distances and list(data.scheme.mirror_pairs) == pairs_by_name(data.scheme.names)
    return examples.mirroring(not (order and by_names) or BodyFrames.of(examples).twins is not None)


def _held_out(data: Annotations, stages: list[Validation], whole_image: bool, metrics: MetricSettings) -> Scored:
    part = data[stages[-1].rows]
    measure = normaliser_for(part, data.scheme, metrics.normaliser, metrics.threshold)
    boxes = "whole_image" if whole_image else "labels" if data.boxes is None else data.box_source
    candidates = {each.stage: each.candidates for each in stages if each.candidates is not None}
    return Scored(part, measure, boxes, {each.stage: each.points for each in stages}, candidates)


def _hyperparameters(job: TrainJob) -> dict[str, str | float]:
    """The same columns for every model, since TensorBoard takes them all from one run."""
    values = flattened({"model": job.model, "sparsity": job.sparsity, "pruning": job.pruning})
    columns = {key: values.get(key, "none") for key in method_keys()}
    named = {key.removesuffix(".name"): str(value) for key, value in columns.items()}
    return {"data": job.data["name"], "seed": job.seed, **named}
