"""Which epoch of a run is shown: the slider, and the buttons beside it."""

import bisect
from functools import partial
from typing import Any

from bokeh.document import Document

from backpass.network import Network
from backpass.playground import captions
from backpass.playground.display import Display
from backpass.playground.recording import Recording
from backpass.playground.worker import Worker
from backpass.training.runs import Progress

PLAY_MILLISECONDS = 60


class Player:
    """It shares the `worker` with training: while it has a recording, any job is its replay."""

    def __init__(self, document: Document, display: Display, worker: Worker) -> None:
        self._document, self._display, self._worker = document, display, worker
        self.recording: Recording | None = None
        self.epoch = 0
        self._wanted = 0  # which differs from `epoch` during a replay
        self._slider_epochs = [0]  # the epoch at each of the slider's positions
        self._playing: Any = None
        display.play.on_click(self._pressed)
        display.back.on_click(lambda: self._step(-1))
        display.forward.on_click(lambda: self._step(1))
        display.slider.on_change("value", self._slid)

    def unload(self) -> None:
        self._pause()
        self.recording, self._display.play.label = None, "Play"

    def follow(self, progress: Progress) -> None:
        """Show a run that is still training."""
        self._display.play.label, self._display.slider.disabled = "Stop", True
        self._display.show_network(progress.network, progress.epoch, None)

    def load(self, recording: Recording) -> None:
        self.recording, self._slider_epochs = recording, sorted(recording.networks)
        self.epoch, self._display.play.label = recording.last, "Play"
        self._display.slider.update(end=max(len(self._slider_epochs) - 1, 1), disabled=False)
        self._go(recording.last)

    def _position(self) -> int:
        return bisect.bisect(self._slider_epochs, self.epoch) - 1

    def _go(self, epoch: int) -> None:
        if not self.recording:
            return
        self._wanted = epoch
        if network := self.recording.networks.get(epoch):
            if self._worker.busy:
                self._end_replay()
            self.epoch = epoch
            self._display.slider.value = self._position()
            self._display.show_network(network, epoch, self.recording.last)
        elif not self._worker.busy:
            replay = partial(self.recording.replay, epoch)
            self._worker.start(replay, self._replayed, self._replaying)

    def _replaying(self, reports: list[Progress]) -> None:
        self._display.play.label = "Stop"
        self._display.show_status(captions.replaying(self._wanted, reports[-1].epoch))

    def _replayed(self, networks: dict[int, Network]) -> None:
        assert self.recording
        self.recording.networks.update(networks)
        self._end_replay()
        self._go(min(self.recording.networks, key=lambda epoch: abs(epoch - self._wanted)))

    def _end_replay(self) -> None:
        assert self.recording
        self._worker.cancel()
        self._display.play.label = "Play"
        self._display.show_status(*captions.status(self.recording))

    def _slid(self, attr: str, old: float, new: float) -> None:
        if new != self._position():  # the user moved it, and not `_go`
            self._pause()
            self._go(self._slider_epochs[min(round(new), len(self._slider_epochs) - 1)])

    def _step(self, epochs: int) -> None:
        self._pause()
        self._go(min(max(self._wanted + epochs, 0), self._slider_epochs[-1]))

    def _pressed(self) -> None:
        label = self._display.play.label
        if label == "Pause":
            self._pause()
        elif label == "Stop" and self.recording:
            self._go(self.epoch)
        elif label == "Stop":
            self._worker.stop()
        elif self.recording:
            self._go(0 if self.epoch == self.recording.last else self.epoch)
            self._playing = self._document.add_periodic_callback(self._advance, PLAY_MILLISECONDS)
            self._display.play.label = "Pause"

    def _advance(self) -> None:
        if self.epoch < self._slider_epochs[-1]:
            self._go(self._slider_epochs[self._position() + 1])
        else:
            self._pause()

    def _pause(self) -> None:
        if self._playing:
            self._document.remove_periodic_callback(self._playing)
            self._playing, self._display.play.label = None, "Play"
