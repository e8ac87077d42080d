"""The server's side of the background model: it starts and stops the worker, and tells the page how that fares."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from dataclasses import asdict
from typing import IO, Any

from lmk.annotations.store.database import LabelStore
from lmk.errors import require
from lmk.labelling.corrections import corrections_by_round
from lmk.labelling.model_files import place_model
from lmk.labelling.schedule import MODELS, TrainingChoice, images_until_training, is_due, unpredicted_count


class WorkerSupervisor:
    """``overrides`` are passed to ``lmk.train``."""

    def __init__(self, store: LabelStore, overrides: Sequence[str] = ()) -> None:
        self._store, self._overrides, self._lock = store, overrides, threading.RLock()
        self._worker: subprocess.Popen[bytes] | None = None
        self._closed = False
        with store.transaction(writes=True) as tables:
            tables.put(training=None)
            place_model(store, tables)

    def status(self) -> dict[str, Any]:
        """This also starts the worker, once there is work. One that has crashed waits until the user asks again."""
        with self._lock:
            with self._store.transaction() as tables:
                choice, rounds = TrainingChoice.of(tables), tables.get("rounds", [])
                attempt, training = tables.get("attempt") or {}, tables.get("training")
                due, corrections = is_due(tables), corrections_by_round(tables)
                until, waiting = images_until_training(tables), unpredicted_count(tables, len(rounds))
            if self._worker is None and choice.model and (waiting or due) and not self._closed:
                # -P keeps a module in the current folder from passing for one of ours.
                command = [sys.executable, "-P", "-m", "lmk.labelling.worker", str(self._store.work), *self._overrides]
                self._worker = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
                threading.Thread(target=_drain, args=[self._worker.stdout], daemon=True).start()
            ended = self._worker and self._worker.poll()
        crash = f"it stopped with status {ended}; see the terminal, or free some memory" if ended else None
        return {
            "model": choice.model,
            "anyRotation": choice.any_rotation,
            "until": until,
            "due": due,
            "waiting": waiting,
            "training": training and not ended and {**training, "seconds": time.time() - training["since"]},
            "error": crash or (None if due else attempt.get("error")),
            "notes": attempt.get("notes", []),
            "rounds": [each | corrections.get(each["round"], {}) for each in rounds],
        }

    def choose(self, model: Any, any_rotation: Any) -> None:
        """Train now with these, in place of any training that is under way."""
        require(model is None or model in MODELS, f"the model is one of {', '.join(MODELS)}, or none")
        with self._lock:
            with self._store.transaction(writes=True) as tables:
                choice = TrainingChoice(model, bool(any_rotation), TrainingChoice.of(tables).request + 1)
                tables.put(choice=asdict(choice))
                training = tables.get("training")
            if training or model is None or (self._worker and self._worker.poll() is not None):
                self._stop()
                self._store.put(training=None)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._stop()

    def _stop(self) -> None:
        if self._worker:
            self._worker.kill()
            self._worker.wait()
            self._worker = None


def _drain(heartbeats: IO[bytes]) -> None:
    with heartbeats:
        while os.read(heartbeats.fileno(), 4096):
            pass
