"""The tasks that write into a staged folder.

A running task cannot be interrupted, and one that outlived a failure would write the folder back after it was
removed. So each task signs in, and a failed run waits until all have signed out.
"""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from peakmeans.errors import WriteError
from peakmeans.outputs.staging import remove
from peakmeans.sources.scheduler import compute
from peakmeans.sources.storage.location import Location

#: A worker that died never signs out.
LONGEST_WAIT_SECONDS = 20
POLL_SECONDS = 0.02


class WritingTasks:
    """A context for the client, within which tasks anywhere may use `signed_in`."""

    def __init__(self, stage: Location) -> None:
        self.folder = stage / "_writers"
        self.permit = self.folder / "permit"
        self.folder.name = self.permit.name = stage.name

    def __enter__(self) -> WritingTasks:
        with self.folder.writing():
            self.folder.make_folder()
            self.folder.fs.pipe_file(self.permit.path, b"")
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: Any) -> None:
        if failure is None:
            with self.folder.writing():
                remove(self.folder)
            return
        deadline = time.monotonic() + LONGEST_WAIT_SECONDS
        with contextlib.suppress(Exception), self.folder.writing():  # The first failure is the one to report.
            self.folder.fs.rm_file(self.permit.path)
            while self.folder.listing() and time.monotonic() < deadline:
                time.sleep(POLL_SECONDS)

    @contextlib.contextmanager
    def signed_in(self, name: str) -> Iterator[None]:
        fs, signature = self.folder.fs, (self.folder / name).path
        try:
            with self.folder.writing():
                with contextlib.suppress(FileNotFoundError):
                    fs.pipe_file(signature, b"")
                fs.invalidate_cache()
                if not fs.exists(self.permit.path):
                    raise WriteError(
                        f"A worker cannot see the folder of {self.folder.name}. "
                        "Write to a disk or URL that the client and every worker share."
                    )
            yield
        finally:
            with contextlib.suppress(Exception), self.folder.writing():
                fs.rm_file(signature)

    def run(self, final_tasks: Iterable[Callable[[], None]], *, here: bool) -> None:
        """On threads, or else on the active cluster."""
        # A partial keeps Dask from searching the arguments for further tasks.
        tasks = [partial(self._do, f"task-{number}", task) for number, task in enumerate(final_tasks)]
        if tasks:
            import dask

            compute(*(dask.delayed(task, pure=False)() for task in tasks), here=here)

    def _do(self, name: str, task: Callable[[], None]) -> None:
        with self.signed_in(name):
            task()
