"""The progress and the scores of training, for the terminal."""

from collections.abc import Iterator
from contextlib import contextmanager

import rich.progress
from rich.console import Console
from rich.table import Column, Table

from airsill.core.time import format_duration
from airsill_trainer.evaluation.results import Summary
from airsill_trainer.formatting import number
from airsill_trainer.progress import Progress


@contextmanager
def shown_progress() -> Iterator[Progress]:
    """A bar on a terminal, and a line per stage in a log. Both go to standard error."""
    console = Console(stderr=True, markup=False, highlight=False)
    columns = (
        rich.progress.SpinnerColumn(),
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.TimeElapsedColumn(),
    )
    live = console.is_terminal
    with rich.progress.Progress(*columns, console=console, transient=True, disable=not live) as bar:
        task = bar.add_task("", total=None)

        def report(stage: str, share: float) -> None:
            if not live and stage != bar.tasks[0].description:
                console.print(f"{stage}...", soft_wrap=True)
            bar.update(task, description=stage, completed=min(share, 0.99), total=1)

        yield report


def print_scores(summary: Summary) -> None:
    """Each horizon's scores, and last the verdict."""
    console = Console(markup=False, highlight=False, emoji=False)
    for horizon in (summary, *summary["further"]):
        _print_horizon(console, horizon)
    for what, key in (("Rows", "dropped_rows"), ("Inputs", "dropped_inputs")):
        if dropped := summary[key]:
            listed = ", ".join(f"{name} ({detail})" for name, detail in dropped.items())
            console.print(f"{what} left out: {listed}.", soft_wrap=True)
    console.print(summary["verdict"], soft_wrap=True)


def _print_horizon(console: Console, summary: Summary) -> None:
    ahead = f"{format_duration(summary['horizon_s'])} ahead" if summary["horizon_s"] else "now"
    unit = f" in {summary['unit']}" if summary["unit"] else ""
    console.print(f"{summary['target']}{unit}, {ahead}, on {summary['rows']['test']:,} test rows")
    scored = summary["models"] | {f"{n} (baseline)": r for n, r in summary["baselines"].items()}
    crossed = any("cross_validation" in result for result in scored.values())
    headings = ["RMSE", "MAE", "r"]
    if crossed:
        headings.append("Threefold RMSE")
    table = Table("", *(Column(h, justify="right") for h in headings), box=None, pad_edge=False)
    for name, result in scored.items():
        test = result["test"]
        cells = [number(test["rmse"], 4), number(test["mae"], 4), number(test["corr"], 3)]
        folds = result.get("cross_validation")
        table.add_row(name, *cells, *([number(folds["rmse"], 4)] if folds else []))
    console.print(table)
    if summary["best_baseline"]["wins"]:
        console.print(summary["best_baseline"]["comparison"], soft_wrap=True)
    if scores := summary["exceedance"]:
        headings = ["Hits", "Misses", "False alarms", "Success index"]
        columns = (Column(heading, justify="right") for heading in headings)
        table = Table(f"Warnings above {scores.level:g}", *columns, box=None, pad_edge=False)
        for name, one in (("probability", scores.probability), ("persistence", scores.persistence)):
            counts = (f"{count:,}" for count in (one.hits, one.misses, one.false_alarms))
            table.add_row(name, *counts, number(one.csi, 2))
        console.print(table)
