"""The real listener, sent a study by dcmtk's storescu."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

QUIET_SECONDS = 1


def received_and_read(study: Path) -> tuple[float, float]:
    """Seconds to take in a JPEG Lossless study; and from the end of its quiet time until it is in the history."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    with tempfile.TemporaryDirectory() as folder:
        settings = {
            "DATABASE_URL": f"sqlite:///{folder}/records.sqlite3",
            "MODEL_STORE": folder,
            "PACS_SPOOL": f"{folder}/spool",
            "PACS_CALLERS": "STORESCU",
            "PACS_PORT": port,
            "PACS_QUIET_SECONDS": str(QUIET_SECONDS),
        }
        environment = os.environ | {f"GROUNDGLASS_{name}": value for name, value in settings.items()}
        command = [sys.executable, "-m", "groundglass", "listen"]
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as listener:

            def logged(words: bytes) -> float:
                assert listener.stdout
                next(line for line in listener.stdout if words in line)
                return time.perf_counter()

            try:
                began = logged(b"Listening")
                send = ["storescu", "--propose-lossless", "--scan-directories", "127.0.0.1", port, str(study)]
                # pynetdicom installs a storescu of its own, beside Python.
                subprocess.run(send, check=True, env={"PATH": os.defpath, "TCP_NODELAY": "1"})
                sent = time.perf_counter()
                return sent - began, logged(b'"status": "read"') - sent - QUIET_SECONDS
            finally:
                listener.terminate()
