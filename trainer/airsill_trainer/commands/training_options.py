"""What `train`, `compare` and `train-fleet` share: their options, and telling the result."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from airsill.errors import InputError
from airsill.exposure.options import PROFILES
from airsill_trainer.training.options import (
    INPUT_SETS,
    MODELS,
    SPLITS,
    TrainingOptions,
    parse_horizons,
    parse_interval,
)

if TYPE_CHECKING:
    from airsill_trainer.jobs.train import TrainingResult


def listed(choices: Sequence[str] = ()) -> Callable[..., tuple[str, ...]]:
    """A callback for an option that takes a,b or is given several times."""

    def split(ctx: click.Context, option: click.Parameter, given: Sequence[str]) -> tuple[str, ...]:
        names = dict.fromkeys(name.strip() for text in given for name in text.split(","))
        if "" in names:
            raise click.BadParameter("a name is empty.")
        kind = click.Choice(choices, case_sensitive=False) if choices else click.STRING
        return tuple(kind.convert(name, option, ctx) for name in names)

    return split


def _parsed(parse: Callable[[Any], object]) -> Callable[..., object]:
    def callback(_context: click.Context, _option: click.Parameter, given: object) -> object:
        try:
            return None if given is None else parse(given)
        except InputError as error:
            raise click.BadParameter(str(error)) from None

    return callback


neighbours_option = click.option(
    "--neighbours", is_flag=True, help="With --station: read the other devices' target too."
)

force_option = click.option(
    "--force", is_flag=True, help="Write it, and let agents run it, whatever the verdict."
)

model_option = click.option(
    "--model", type=click.Choice(MODELS), default="auto", show_default=True, help="What to fit."
)

input_set_option = click.option(
    "--input-set",
    type=click.Choice(INPUT_SETS, case_sensitive=False),
    help="rt: picked by tree and ANOVA (gart's default). pdg: all (the others'). "
    "td: all, and the target's last three hours.",
)


OPTIONS = (
    click.argument("files", metavar="FILE...", nargs=-1, required=True),
    click.option(
        "--out",
        required=True,
        metavar="DIR",
        type=click.Path(file_okay=False, path_type=Path),
        help="The folder to write.",
    ),
    click.option(
        "--horizon",
        "horizons",
        metavar="DURATION",
        multiple=True,
        callback=_parsed(parse_horizons),
        help="Forecast this far ahead, as in 1h or 1h,6h. Default: estimate the present.",
    ),
    click.option(
        "--interval",
        "interval_s",
        metavar="DURATION",
        callback=_parsed(parse_interval),
        help="Model means over this long. Default: the step of the data, at least 10s.",
    ),
    click.option(
        "--inputs",
        metavar="A,B",
        multiple=True,
        callback=listed(),
        help="Quantities, and any of hour, weekday, month. Default: all that suit.",
    ),
    click.option(
        "--split",
        type=click.Choice(SPLITS),
        default="time",
        help="Test on the last quarter (default), a random one, or the last fifth of each month.",
    ),
    click.option(
        "--above",
        type=float,
        metavar="LEVEL",
        help="Forecast the probability of passing this, in the file's unit. Default: a limit.",
    ),
    click.option(
        "--profile",
        type=click.Choice(list(PROFILES)),
        default="bus",
        show_default=True,
        help="Whose limit --above defaults to.",
    ),
    click.option("--plain", is_flag=True, help="Fit an estimate as the papers do: no log scale."),
    click.option("--cross-validate", is_flag=True, help="Add threefold cross-validation."),
    click.option(
        "--seed",
        type=click.IntRange(0, 2**32 - 1),
        default=0,
        metavar="N",
        help="For every random choice.",
    ),
)


def common_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add `files`, `out` and `options_for`, a function from a target to its TrainingOptions."""

    @functools.wraps(command)
    def gather(*arguments: Any, **named: Any) -> None:
        fields = named.keys() & set(TrainingOptions.__struct_fields__) - {"target"}
        horizon_s, *further_s = named.pop("horizons")
        given = {field: named.pop(field) for field in fields}
        given |= {"horizon_s": horizon_s, "further_s": tuple(further_s)}
        command(
            *arguments, options_for=lambda target: TrainingOptions(target=target, **given), **named
        )

    for option in reversed(OPTIONS):
        option(gather)
    return gather


def tell_result(result: "TrainingResult", out: Path, as_json: bool) -> None:
    """Print the scores, and what was written to `out`. A rejected bundle exits with status 1."""
    from airsill_trainer.reports.model_terminal import print_scores

    if as_json:
        click.echo(result.files["metrics.json"], nl=False)
    else:
        print_scores(result.summary)
    if result.rejection:
        click.echo(result.rejection, err=True)
        click.get_current_context().exit(1)
    if not as_json:
        click.echo(f"Wrote {', '.join(sorted(result.files))} to {out}.")
