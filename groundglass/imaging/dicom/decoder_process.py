"""Run the native codecs in child processes.

On damaged bytes the RLE decoder can crash and the JPEG 2000 decoder can take gigabytes. In a child,
with its memory and time bounded, that costs one slice instead of the server. This file is also the
child's program, so it imports nothing from the package.
"""

import atexit
import contextlib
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
BASE_MEMORY = 160 * 2**20
MEMORY_A_PIXEL = 32

_idle: list["subprocess.Popen[bytes]"] = []
_turns = threading.Semaphore(1)


def allow(children: int) -> None:
    """Each costs about 30 MB, and more than one a core decodes no faster."""
    global _turns
    _turns = threading.Semaphore(children)


def decode(codec: str, data: bytes, rows: int, columns: int, dtype: str) -> bytes:
    """The frame's pixels as `dtype`, such as `<i2`. Raises ValueError if the codec fails or dies."""
    with _turns:
        return _decode(codec, data, rows, columns, dtype)


def _decode(codec: str, data: bytes, rows: int, columns: int, dtype: str) -> bytes:
    child, wanted = _child(), rows * columns * int(dtype[2:])
    assert child.stdin and child.stdout
    answer = pixels = b""
    with contextlib.suppress(BrokenPipeError):
        child.stdin.writelines([REQUEST.pack(codec.encode(), dtype.encode(), rows, columns, len(data)), data])
        child.stdin.flush()
        if (answer := child.stdout.read(1)) == b"+":
            pixels = child.stdout.read(wanted)
    if answer == b"-" or len(pixels) == wanted:
        _idle.append(child)
    else:
        _stop(child)
    if len(pixels) != wanted:
        raise ValueError("The frame could not be decoded.")
    return pixels


def keep_freed_memory() -> None:
    """glibc hands a slice's buffers back to the kernel, and faults them in again for the next: a tenth of a reading.

    Freeing one larger block raises the size from which it does so (mallopt(3), on the dynamic threshold).
    """
    bytes(4 * 2**20)


def _child() -> "subprocess.Popen[bytes]":
    with contextlib.suppress(IndexError):
        while (child := _idle.pop()).poll() is not None:
            _stop(child)
        return child
    return subprocess.Popen(
        [sys.executable, "-P", __file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        start_new_session=True,
    )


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

    keep_freed_memory()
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
            answer = [b"+", pixels.astype(dtype, copy=False).tobytes()] if pixels.shape == (rows, columns) else [b"-"]
        except Exception:
            answer = [b"-"]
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
        signal.alarm(seconds)


if __name__ == "__main__":
    _serve(sys.stdin.buffer, sys.stdout.buffer)
