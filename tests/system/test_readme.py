"""The README's examples, run as written but for the servers' ports."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from airsill import config
from servers import free_port, until

ROOT = Path(__file__).parents[2]
PAGES = sorted((ROOT / "docs").rglob("*.md"))


@pytest.mark.skipif(not shutil.which("mosquitto_pub"), reason="install mosquitto-clients")
def test_the_examples_run(tmp_path, mosquitto, influx):
    _, _, files, settings, run, live, forget = re.findall(
        r"```\w+\n(.*?)```", (ROOT / "README.md").read_text(), re.S
    )
    path = os.pathsep.join((str(Path(sys.executable).parent), os.environ["PATH"]))

    def shell(script):
        return subprocess.Popen(
            ["bash", "-ec", script],
            cwd=tmp_path,
            env=os.environ | {"PATH": path},
            stdout=subprocess.PIPE,
            text=True,
        )

    with shell(files) as commands:
        commands.communicate(timeout=300)
    assert commands.returncode == 0
    assert "area monitoring" in (tmp_path / "exposure.html").read_text()
    assert len((tmp_path / "co2.csv").read_text().splitlines()) > 9000

    for usual, port in ((1883, mosquitto.port), (8086, influx.port), (8700, free_port())):
        settings = settings.replace(f":{usual}", f":{port}")
    (tmp_path / "site.toml").write_text(settings)
    publish, subscribe = re.sub(r"(mosquitto_.ub)", rf"\1 -p {mosquitto.port}", live).splitlines()
    with shell(f"exec {run.strip()} 2>log") as agent:
        try:
            until(lambda: "Subscribed" in "".join(map(Path.read_text, tmp_path.glob("log"))))
            with shell(f"{publish}; timeout 60 {subscribe}") as clients:
                alert = json.loads(clients.communicate()[0])
            with shell(f"{forget}airsill status site.toml --json") as commands:
                *said, status = commands.communicate(timeout=60)[0].splitlines()
        finally:
            agent.send_signal(signal.SIGTERM)
    assert (alert["state"], alert["window"], alert["value"]) == ("firing", "ceiling", 250)
    assert "Its retained topics are cleared." in said
    assert json.loads(status)["devices"] == []
    states = influx.query("SELECT state FROM alert WHERE \"window\" = 'ceiling'")
    assert [row["state"] for row in states] == ["firing", "resolved"]


@pytest.mark.parametrize("page", ["install.md", "calibration.md", "status-page.md", "training.md"])
def test_the_manual_s_settings_load(page, tmp_path):
    examples = re.findall(r"```toml\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)
    assert examples
    for example in examples:
        broker = "" if "[mqtt]" in example else '[mqtt]\nurl = "mqtt://127.0.0.1"\n'
        (tmp_path / "site.toml").write_text(example + broker)
        config.load(tmp_path / "site.toml")


def test_the_readme_links_every_page():
    linked = set(re.findall(r"\]\((docs/[\w/-]+\.md)\)", (ROOT / "README.md").read_text()))
    assert linked == {page.relative_to(ROOT).as_posix() for page in PAGES}


def test_every_link_in_the_manual_leads_somewhere():
    for page in (ROOT / "README.md", ROOT / "CHANGELOG.md", *PAGES):
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            file = page.parent / target if target else page
            assert file.exists(), f"{page.name} links to {target}"
            if anchor:
                titles = re.findall(r"^#+ (.*)", file.read_text(), re.M)
                anchors = [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
                assert anchor in anchors, f"{page.name} links to {target}#{anchor}"


def test_every_page_that_the_code_names_exists():
    folders = ("edge", "trainer", "simulators", "deploy", "benchmarks")
    files = [file for folder in folders for file in (ROOT / folder).rglob("*")]
    texts = [file.read_text() for file in files if file.suffix in (".py", ".sh", ".toml", ".yaml")]
    # A preset's `reference` names pages of other projects.
    ours = re.sub(r"^reference = .*", "", "\n".join(texts), flags=re.M)
    named = set(re.findall(r"docs/[\w/-]+\.md", ours))
    assert named
    assert [page for page in named if not (ROOT / page).exists()] == []
