"""An operator's clone of the fleet's files, with a signing key, and the repository it pushes to."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from servers import program

BUNDLE = Path(__file__).parent / "released/format-1/bundle"


class Operator:
    def __init__(self, folder):
        self.folder, self.clone, self.served = folder, folder / "clone", folder / "fleet.git"
        self.clone.mkdir(parents=True)
        self.key = self.new_key("ana")
        self.git("init", "--quiet", "--bare", "--template=", self.served)
        self.git("init", "--quiet", "--template=", "--initial-branch=main")

    def new_key(self, name):
        key = self.folder / name
        command = [program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-C", name, "-f", key]
        subprocess.run(command, check=True)
        return key

    def git(self, *arguments):
        who = "-c", "user.name=Ana", "-c", "user.email=ana@example.org", "-c", "gpg.format=ssh"
        command = [program("git"), "-C", self.clone, *who, *arguments]
        alone = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
        return subprocess.check_output(list(map(str, command)), text=True, env=alone).strip()

    def write(self, name, text):
        (self.clone / name).parent.mkdir(parents=True, exist_ok=True)
        (self.clone / name).write_text(text)
        return self.clone / name

    def add_model(self):
        shutil.copytree(BUNDLE, self.clone / "models/pm25")

    def commit(self, settings=None, *, key=None, signed=True):
        """Returns the revision, as `health` names it."""
        if settings is not None:
            self.write("settings.toml", settings)
        self.git("add", "--all")
        sign = f"--gpg-sign={key or self.key}" if signed else "--no-gpg-sign"
        self.git("commit", "--quiet", "--allow-empty", sign, "--message", "Change")
        return self.git("rev-parse", "HEAD")[:12]

    def push(self, settings=None, *, branch="main", **signing):
        revision = self.commit(settings, **signing)
        self.serve(revision, branch)
        return revision

    def serve(self, revision, branch="main"):
        self.git("push", "--quiet", "--force", self.served, f"{revision}:refs/heads/{branch}")

    def rollout_table(self, **settings):
        """As one line of TOML."""
        signers = [self.key.with_suffix(".pub").read_text().strip()]
        table = {"repository": str(self.served), "signers": signers} | settings
        return "rollout = { " + ", ".join(f"{k} = {json.dumps(v)}" for k, v in table.items()) + " }"
