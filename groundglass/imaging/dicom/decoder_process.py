"""Run the native codecs in child processes.

On damaged bytes the RLE decoder can crash and the JPEG 2000 decoder can take gigabytes. In a child,
with its memory and time bounded, that costs one slice instead of the server. This file is also the
child's program, so it imports nothing from the package.
"""

import atexit
import contextlib
import errno
import os
import signal
import struct
import subprocess
import sys
import threading
from typing import IO

REQUEST = struct.Struct("<16s4sIIQ")
"""Codec, dtype, rows, columns, and the length of the code stream that follows."""
SECONDS_A_FRAME = 20
"""Of processor time, so that a busy machine cannot make a frame look damaged."""
BASE_MEMORY = 160 * 2**20
MEMORY_A_PIXEL = 32
NAMES = ("jpeg8", "jpegls", "jpeg2k", "dicomrle")
READY, DECODED, FAILED = b"!", b"+", b"-"
FROM_OUTSIDE = (-1, -2, -3, -9, -15)
"""The exit statuses for SIGHUP, SIGINT, SIGQUIT, SIGKILL and SIGTERM, which no damaged frame raises."""
ATTEMPTS = 3

_idle: list["subprocess.Popen[bytes]"] = []
_turns = threading.Semaphore(1)


def allow(children: int) -> None:
    """Each costs about 30 MB, and more than one a core decodes no faster."""
    global _turns
    _turns = threading.Semaphore(children)


def decode(codec: str, data: bytes, rows: int, columns: int, dtype: str) -> bytes:
    """The frame's pixels as `dtype`, such as `<i2`.

    Raises ValueError if the codec fails or crashes, and OSError if its process is killed again and again.
    """
    request = [REQUEST.pack(codec.encode(), dtype.encode(), rows, columns, len(data)), data]
    with _turns:
        for _ in range(ATTEMPTS):
            if (child := _child()) and (pixels := _ask(child, request, rows * columns * int(dtype[2:]))) is not None:
                return pixels
    raise ChildProcessError(errno.ECHILD, "The decoder's process cannot start, or keeps being killed")


def _ask(child: "subprocess.Popen[bytes]", request: list[bytes], wanted: int) -> bytes | None:
    """None if the child was killed from outside."""
    assert child.stdin and child.stdout
    answer = pixels = b""
    with contextlib.suppress(BrokenPipeError):
        child.stdin.writelines(request)
        child.stdin.flush()
        if (answer := child.stdout.read(1)) == DECODED:
            pixels = child.stdout.read(wanted)
    if answer == FAILED or len(pixels) == wanted:
        _idle.append(child)
    else:
        child.communicate()
    if len(pixels) == wanted:
        return pixels
    if child.returncode in FROM_OUTSIDE:
        return None
    raise ValueError("The frame could not be decoded.")


def keep_freed_memory() -> None:
    """glibc hands a slice's buffers back to the kernel, and faults them in again for the next: a tenth of a reading.

    Freeing one larger block raises the size from which it does so (mallopt(3), on the dynamic threshold).
    """
    bytes(4 * 2**20)


def _child() -> "subprocess.Popen[bytes] | None":
    """None if a new one died before it was ready."""
    with contextlib.suppress(IndexError):
        while (child := _idle.pop()).poll() is not None:
            _stop(child)
        return child
    child = subprocess.Popen(
        [sys.executable, "-P", __file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        start_new_session=True,
    )
    if child.stdout and child.stdout.read(1) == READY:
        return child
    _stop(child)
    return None


def _stop(child: "subprocess.Popen[bytes]") -> None:
    child.kill()
    child.communicate()


@atexit.register
def _stop_idle() -> None:
    while _idle:
        _stop(_idle.pop())


def _serve(requests: IO[bytes], answers: IO[bytes]) -> None:
    import imagecodecs
    import numpy as np

    if not all(getattr(imagecodecs, name.upper()).available for name in NAMES):
        return
    keep_freed_memory()
    answers.write(READY)
    answers.flush()
    while header := requests.read(REQUEST.size):
        name, code, rows, columns, length = REQUEST.unpack(header)
        codec, dtype = name.rstrip(b"\0").decode(), np.dtype(code.rstrip(b"\0").decode())
        _bound(BASE_MEMORY + 2 * length + MEMORY_A_PIXEL * rows * columns, SECONDS_A_FRAME)
        data = requests.read(length)
        try:
            if codec == "dicomrle":
                pixels = np.frombuffer(imagecodecs.dicomrle_decode(data, dtype), dtype).reshape(rows, columns)
            else:
                pixels = getattr(imagecodecs, f"{codec}_decode")(data)
            fits = pixels.shape == (rows, columns)
            answer = [DECODED, pixels.astype(dtype, copy=False).tobytes()] if fits else [FAILED]
        except Exception:
            answer = [FAILED]
        answers.writelines(answer)
        answers.flush()
        _bound(None, 0)


def _bound(memory: int | None, seconds: int) -> None:
    if sys.platform == "linux":
        import resource

        # A core file would put a patient's pixels on the disk.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        _, most = resource.getrlimit(resource.RLIMIT_DATA)
        fits = memory is not None and (most == resource.RLIM_INFINITY or memory < most)
        resource.setrlimit(resource.RLIMIT_DATA, (memory if fits and memory else most, most))
        signal.setitimer(signal.ITIMER_PROF, seconds)


if __name__ == "__main__":
    _serve(sys.stdin.buffer, sys.stdout.buffer)
