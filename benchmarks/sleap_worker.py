"""The sleap-nn side of animals.py. It runs in an environment of its own, and imports nothing from lmk.

train LABELS.slp FOLDER SECONDS    trains the networks that sleap-nn recommends, for so much CPU time in all
predict FOLDER SOURCE OUT.slp      predicts on labels' frames, or tracks the frames FIRST to LAST of a video
"""

import argparse
import json
import time
from pathlib import Path

import lightning
import sleap_io
import torch
from sleap_nn.config_generator.generator import ConfigGenerator
from sleap_nn.inference.run import predict
from sleap_nn.inference.tracking import TrackerConfig
from sleap_nn.training.model_trainer import ModelTrainer

CENTROID_SHARE = 0.25  # of the time
STEPS = 50  # to an epoch, after which it validates and keeps the best weights


class StopAfter(lightning.Callback):
    def __init__(self, seconds):
        self.seconds = seconds

    def on_train_start(self, trainer, module):
        self.start = time.process_time()

    def on_train_batch_end(self, trainer, *_):
        trainer.should_stop = time.process_time() - self.start > self.seconds


def lighten(config, of_crops):
    """What it recommends is meant for a GPU. This takes about ten times as many steps in the same time."""
    body = config.model_config.backbone_config.unet
    body.filters, body.max_stride, body.output_stride = 16, min(body.max_stride, 32), 2
    head = next(each for each in config.model_config.head_configs.values() if each).confmaps
    head.output_stride, head.sigma, config.trainer_config.train_data_loader.batch_size = 2, 2.5, 4
    if not of_crops:
        config.data_config.preprocessing.scale /= 2


def train(labels, folder, seconds, light):
    generator = ConfigGenerator.from_slp(labels).auto()
    plans = {"centroid": (generator.build_centroid, CENTROID_SHARE)} if generator.is_topdown else {}
    plans["points"] = (generator.build_centered_instance, 1 - CENTROID_SHARE) if plans else (generator.build, 1)
    fit = lightning.Trainer.fit
    for name, (build, share) in plans.items():
        config = build()
        if light:
            lighten(config, name == "points" and generator.is_topdown)
        own = config.trainer_config
        own.ckpt_dir, own.run_name, own.save_ckpt, own.trainer_accelerator = folder, name, True, "cpu"
        own.use_wandb = own.enable_progress_bar = own.visualize_preds_during_training = False
        own.min_train_steps_per_epoch = own.train_steps_per_epoch = STEPS
        own.train_data_loader.num_workers = own.val_data_loader.num_workers = 0
        own.optimizer.lr = 1e-3  # its 1e-4 is meant for hours
        own.early_stopping.stop_training_on_plateau = False  # its patience is meant for longer epochs

        def limited(trainer, *arguments, share=share, **options):
            trainer.callbacks.append(StopAfter(share * seconds))
            return fit(trainer, *arguments, **options)

        lightning.Trainer.fit = limited
        ModelTrainer.get_model_trainer_from_config(config).train()


def run(folder, source, output, frames, individuals):
    options = {"model_paths": sorted(map(str, Path(folder).iterdir())), "device": "cpu", "peak_threshold": 0.05}
    if individuals > 1:
        options |= {"max_instances": individuals, "tracker_config": TrackerConfig(max_tracks=individuals)}
    counts = []  # the time at each batch, so that loading the networks is left out
    found = predict(
        source,
        frames=frames and list(range(frames[0], frames[1] + 1)),
        progress_callback=lambda done, total: counts.append((done, time.process_time())),
        **options,
    )
    sleap_io.save_slp(found, output, verbose=False)
    print(json.dumps({"frames_per_second": (counts[-1][0] - counts[0][0]) / (counts[-1][1] - counts[0][1])}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=["train", "predict"])
    parser.add_argument("arguments", nargs=3)
    parser.add_argument("--light", action="store_true", help="smaller networks than it recommends")
    parser.add_argument("--frames", type=int, nargs=2)
    parser.add_argument("--individuals", type=int, default=1)
    given = parser.parse_args()
    torch.set_num_threads(1)
    if given.job == "train":
        train(*given.arguments[:2], float(given.arguments[2]), given.light)
    else:
        run(*given.arguments, given.frames, given.individuals)
