"""Progress on standard error: bars in a terminal, and now and then a line in a file or a pipe."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from functools import cache
from time import monotonic
from typing import Any

from lmk.progress import Observer, Progress

_LINE_EVERY = 30  # seconds


@contextmanager
def progress_bar() -> Iterator[Observer]:
    """An observer that shows each task's progress. A total of 0 is an unknown one."""
    with ExitStack() as stack:
        display = cache(lambda: stack.enter_context(_display()))
        bar = cache(lambda task: display().add_task(task, total=None))
        print_line = None if sys.stderr.isatty() else _Lines()

        def observe(event: object) -> None:
            if isinstance(event, Progress) and (event.total or event.done) > 1:
                if print_line:
                    print_line(event)
                else:
                    display().update(bar(event.task), completed=event.done, total=event.total or None)

        yield observe


class _Lines:
    def __init__(self) -> None:
        self._since: dict[str, tuple[float, int]] = {}  # each task's time and steps, at its start or its last line

    def __call__(self, event: Progress) -> None:
        now = monotonic()
        then, done = self._since.setdefault(event.task, (now, event.done))
        if event.done < done:  # it has begun anew
            self._since[event.task] = now, event.done
        elif now - then >= _LINE_EVERY and event.done > done:
            left = timedelta(seconds=round(max(event.total - event.done, 0) * (now - then) / (event.done - done)))
            rest = f" of {event.total}, about {left} left" if event.total else ""
            print(f"{event.task}: {event.done}{rest}", file=sys.stderr, flush=True)
            self._since[event.task] = now, event.done
        if event.done == event.total:  # a later task may have its name
            del self._since[event.task]


def _display() -> Any:
    from rich import progress as bars  # it takes longer to import than one photo takes to predict
    from rich.console import Console

    columns = bars.TextColumn("{task.description}"), bars.BarColumn(), bars.MofNCompleteColumn()
    return bars.Progress(
        *columns,
        bars.TimeElapsedColumn(),
        bars.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    )
