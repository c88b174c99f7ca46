"""`airsill rollout`: the fleet's files, from a git repository to each vehicle."""

import logging
import os
import tempfile
from pathlib import Path

import click

from airsill.errors import InputError, Unavailable, at

STAND_IN = 'device = "${AIRSILL_DEVICE}"\n[mqtt]\nurl = "mqtt://127.0.0.1:1883"\n'


@click.group()
def rollout() -> None:
    """Send settings, packs, calibrations and models to a fleet through git."""


@rollout.command()
@click.argument("clone", default=".", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--commit", "name", default="HEAD", show_default=True, help="The commit to check.")
@click.option("--device", default="bus-1", show_default=True, help="Stands for ${AIRSILL_DEVICE}.")
@click.option(
    "--signers",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A file of the public keys that vehicles trust, one a line.",
)
def check(clone: Path, name: str, device: str, signers: Path | None) -> None:
    """Check a commit in CLONE as a vehicle would, before you push it."""
    from airsill.revisions import SHARED_VARIABLE, SHORT
    from airsill.rollout.admission import check_files, check_signature
    from airsill.rollout.repository import Repository
    from airsill.rollout.unpacking import unpack

    keys = signers.read_text(errors="replace").splitlines() if signers else []
    if signers and not keys:
        raise InputError(f"{signers} is empty. Put a public key on each line.")
    os.environ[SHARED_VARIABLE] = device
    repository = Repository(clone)
    try:
        commit = repository.commit(name)
        with tempfile.TemporaryDirectory() as scratch, at(f"{commit[:SHORT]} would be refused: "):
            config, folder = Path(scratch, "vehicle.toml"), Path(scratch, commit)
            config.write_text(STAND_IN)
            unpack(repository, commit, folder)
            understood = check_files(config, folder)
            check_signature(repository, commit, keys)
    except Unavailable as error:
        raise InputError(f'{clone}: "{name}" cannot be checked. {error}') from None
    sections = understood.split("\n\n")[1:]
    click.echo(f"Commit {commit[:SHORT]} is valid. Changes that are not committed were not read.\n")
    click.echo("\n\n".join(filter(None, map(_of_the_fleet, sections))))


def _of_the_fleet(section: str) -> str:
    """Without what comes from the stand-in for a vehicle's own settings."""
    lines = [] if section.startswith("Connections") else section.splitlines()
    return "\n".join(line for line in lines if not line.startswith(("  state in", "  revision")))


@rollout.command()
@click.argument("config", type=click.Path(path_type=Path))
def pull(config: Path) -> None:
    """Fetch, check and try the newest revision. A vehicle's timer runs this."""
    from airsill.agent.revision import rollout_status
    from airsill.rollout.pull import Puller

    logging.basicConfig(format="%(message)s")
    logging.getLogger("airsill.rollout").setLevel(logging.INFO)
    # A dry run of the journal would repeat the warnings that the agent has logged already.
    logging.getLogger("airsill.engine").setLevel(logging.ERROR)
    record = Puller(config).pull()
    click.echo(f"Revision {rollout_status(record, record.in_use)}")
