"""`python -m groundglass.system`: fail at once where the dependencies have no wheels.

It runs before anything is installed, so it uses only what any Python 3 has.
"""

import platform
import sys

PYTHONS = ("3.11", "3.12", "3.13")
OLDEST = {
    ("Linux", "x86_64"): "2.28",
    ("Linux", "aarch64"): "2.35",
    ("Darwin", "arm64"): "15",
    ("Windows", "AMD64"): "10",
}
"""The version of glibc on Linux, and of the system elsewhere."""
SYSTEMS = (
    "Groundglass needs Linux on x86-64 with glibc 2.28 or on ARM64 with glibc 2.35, macOS 15 on Apple silicon, "
    "or 64-bit Windows 10, or a later version of one. Elsewhere, use Docker."
)


def objection(python: str, system: str, machine: str, version: str) -> "str | None":
    """Why Groundglass cannot be installed there."""
    oldest = OLDEST.get((system, machine))
    if oldest is None or _parts(version) < _parts(oldest):
        return SYSTEMS
    if python not in PYTHONS:
        wanted = f"{PYTHONS[0]} to {PYTHONS[-1]}"
        return f"Groundglass needs Python {wanted}, and this is {python}. Try: make run PYTHON=python{PYTHONS[-1]}"
    return None


def _parts(version: str) -> "list[int]":
    return [int(part) for part in version.split(".") if part.isdigit()]


if __name__ == "__main__":
    here = platform.mac_ver()[0] or platform.win32_ver()[1] or platform.libc_ver()[1]
    sys.exit(objection(platform.python_version().rpartition(".")[0], platform.system(), platform.machine(), here))
