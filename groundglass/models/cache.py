"""Networks converted for OpenVINO. Damaged weights would load and answer wrongly, so each use checks them."""

import hashlib
import logging
import os
import subprocess
import sys
from pathlib import Path

from groundglass.errors import SetupError

log = logging.getLogger(__name__)
PARTS = (".bin", ".xml")
SEAL = ".sha256"


def converted(source: Path, target: Path) -> Path:
    """`target`, an .xml beside its .bin, converted from the HDF5 `source` unless it is there and intact."""
    if _intact(target):
        return target
    from filelock import FileLock

    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_suffix(".lock")):
            if not _intact(target):  # Another worker may have held the lock.
                if target.with_suffix(SEAL).exists():
                    log.warning("The converted copy of %s is damaged. Converting it again.", source)
                _convert(source, partial := target.with_suffix(".partial.xml"))
                _publish(partial, target)
    except OSError as error:
        raise SetupError(f"The cache {target.parent} cannot be written. Set GROUNDGLASS_CACHE.") from error
    return target


def _intact(model: Path) -> bool:
    try:
        return model.with_suffix(SEAL).read_bytes() == _checksums(model)
    except OSError:
        return False


def _checksums(model: Path) -> bytes:
    lines = []
    for suffix in PARTS:
        with model.with_suffix(suffix).open("rb") as file:
            lines.append(f"{hashlib.file_digest(file, 'sha256').hexdigest()} {suffix}\n")
    return "".join(lines).encode()


def _convert(source: Path, target: Path) -> None:
    """In a process of its own, so that TensorFlow's memory never enters a worker."""
    command = [sys.executable, "-P", "-m", "groundglass.models.conversion", str(source), str(target)]
    # A checkout that was never installed is found only through this path.
    found = os.pathsep.join([str(Path(__file__).parents[2]), *filter(None, sys.path)])
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": found})
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2]
        raise SetupError(f"{source.name} could not be converted for OpenVINO: {cause}")


def _publish(partial: Path, target: Path) -> None:
    """The checksums come last, so whoever finds them finds whole files, even after a power cut."""
    partial.with_suffix(SEAL).write_bytes(_checksums(partial))
    for suffix in (*PARTS, SEAL):
        with partial.with_suffix(suffix).open("r+b") as file:
            os.fsync(file.fileno())
        partial.with_suffix(suffix).replace(target.with_suffix(suffix))
