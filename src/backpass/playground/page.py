"""One tab: its data, its run, and what each of the user's actions does."""

import bisect
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

from bokeh.document import Document
from bokeh.events import DoubleTap, Tap

from backpass.common.errors import InputError
from backpass.lab.dataset import Dataset
from backpass.lab.experiment import Experiment
from backpass.lab.settings import Settings
from backpass.network import Network
from backpass.playground import captions, datasets
from backpass.playground.controls import MOST_UNITS, Controls
from backpass.playground.datasets import PRESETS, TABLE_PRESET, LoadedTable
from backpass.playground.display import Display
from backpass.playground.recording import Recording, history_so_far
from backpass.training.runs import Progress

FRAME_SECONDS = 0.12  # between the pictures of a run in progress
PLAY_MILLISECONDS = 60


class Page:
    """Training happens on the page's own thread; everything else, on the server's."""

    experiment: Experiment

    def __init__(
        self, document: Document, table: LoadedTable | None, closed: Callable[[], bool]
    ) -> None:
        """`closed` tells whether the user has closed the tab."""
        self._document, self._closed = document, closed
        self._worker = ThreadPoolExecutor(1)
        self._job: threading.Event | None = None  # setting it stops the training under way
        self._playing: Any = None
        self._table = table
        self._data, self._name = datasets.built_in(), "XOR"
        self._slider_epochs = [0]  # the epoch at each of the slider's positions
        self.recording: Recording | None = None
        self.pinned: Recording | None = None
        self._pin_when_trained = False
        self._replay_stopped = False
        self.epoch = 0

        self._controls = Controls(self._settings_changed, self._data_chosen, self._columns_chosen)
        self._display = display = Display()
        display.play.on_click(self._play_or_stop)
        display.back.on_click(lambda: self._step(-1))
        display.forward.on_click(lambda: self._step(1))
        display.pin.on_click(self._pin)
        display.undo.on_click(self._undo)
        display.slider.on_change("value", self._slid)
        display.clear.on_click(self._clear)
        for event in (Tap, DoubleTap):  # Bokeh reports the second of two quick clicks as a double
            display.regions.plot.on_event(event, self._clicked)
        for root in (*self._controls.roots, *display.roots):
            document.add_root(root)
        if table:
            self.open(table, table.first_choice())
        else:
            self._begin(self._data[self._name], PRESETS[self._name])

    @property
    def busy(self) -> bool:
        return self._job is not None

    def close(self) -> None:
        self._cancel()
        self._worker.shutdown(wait=False)

    def soon(self, action: Callable[..., None], *arguments: Any) -> None:
        """From any thread: have the server call this when it may change the page."""
        self._document.add_next_tick_callback(partial(action, *arguments))

    def current_view(self) -> Future[tuple[Recording | None, int, Recording | None] | None]:
        """From any thread: the run, the epoch shown and the pinned run; None while training."""

        def look() -> None:
            view.set_result(None if self.busy else (self.recording, self.epoch, self.pinned))

        view: Future[Any] = Future()
        self.soon(look)
        return view

    def show_error(self, error: InputError) -> None:
        self._display.notice(f"{str(error).removesuffix('.')}.")

    # The data and the settings

    def open(self, table: LoadedTable, dataset: Dataset) -> None:
        """Show a table, in place of any earlier one."""
        self._data = {name: data for name, data in self._data.items() if name in PRESETS}
        self._table, self._name = table, f"Table: {table.name}"
        self._begin(dataset, TABLE_PRESET)

    def _data_chosen(self) -> None:
        self._name = self._controls.data.value
        self._begin(self._data[self._name], PRESETS.get(self._name, TABLE_PRESET))

    def _columns_chosen(self) -> None:
        table, target = self._table, self._controls.target.value
        assert table  # these controls show only for a table
        wanted = [box.value for box in self._controls.inputs if box.value]
        try:
            dataset = table.choose(target, table.inputs_for(target, wanted, len(wanted)))
        except InputError as error:
            self._controls.show_data([*self._data], self._name, self.experiment.dataset, table)
            self.show_error(error)
        else:
            self._begin(dataset, self.experiment.settings)

    def _settings_changed(self) -> None:
        too_many = self._controls.too_many_units
        self._begin(self.experiment.dataset, self._controls.settings())
        if too_many:
            self._display.notice(f"A layer on this page can have up to {MOST_UNITS} units.")

    def _clicked(self, tap: Any) -> None:
        (low, high), position = self._display.scene.plane, (tap.x, tap.y)
        if all(low <= position) and all(position <= high):
            y = float(self._display.brush.value)
            dataset = datasets.with_point(self.experiment.dataset, position, y)
            self._begin(dataset, self.experiment.settings)

    def _undo(self) -> None:
        self._begin(datasets.without_last_point(self.experiment.dataset), self.experiment.settings)

    def _clear(self) -> None:
        dataset = self.experiment.dataset
        while dataset.added:
            dataset = datasets.without_last_point(dataset)
        self._begin(dataset, self.experiment.settings)

    # Training

    def _begin(self, dataset: Dataset, settings: Settings) -> None:
        self._pause()
        self._data[self._name], self.recording = dataset, None
        self.experiment = experiment = Experiment(dataset, settings)
        table = None if self._name in PRESETS else self._table
        self._controls.show_data([*self._data], self._name, dataset, table)
        self._controls.show_settings(settings)
        self._display.show_data(experiment)
        self._display.notice("")
        self._start(partial(Recording, experiment), self._trained, self._progressed)

    def _start(
        self,
        work: Callable[..., Any],
        finish: Callable[[Any], None],
        draw: Callable[[list[Progress]], None],
    ) -> None:
        """Cancel any training, and call `work` on the worker thread, with a callback for `train`.

        On the server's thread, `draw` then gets the progress so far, and `finish` the result.
        """
        self._cancel()
        self._job = job = threading.Event()
        self._replay_stopped = False
        reports: list[Progress] = []
        due = time.monotonic() + FRAME_SECONDS

        def if_current(action: Callable[[Any], None], value: Any, last: bool) -> None:
            if self._job is job:
                self._job = None if last else job
                action(value)

        def watch(progress: Progress) -> bool:
            nonlocal due
            # The epoch axis is logarithmic, so later reports can be further apart.
            if not reports or progress.epoch > 1.002 * reports[-1].epoch:
                reports.append(progress)
            if time.monotonic() > due:
                due = time.monotonic() + FRAME_SECONDS
                self.soon(if_current, draw, [*reports, progress], False)
            return job.is_set() or self._closed()

        def conclude(outcome: Future[Any]) -> None:
            try:
                finish(outcome.result())
            except InputError as error:
                self.show_error(error)

        def ended(outcome: Future[Any]) -> None:
            if self._job is job:
                self.soon(if_current, conclude, outcome, True)

        self._worker.submit(lambda: self._job is job and work(watch)).add_done_callback(ended)

    def _cancel(self) -> None:
        job, self._job = self._job, None
        if job:
            job.set()

    def _progressed(self, reports: list[Progress]) -> None:
        display = self._display
        display.play.label, display.slider.disabled = "Stop", True
        display.show_network(reports[-1].network, reports[-1].epoch, None)
        display.show_curves(history_so_far(reports, self.experiment), self.pinned)
        display.show_status("Training…")

    def _trained(self, recording: Recording) -> None:
        self.recording, self._slider_epochs = recording, sorted(recording.networks)
        self.epoch, self._display.play.label = recording.last, "Play"
        self._display.slider.update(end=max(len(self._slider_epochs) - 1, 1), disabled=False)
        self._go(recording.last)
        if self._pin_when_trained:
            self.pinned, self._pin_when_trained = recording, False
        self._display.show_curves(recording.history, self.pinned)
        self._display.show_status(*captions.status(recording))

    def _pin(self) -> None:
        pin = not (self.pinned or self._pin_when_trained)
        self.pinned = self.recording if pin else None
        self._pin_when_trained = pin and not self.recording
        self._display.pin.label = "Unpin" if pin else "Pin run"
        if self.recording:
            self._display.show_curves(self.recording.history, self.pinned)

    # The epoch shown

    def _position(self) -> int:
        return bisect.bisect(self._slider_epochs, self.epoch) - 1

    def _go(self, epoch: int) -> None:
        if not self.recording:
            return
        self.epoch = epoch
        self._display.slider.value = self._position()
        if network := self.recording.networks.get(epoch):
            self._display.show_network(network, epoch, self.recording.last)
        elif not self.busy:
            self._start(partial(self.recording.replay, epoch), self._replayed, self._replaying)

    def _replaying(self, reports: list[Progress]) -> None:
        self._display.play.label = "Stop"
        self._display.show_status(f"Replaying to reach that epoch: now at {reports[-1].epoch:,}…")

    def _replayed(self, networks: dict[int, Network]) -> None:
        if self.recording and not self._closed():
            stopped, self._replay_stopped = self._replay_stopped, False
            if not stopped:
                self.recording.networks.update(networks)
            self._display.show_status(*captions.status(self.recording))
            self._display.play.label = "Pause" if self._playing else "Play"
            if stopped:  # show the next epoch that was kept
                self.epoch = self._slider_epochs[
                    bisect.bisect_left(self._slider_epochs, self.epoch)
                ]
            self._go(self.epoch)

    def _slid(self, attr: str, old: float, new: float) -> None:
        if new != self._position():  # the user moved it, and not `_go`
            self._pause()
            self._go(self._slider_epochs[min(round(new), len(self._slider_epochs) - 1)])

    def _step(self, epochs: int) -> None:
        self._pause()
        end = self._slider_epochs[-1]
        self._go(min(max(self.epoch + epochs, 0), end))

    def _play_or_stop(self) -> None:
        if self._job and self._display.play.label == "Stop":
            self._replay_stopped = self.recording is not None
            self._job.set()
        elif self._playing:
            self._pause()
        elif self.recording:
            self._playing = self._document.add_periodic_callback(self._advance, PLAY_MILLISECONDS)
            self._display.play.label = "Pause"
            if self.epoch == self._slider_epochs[-1]:
                self._go(0)

    def _advance(self) -> None:
        if self.epoch < self._slider_epochs[-1]:
            self._go(self._slider_epochs[self._position() + 1])
        else:
            self._pause()

    def _pause(self) -> None:
        if self._playing:
            self._document.remove_periodic_callback(self._playing)
            self._playing, self._display.play.label = None, "Play"
