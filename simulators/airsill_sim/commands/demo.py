"""`airsill demo`"""

import signal
import tempfile
from contextlib import ExitStack
from pathlib import Path

import click


@click.command()
@click.option("--headless", is_flag=True, help="No live view: run the story flat out, and end.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Keep the history, models, settings, state and fleet report here.",
)
def demo(headless: bool, out: Path | None) -> None:
    """Train two models, then watch a simulated fleet and get its report. It needs no sensors."""
    from rich.console import Console

    from airsill_sim.demo.depot import review_week
    from airsill_sim.demo.story import DemoError, play

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    console = Console(highlight=False, markup=False)
    with ExitStack() as stack:
        folder = out or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="airsill-")))
        try:
            play(folder, console, headless=headless or not console.is_terminal)
        except DemoError as error:
            raise click.ClickException(str(error)) from None
        if out:
            click.echo(f"The models, their reports and the agent's state are in {out}.")
        # The report is to be opened afterwards, so it outlasts a temporary folder.
        kept = out / "fleet" if out else Path(tempfile.mkdtemp(prefix="airsill-fleet-"))
        for line in review_week(folder, kept):
            click.echo(line)
