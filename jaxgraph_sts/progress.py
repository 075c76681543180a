"""Progress bars, shown on a terminal once a job has taken a while."""

from concurrent.futures import Future, wait
from typing import TypeVar

from tqdm import tqdm

Result = TypeVar("Result")
_PATIENCE = 1.0


def progress_bar(job: str, unit: str, total: int | None = None) -> tqdm:
    """A progress bar that shows only on a terminal and after two seconds, and is erased at its end."""
    return tqdm(total=total, desc=job, unit=f" {unit}", delay=2, leave=False, disable=None)


def wait_with_progress(future: Future[Result], job: str) -> Result:
    """The result, with the job's name and a clock on the terminal while it takes long."""
    if not wait([future], _PATIENCE).done:
        with tqdm(desc=job, bar_format="{desc}, once for each new shape: {elapsed}", leave=False, disable=None) as bar:
            while not wait([future], _PATIENCE).done:
                bar.refresh()
    return future.result()
