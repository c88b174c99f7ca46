"""Progress on standard error."""

from collections.abc import Iterable

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn


def count(items: Iterable[object], what: str, total: float | None = None) -> int:
    """Run through `items`, showing a bar, and return how many there were."""
    columns = (what, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), refresh_per_second=4) as bar:
        return sum(1 for _ in bar.track(items, total=total))
