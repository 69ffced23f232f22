"""A progress bar with the time left, for Keras's training loop."""

import keras
from tqdm import tqdm


class Progress(keras.callbacks.Callback):
    def __init__(self, title: str) -> None:
        super().__init__()
        self.title = title

    def on_train_begin(self, logs: dict[str, float] | None = None) -> None:
        self.bar = tqdm(desc=self.title, total=self.params["epochs"], unit="epoch", leave=False, mininterval=1)

    def on_epoch_end(self, epoch: int, logs: dict[str, float] | None = None) -> None:
        self.bar.set_postfix({name: value for name, value in (logs or {}).items() if "loss" in name}, refresh=False)
        self.bar.update(epoch + 1 - self.bar.n)

    def on_train_end(self, logs: dict[str, float] | None = None) -> None:
        self.bar.close()
