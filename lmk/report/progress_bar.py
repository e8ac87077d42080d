"""Progress in the terminal."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from lmk.progress import Observer, Progress


@contextmanager
def progress_bar() -> Iterator[Observer]:
    """An observer that draws a bar for each task, on standard error. Nothing is drawn into a file or a pipe."""
    console = Console(stderr=True)
    columns = bars.TextColumn("{task.description}"), bars.BarColumn(), bars.MofNCompleteColumn()
    display = bars.Progress(
        *columns, bars.TimeElapsedColumn(), console=console, transient=True, disable=not console.is_terminal
    )
    tasks: dict[str, bars.TaskID] = {}

    def observe(event: object) -> None:
        if isinstance(event, Progress):
            if not tasks and console.is_terminal:
                display.start()
            if event.task not in tasks:
                tasks[event.task] = display.add_task(event.task)
            display.update(tasks[event.task], completed=event.done, total=event.total)

    try:
        yield observe
    finally:
        if display.live.is_started:
            display.stop()
