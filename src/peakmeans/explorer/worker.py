"""Long work, kept off the bench's thread so that the page stays responsive."""

import contextvars
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

from peakmeans.engine.progress import Progress, watch
from peakmeans.errors import PeakmeansError
from peakmeans.sources.storage.secrets import scrub

#: Work that is over sooner shows no progress, so that the page does not flicker.
REPORT_SECONDS = 0.2

#: Takes a function and its arguments, from any thread, and has it called soon.
type Schedule = Callable[..., object]


class Cancelled(BaseException):
    """Not an Exception, so that nothing on its way takes it for a failure to retry."""


@dataclass(eq=False)
class Task:
    title: str
    #: The user did not ask for it, so it gives way to anything else.
    is_aside: bool = False
    #: The latest report; None until the task has lasted a while.
    progress: Progress | None = None


class Worker:
    """One task at a time: a new one cancels the old. Callbacks run on the bench's thread, which `schedule` reaches."""

    def __init__(self, schedule: Schedule, changed: Callable[[], None], failed: Callable[[str], None]) -> None:
        self.task: Task | None = None
        self._changed, self._failed = changed, failed
        #: Calls a function on the bench's thread. It has a context of its own, as the caller's may hold the listener
        #: that cancels work.
        self.post = partial(schedule, contextvars.copy_context().run)
        self._thread = ThreadPoolExecutor(1, "peakmeans-workbench")

    def start(self, title: str, work: Callable[[], Any], then: Callable[[Any], None], is_aside: bool = False) -> None:
        self.task = Task(title, is_aside)
        self._thread.submit(contextvars.copy_context().run, self._run, self.task, work, then)

    def start_aside(self, title: str, work: Callable[[], Any], then: Callable[[Any], None]) -> None:
        if self.task is None or self.task.is_aside:
            self.start(title, work, then, is_aside=True)

    def drop_aside(self) -> None:
        if self.task is not None and self.task.is_aside:
            self.cancel()

    def when_idle(self, work: Callable[[], Any]) -> None:
        """Brief work whose result nobody needs."""
        self._thread.submit(work)

    def cancel(self) -> None:
        self.task = None

    def close(self) -> None:
        self.cancel()
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _run(self, task: Task, work: Callable[[], Any], then: Callable[[Any], None]) -> None:
        reported = time.monotonic()

        def listen(progress: Progress) -> None:
            nonlocal reported
            if self.task is not task:
                raise Cancelled
            if time.monotonic() - reported > REPORT_SECONDS:
                reported, task.progress = time.monotonic(), progress
                self.post(self._changed)

        try:
            with watch(listen):
                outcome = then, work()
        except Cancelled:
            return
        except Exception as error:
            outcome = self._failed, explain(error)
        self.post(self._finish, task, *outcome)

    def _finish(self, task: Task, then: Callable[[Any], None], result: Any) -> None:
        if self.task is task:
            self.task = None
            then(result)
            self._changed()


def explain(error: Exception) -> str:
    """A message for the page. An error that we did not foresee also goes to the log, with its traceback."""
    if isinstance(error, PeakmeansError):
        return scrub(str(error))
    logging.getLogger(__name__).error("The workbench met an unexpected error", exc_info=error)
    return scrub(f"{type(error).__name__}: {error}")
