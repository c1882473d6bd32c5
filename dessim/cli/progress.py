"""Progress on stderr: a bar in a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

PROGRESS_DELAY_S = 1.0
PROGRESS_LOG_PERIOD_S = 10.0


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """A progress callback that draws on stderr, and loads rich, only once a run has proved long."""
    quiet_until_s = time.monotonic() + PROGRESS_DELAY_S
    bar: Progress | None = None

    def show(what: str, done: int, total: int) -> None:
        nonlocal bar
        if time.monotonic() < quiet_until_s:
            return
        if bar is None:
            bar = cleanup.enter_context(_new_bar())
        bar.update(bar.task_ids[0], description=what, completed=done, total=total)

    with ExitStack() as cleanup:
        yield show if sys.stderr.isatty() else _log_progress(quiet_until_s)


def _new_bar() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    bar = Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4)
    bar.add_task("")
    return bar


def _log_progress(due_s: float) -> Callable[[str, int, int], None]:
    """In a log file, a line now and then stands in for the bar."""

    def show(what: str, done: int, total: int) -> None:
        nonlocal due_s
        if time.monotonic() >= due_s:
            due_s = time.monotonic() + PROGRESS_LOG_PERIOD_S
            print(f"{what}: {done / max(total, 1):.0%}", file=sys.stderr)

    return show
