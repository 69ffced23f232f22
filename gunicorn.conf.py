"""gunicorn reads this file of its own accord when started in this folder."""

from typing import Any

worker_class = "gthread"
threads = 4
# A worker's first start converts every stored model.
timeout = 600


def post_worker_init(worker: Any) -> None:
    """After the fork, even with --preload: a runtime's threads do not survive one."""
    from groundglass.web.loading import reader_of

    reader_of(worker.wsgi)
