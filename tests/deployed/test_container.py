"""No Docker engine is needed: buildah builds the image in a chroot, and Compose checks its file without one."""

import ast
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import requests

from tests.deployment import PASSWORD, session_at
from tests.phantom import named, volume
from tests.support import BIN, ROOT, free_port, listening, numbers, post, require, running, until

BASE = re.findall(r"^FROM (\S+)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)[0]


def test_hadolint_finds_nothing():
    # DL3013 wants a version on `pip install .`, which is this project.
    done = subprocess.run([BIN / "hadolint", "--ignore", "DL3013", ROOT / "Dockerfile"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


@pytest.fixture
def compose(tmp_path):
    """Compose's own reading of the file, with those options and that .env."""
    require(program := shutil.which("docker-compose"), "docker-compose is not on PATH")
    shutil.copy(ROOT / "compose.yaml", tmp_path)

    def run(*options, settings="POSTGRES_PASSWORD=chosen"):
        (tmp_path / ".env").write_text(settings)
        command = [program, *options, "config", "--format", "json"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run


def test_compose_has_no_default_password_and_publishes_only_on_loopback(compose):
    assert "Put POSTGRES_PASSWORD in .env" in compose(settings="").stderr
    services = json.loads(compose("--profile", "pacs").stdout)["services"].values()
    assert [port["host_ip"] for service in services for port in service.get("ports", [])] == ["127.0.0.1"] * 2
    passwords = [value for service in services for name, value in service["environment"].items() if "PASSWORD" in name]
    assert set(passwords) == {"chosen"}


def test_the_documented_upgrade_takes_in_the_listener(compose):
    upgrade = (ROOT / "docs/deploying.md").read_text().partition("To upgrade")[2]
    commands = re.findall(r"docker compose ((?:--\S+ \S+ )*)(down|up)", upgrade)
    assert [verb for _, verb in commands] == ["down", "up"]
    for options, _ in commands:
        assert json.loads(compose(*options.split()).stdout)["services"].keys() == {"app", "listener", "database"}


def test_the_documented_peer_is_the_host_and_not_the_container(compose):
    [host] = re.findall(r"^GROUNDGLASS_PACS_PEER=dicom://\w+@(.+):", (ROOT / "docs/pacs.md").read_text(), re.MULTILINE)
    services = json.loads(compose("--profile", "pacs").stdout)["services"]
    assert all(f"{host}=host-gateway" in services[name]["extra_hosts"] for name in ("app", "listener"))


def pip_settings():
    """How this machine's pip reaches its index."""
    listed = subprocess.check_output([sys.executable, "-m", "pip", "config", "list"], text=True)
    pairs = (line.split("=", 1) for line in listed.splitlines())
    settings = {key.rpartition(".")[2]: ast.literal_eval(value) for key, value in pairs}
    return {name: settings[name] for name in ("index-url", "trusted-host", "proxy", "cert") if name in settings}


def debian_with_python(root):
    """A stand-in for the base image, whose registry the tests may not be able to reach."""
    sources = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)", "Release: bookworm"]
    mirrors = [url for url in subprocess.check_output(sources, text=True).split() if url.endswith("/debian/")]
    options = ["--variant=minbase", "--include=python3-venv"]
    subprocess.check_output(["debootstrap", *options, "bookworm", root, *mirrors[:1]])
    shutil.rmtree(root / "var/cache/apt")
    settings = pip_settings()
    if "cert" in settings:
        shutil.copy(settings["cert"], root / "etc/index.pem")
        settings["cert"] = "/etc/index.pem"
    # Compiling the libraries' bytecode would double the time of the build.
    lines = ["[global]", "no-compile = yes", *(f"{name} = {value}" for name, value in settings.items())]
    (root / "etc/pip.conf").write_text("\n".join(lines))


class Buildah:
    """With a store of its own, so that the machine's images are left alone."""

    def __init__(self, folder):
        folder.mkdir()
        self.command = ["buildah", "--root", folder / "images", "--runroot", folder / "run"]
        self.environment = os.environ | {"BUILDAH_ISOLATION": "chroot", "TMPDIR": str(folder)}
        # Overlays copy nothing, but not every file system takes them.
        probe = subprocess.run([*self.command, "--storage-driver=overlay", "from", "scratch"], capture_output=True)
        if probe.returncode:
            shutil.rmtree(folder / "images", ignore_errors=True)
        self.command.append(f"--storage-driver={'vfs' if probe.returncode else 'overlay'}")

    def __call__(self, *arguments, **options):
        return subprocess.check_output([*self.command, *arguments], env=self.environment, text=True, **options).strip()


@pytest.fixture
def buildah(tmp_path):
    require(shutil.which("buildah") and shutil.which("debootstrap"), "buildah or debootstrap is not installed")
    require(os.geteuid() == 0, "building in a chroot needs root")
    yield (made := Buildah(tmp_path / "buildah"))
    made("rm", "--all")
    made("rmi", "--all", "--force")


def test_the_image_builds_and_reads_a_study(buildah, read, tmp_path):
    debian_with_python(tmp_path / "debian")
    buildah("add", base := buildah("from", "scratch"), tmp_path / "debian", "/")
    shutil.rmtree(tmp_path / "debian")
    buildah("commit", "--quiet", base, f"docker.io/library/{BASE}")
    buildah("bud", "--pull-never", "--format=docker", "--tag=groundglass", ROOT)

    config = json.loads(buildah("inspect", "--type=image", "groundglass"))["Docker"]["config"]
    container, port, files = buildah("from", "--pull-never", "groundglass"), free_port(), named(volume(12, "right"))
    root = Path(buildah("mount", container))
    cache = {path: path.stat().st_mtime_ns for path in root.glob("opt/groundglass/cache/*/*.xml")}
    assert len(cache) == 2
    reach = [f"--env=PORT={port}", f"--env=GUNICORN_CMD_ARGS=--bind=127.0.0.1:{port}"]
    inside = ["run", *reach, container, "--"]
    buildah(*inside, *shlex.split("groundglass users add first"), input=PASSWORD)
    with running([*buildah.command, *inside, *config["Cmd"]], tmp_path / "log", env=buildah.environment) as process:
        until(lambda: process.poll() is not None or listening(port))
        assert process.poll() is None, (tmp_path / "log").read_text()
        servers = [child for child in psutil.Process(process.pid).children(True) if child.name() == "gunicorn"]
        try:
            assert {server.uids().effective for server in servers} == {10001}
            buildah(*inside, *config["Healthcheck"]["Test"][1:])
            url = f"http://localhost:{port}"
            assert requests.get(url).url == f"{url}/login"
            [reading] = post(url, files, session_at(url, "first")).json()["readings"]
        finally:
            servers[0].terminate()
            process.wait(60)
    assert numbers(reading) == numbers(read(files)[0])
    assert {path: path.stat().st_mtime_ns for path in cache} == cache
    assert buildah(*inside, "stat", "--format=%a", "/data/records.sqlite3") == "600"
