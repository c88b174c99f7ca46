"""What install.sh leaves in a scratch root, run without systemd."""

import os
import re
import subprocess
import sys

from servers import Process, free_port, program

# Stands in for `python3 -m venv` and pip. Its releases run the code under test.
QUICK_PYTHON = f"""#!/bin/bash
[[ $2 == venv ]] || exec "{sys.executable}" "$@"
mkdir -p "$4/bin" && cd "$4/bin"
echo '#!/bin/sh' | tee pip python airsill >/dev/null
echo 'exec "{sys.executable}" "$@"' >>python
echo 'exec "{sys.executable}" -m airsill "$@"' >>airsill
chmod +x pip python airsill
"""


def without_pip(folder):
    """An environment in which the installer builds a release at once."""
    folder.mkdir()
    (folder / "python3").write_text(QUICK_PYTHON)
    (folder / "python3").chmod(0o755)
    return os.environ | {"PATH": f"{folder}:{os.environ['PATH']}"}


def run(*command, status=0, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def command_of(root, service):
    """The unit's own command, through the wrapper that gives it the unit's environment."""
    unit = (root / f"etc/systemd/system/{service}.service").read_text()
    binary, *arguments = re.search("ExecStart=(.*)", unit)[1].replace("/opt", f"{root}/opt").split()
    assert os.access(binary, os.X_OK)
    return [root / "usr/local/bin/airsill", *(re.sub("^/", f"{root}/", a) for a in arguments)]


def installed_agent(root, folder):
    """With a socket in the place of systemd's."""
    agent = Process(folder)
    agent.command = command_of(root, "airsill-agent")
    agent.environment = {"NOTIFY_SOCKET": "notify"}
    agent.ready = lambda: "Subscribed" in agent.log
    return agent


def installed_broker(root, folder, on_loopback):
    broker = Process(folder)
    broker.port, broker.command = free_port(), [program("mosquitto"), "-c", "mosquitto.conf"]
    text = "".join(path.read_text() for path in sorted(root.glob("etc/mosquitto/conf.d/*")))
    text = on_loopback(text, broker.port).replace("/etc/", f"{root}/etc/")
    (folder / "mosquitto.conf").write_text(f"user root\n{text}")
    return broker
