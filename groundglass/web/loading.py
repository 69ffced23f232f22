"""Each process's one reader."""

import threading

from flask import Flask, current_app

from groundglass.reading.reader import Reader
from groundglass.settings import Settings


class Loader:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._reader: Reader | None = None
        self._lock = threading.Lock()

    def reader(self) -> Reader:
        with self._lock:
            self._reader = self._reader or Reader(self.settings)
            return self._reader


def loader_of(app: Flask = current_app) -> Loader:
    loader: Loader = app.extensions["groundglass"]
    return loader


def reader_of(app: Flask = current_app) -> Reader:
    return loader_of(app).reader()
