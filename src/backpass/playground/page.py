"""One tab: its data, its run, and what each of the user's actions does."""

import bisect
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

from bokeh.document import Document
from bokeh.events import Tap

from backpass.network import Network
from backpass.playground import datasets, words
from backpass.playground.controls import Controls
from backpass.playground.datasets import Dataset, Sheet
from backpass.playground.display import Display
from backpass.playground.experiment import Curves, Experiment, Result
from backpass.playground.settings import FOR_TABLES, PRESETS, Settings
from backpass.training.runs import Progress

FRAME_SECONDS = 0.12  # between the pictures of a run in progress
PLAY_MILLISECONDS = 60


class Page:
    """Training happens on the page's own thread; everything else, on the server's."""

    experiment: Experiment

    def __init__(self, document: Document, sheet: Sheet | None, left: Callable[[], bool]) -> None:
        """`left` tells whether the user has closed the tab."""
        self._document, self._left = document, left
        self._worker = ThreadPoolExecutor(1)
        self._job: threading.Event | None = None  # setting it stops the training under way
        self._playing: Any = None
        self._data, self._sheets, self._name = datasets.built_in(), dict[str, Sheet](), "XOR"
        self._marks = [0]  # the epoch at each of the slider's positions
        self.result: Result | None = None
        self.pinned: Result | None = None
        self.epoch = 0

        self._controls = Controls(self._settings_changed, self._data_chosen, self._columns_chosen)
        self._display = display = Display()
        display.play.on_click(self._play_or_stop)
        display.back.on_click(lambda: self._step(-1))
        display.forward.on_click(lambda: self._step(1))
        display.pin.on_click(self._pin)
        display.undo.on_click(self._undo)
        display.slider.on_change("value", self._slid)
        display.regions.plot.on_event(Tap, self._clicked)
        for root in (*self._controls.roots, *display.roots):
            document.add_root(root)
        if sheet:
            self.open(sheet, sheet.first_choice())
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

    def settled(self) -> Future[tuple[Result | None, int, Result | None] | None]:
        """From any thread: the result, the epoch shown and the pinned run; None while training."""
        answer: Future[Any] = Future()
        self.soon(
            lambda: answer.set_result(None if self.busy else (self.result, self.epoch, self.pinned))
        )
        return answer

    def complain(self, problem: str) -> None:
        self._display.notice(problem)

    # The data and the settings

    def open(self, sheet: Sheet, dataset: Dataset) -> None:
        """Takes the place of any earlier table."""
        self._data = {name: data for name, data in self._data.items() if name in PRESETS}
        self._name = f"Table: {sheet.name}"
        self._sheets = {self._name: sheet}
        self._begin(dataset, FOR_TABLES)

    def _data_chosen(self) -> None:
        self._name = self._controls.data.value
        self._begin(self._data[self._name], PRESETS.get(self._name, FOR_TABLES))

    def _columns_chosen(self) -> None:
        sheet, target = self._sheets[self._name], self._controls.target.value
        wanted = [box.value for box in self._controls.inputs if box.value]
        try:
            dataset = sheet.choose(target, sheet.inputs_for(target, wanted, len(wanted)))
        except ValueError as error:
            self._controls.show_data([*self._data], self._name, self.experiment.dataset, sheet)
            self.complain(f"{error}.")
        else:
            self._begin(dataset, self.experiment.settings)

    def _settings_changed(self) -> None:
        self._begin(self.experiment.dataset, self._controls.settings())

    def _clicked(self, tap: Any) -> None:
        scene = self._display.scene
        if all(scene.low <= (tap.x, tap.y)) and all((tap.x, tap.y) <= scene.high):
            dataset = scene.dataset.with_point(tap.x, tap.y, float(self._display.brush.value))
            self._begin(dataset, self.experiment.settings)

    def _undo(self) -> None:
        dataset = self.experiment.dataset
        self._begin(replace(dataset, added=dataset.added[:-1]), self.experiment.settings)

    # Training

    def _begin(self, dataset: Dataset, settings: Settings) -> None:
        self._pause()
        self._data[self._name], self.result = dataset, None
        self.experiment = experiment = Experiment(dataset, settings)
        self._controls.show_data([*self._data], self._name, dataset, self._sheets.get(self._name))
        self._controls.show_settings(settings)
        self._display.show_data(experiment)
        self.complain("")
        self._start(partial(Result.of, experiment), self._trained, self._progressed)

    def _start(
        self,
        work: Callable[..., Any],
        finish: Callable[[Any], None],
        draw: Callable[[list[Progress]], None],
    ) -> None:
        """Cancel what is under way, and do `work`, which takes a callback for `train`."""
        self._cancel()
        self._job = job = threading.Event()
        reports: list[Progress] = []
        due = time.monotonic() + FRAME_SECONDS

        def if_current(action: Callable[[Any], None], value: Any, last: bool) -> None:
            if self._job is job:
                self._job = None if last else job
                action(value)

        def watch(progress: Progress) -> bool:
            nonlocal due
            if not reports or progress.epoch > 1.002 * reports[-1].epoch:
                reports.append(progress)
            if time.monotonic() > due:
                due = time.monotonic() + FRAME_SECONDS
                self.soon(if_current, draw, [*reports, progress], False)
            return job.is_set() or self._left()

        def conclude(outcome: Future[Any]) -> None:
            try:
                finish(outcome.result())
            except ValueError as error:
                self.complain(f"{error}.")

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
        display.show_curves(Curves.so_far(reports), self.pinned)
        display.say("Training…")

    def _trained(self, result: Result) -> None:
        self.result, self._marks, display = result, sorted(result.networks), self._display
        display.play.label = "Play"
        self.epoch = result.last
        display.slider.update(end=max(len(self._marks) - 1, 1), disabled=False)
        self._go(result.last)
        self._show_curves()
        display.say(words.ending(result), *words.findings(result))

    def _pin(self) -> None:
        self.pinned = None if self.pinned else self.result
        self._display.pin.label = "Unpin" if self.pinned else "Pin run"
        self._show_curves()

    def _show_curves(self) -> None:
        if self.result:
            self._display.show_curves(self.result.curves, self.pinned)

    # The epoch shown

    def _position(self) -> int:
        return bisect.bisect(self._marks, self.epoch) - 1

    def _go(self, epoch: int) -> None:
        if not self.result:
            return
        self.epoch = epoch
        self._display.slider.value = self._position()
        if network := self.result.networks.get(epoch):
            self._display.show_network(network, epoch, self.result.last)
        elif not self.busy:
            self._start(partial(self.result.replay, epoch), self._replayed, self._replaying)

    def _replaying(self, reports: list[Progress]) -> None:
        self._display.say(f"Training again to reach that epoch: now at {reports[-1].epoch:,}…")

    def _replayed(self, networks: dict[int, Network]) -> None:
        if self.result and not self._left():
            self.result.networks.update(networks)
            self._display.say(words.ending(self.result), *words.findings(self.result))
            self._go(self.epoch)

    def _slid(self, attr: str, old: float, new: float) -> None:
        if new != self._position():  # or else it only followed the epoch
            self._pause()
            self._go(self._marks[min(round(new), len(self._marks) - 1)])

    def _step(self, epochs: int) -> None:
        self._pause()
        end = self._marks[-1]
        self._go(0 if self.epoch + epochs > end else max(self.epoch + epochs, 0))

    def _play_or_stop(self) -> None:
        if self._job and self._display.play.label == "Stop":
            self._job.set()
        elif self._playing:
            self._pause()
        elif self.result:
            self._playing = self._document.add_periodic_callback(self._advance, PLAY_MILLISECONDS)
            self._display.play.label = "Pause"
            if self.epoch == self._marks[-1]:
                self._go(0)

    def _advance(self) -> None:
        if self.epoch < self._marks[-1]:
            self._go(self._marks[self._position() + 1])
        else:
            self._pause()

    def _pause(self) -> None:
        if self._playing:
            self._document.remove_periodic_callback(self._playing)
            self._playing, self._display.play.label = None, "Play"
