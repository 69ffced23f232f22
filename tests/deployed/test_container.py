"""No Docker engine is needed: the Dockerfile's steps are followed in a clean folder, by a user who is not root."""

import ast
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from string import Template

import requests
import yaml

from tests.deployment import NOBODY, PASSWORD, UNPRIVILEGED, session_at, unprivileged_folder
from tests.support import BIN, ROOT, contents, free_port, listening, post, require, running, until

REACH = re.compile(r"(?i)(PIP_(INDEX_URL|CERT|TRUSTED_HOST)|.*_PROXY|SSL_CERT_FILE|REQUESTS_CA_BUNDLE)$")


def test_hadolint_finds_nothing():
    # DL3013 wants a version on `pip install .`, which is this project.
    done = subprocess.run([BIN / "hadolint", "--ignore", "DL3013", ROOT / "Dockerfile"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_compose_has_no_default_password_and_publishes_only_on_loopback():
    services = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
    assert all("127.0.0.1" in port for service in services.values() for port in service.get("ports", []))
    passwords = [v for service in services.values() for name, v in service["environment"].items() if "PASSWORD" in name]
    assert len(passwords) == 3
    assert all(value.startswith("${POSTGRES_PASSWORD:?") for value in passwords)


def pip_settings():
    """How this machine's pip reaches its index, which another user would not know."""
    listed = subprocess.check_output([sys.executable, "-m", "pip", "config", "list"], text=True)
    pairs = (line.split("=", 1) for line in listed.splitlines())
    named = {"PIP_" + key.rpartition(".")[2].upper().replace("-", "_"): ast.literal_eval(value) for key, value in pairs}
    return {name: value for name, value in (named | dict(os.environ)).items() if REACH.match(name)}


class Builder:
    """Every stage's / is `root`. A finished stage is moved aside, so the next has only what it copies."""

    def __init__(self, folder):
        self.folder, self.root, self.stage, self.commands = folder, folder / "root", None, {}
        self.context = folder / "context"
        self.context.mkdir()
        for kept in re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
            for path in ROOT.glob(kept):
                self.copy(path, self.context / path.relative_to(ROOT))

    def follow(self, dockerfile):
        text = re.sub(r"\\\n", " ", re.sub(r"(?m)^#.*\n", "", dockerfile))
        for line in filter(None, text.splitlines()):
            self.step(*line.split(" ", 1))

    def rooted(self, text):
        return re.sub(r"(?<![\w.])/(opt|data)\b", rf"{self.root}/\1", text)

    def copy(self, source, target):
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            shutil.copytree(
                source, target, symlinks=True, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__")
            )
        else:
            shutil.copy(source, target)

    def run(self, command, **options):
        if UNPRIVILEGED:
            subprocess.run(["chown", "-hR", f"{NOBODY}:{NOBODY}", self.folder], check=True)
        options |= {"cwd": self.cwd, "env": self.environment | pip_settings(), **UNPRIVILEGED}
        subprocess.run(["/bin/sh", "-c", command], check=True, text=True, **options)

    def step(self, instruction, rest):
        match instruction:
            case "FROM":
                if self.stage:
                    self.root.rename(self.folder / self.stage)
                self.stage, self.environment = rest.split()[-1], {"PATH": "/usr/bin:/bin", "HOME": str(self.folder)}
            case "ARG" | "ENV":
                pairs = (pair.split("=", 1) for pair in shlex.split(self.rooted(rest)))
                self.environment |= {name: Template(value).substitute(self.environment) for name, value in pairs}
            case "WORKDIR":
                self.cwd = Path(self.rooted(rest))
                self.cwd.mkdir(parents=True)
            case "COPY":
                *sources, target = (word for word in rest.split() if not word.startswith("--"))
                target = self.cwd / self.rooted(target)
                for source in sources:
                    if stage := re.search(r"--from=(\w+)", rest):
                        (self.folder / stage[1] / source.lstrip("/")).rename(target)
                    else:
                        self.copy(self.context / source, target)
            case "RUN":
                self.run(self.rooted(rest))
            case "CMD" | "HEALTHCHECK":
                self.commands[instruction] = json.loads(rest[rest.index("[") :])
            case "USER":
                self.user = rest
            case _:
                assert instruction in ("EXPOSE", "VOLUME")


def test_the_dockerfiles_steps_give_a_server_that_reads_a_study(dicom, tmp_path):
    require(Path("/usr/lib/python3.11/ensurepip").exists(), "Debian 12's python3-venv is not installed")
    with unprivileged_folder() as folder:
        image, port = Builder(folder), free_port()
        image.follow((ROOT / "Dockerfile").read_text())
        assert not image.user.startswith(("0", "root"))
        cache = {path: path.stat().st_mtime_ns for path in image.cwd.glob("cache/*/*.xml")}
        assert len(cache) == 2
        image.environment |= {"PORT": str(port), "GUNICORN_CMD_ARGS": f"--bind=127.0.0.1:{port}"}
        image.run("groundglass users add first", input=PASSWORD)
        with running(image.commands["CMD"], tmp_path / "log", cwd=image.cwd, env=image.environment, **UNPRIVILEGED):
            until(lambda: listening(port))
            image.run(shlex.join(image.commands["HEALTHCHECK"]))
            url = f"http://localhost:{port}"
            assert requests.get(url).url == f"{url}/login"
            [reading] = post(url, contents(dicom / "chest/covid-whole"), session_at(url, "first")).json()["readings"]
        assert reading["verdict"] == "covid"
        assert {path: path.stat().st_mtime_ns for path in image.cwd.glob("cache/*/*.xml")} == cache
        assert (image.root / "data/records.sqlite3").stat().st_mode & 0o077 == 0
