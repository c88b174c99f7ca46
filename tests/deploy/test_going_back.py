"""install.sh over an installation with a store of format 1, under a stand-in for systemctl."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from installed import run, without_pip

STORE = Path(__file__).parents[1] / "released/format-1/state/airsill.db"
# The new release's agent converts the store as it starts, and then does what $NEW_AGENT says.
SYSTEM = """#!/bin/bash
echo "$*" >>"$ROOT/calls"
[[ $(readlink "$ROOT/opt/airsill/current") == */old ]] && exit
case $* in
  *"restart airsill-agent")
    python3 -c "import sqlite3, sys
sqlite3.connect(sys.argv[1]).execute('PRAGMA user_version = 2')" "$ROOT/var/lib/airsill/airsill.db"
    [[ $NEW_AGENT != fails ]] ;;
  *InvocationID*) if [[ $NEW_AGENT == restarts ]]; then echo "$$"; fi ;;
esac
"""
OLD = {
    "etc/airsill/airsill.toml": 'mqtt.url = "mqtt://127.0.0.1"',
    "etc/airsill/airsill.env": "AIRSILL_DEVICE=bus-7",
    "etc/systemd/system/airsill-agent.service": "The old unit",
    "etc/systemd/system/airsill-.service.d/common.conf": "The old drop-in",
    "usr/local/bin/airsill": "The old command",
    "opt/airsill/releases/old/complete": "",
}


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "root"
    for name, text in OLD.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    (root / "etc/airsill/airsill.env").chmod(0o600)
    (root / "opt/airsill/current").symlink_to("releases/old")
    (root / "etc/airsill/state").symlink_to("../../var/lib/airsill")
    (root / "var/lib/airsill").mkdir(parents=True)
    shutil.copy(STORE, root / "var/lib/airsill")
    return root


@pytest.fixture
def upgrade(deploy, root, tmp_path):
    (system := tmp_path / "system").write_text(SYSTEM)
    system.chmod(0o755)
    (config := tmp_path / "new.toml").write_text('mqtt.url = "mqtt://127.0.0.1:1884"')
    environment = without_pip(tmp_path / "bin") | {"AIRSILL_SYSTEM": system, "ROOT": root}

    def upgrade(new_agent, **options):
        command = deploy / "install.sh", "--root", root, "--config", config
        return run(*command, env=environment | {"NEW_AGENT": new_agent}, **options)

    return upgrade


def format_of(folder):
    with closing(sqlite3.connect(folder / "airsill.db")) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


@pytest.mark.parametrize("new_agent", ["fails", "restarts"])
def test_a_release_that_fails_to_start_is_taken_back_with_its_store(root, upgrade, new_agent):
    assert "installed before is running again" in upgrade(new_agent, status=2).stderr
    assert (root / "opt/airsill/current").resolve().name == "old"
    assert {name: (root / name).read_text() for name in OLD} == OLD
    assert (root / "etc/airsill/airsill.env").stat().st_mode & 0o777 == 0o600
    assert not list(root.glob("etc/systemd/system/*rollout*"))
    state = root / "var/lib/airsill"
    assert (state / "airsill.db").read_bytes() == STORE.read_bytes()
    assert (format_of(state), format_of(state / "failed-upgrade")) == (1, 2)
    assert (root / "calls").read_text().endswith("restart mosquitto airsill-agent\n")


def test_a_release_that_starts_is_kept_and_leaves_no_copies(root, upgrade):
    assert "Copying the store" in upgrade("runs").stdout
    assert (root / "opt/airsill/current").resolve().name != "old"
    assert {path.name for path in root.glob("opt/airsill/*")} == {"current", "lock", "releases"}
    assert [path.name for path in root.glob("var/lib/airsill/*") if path.is_dir()] == []
    assert "restart airsill-rollout.timer" in (root / "calls").read_text()
    assert "Copying the store" not in upgrade("runs").stdout
