"""Progress bars, shown on a terminal once a job has taken a while."""

from tqdm import tqdm


def progress_bar(job: str, unit: str, total: int | None = None) -> tqdm:
    return tqdm(total=total, desc=job, unit=f" {unit}", delay=2, leave=False, disable=None)
