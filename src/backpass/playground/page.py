"""One tab: its data, its settings, and the run that each change of them starts."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

from bokeh.document import Document
from bokeh.events import DoubleTap, PressUp, Tap

from backpass.common.errors import InputError
from backpass.lab.dataset import Dataset
from backpass.lab.experiment import Experiment
from backpass.lab.settings import Settings
from backpass.playground import captions, datasets, uploads
from backpass.playground.controls import Controls
from backpass.playground.datasets import PRESETS, TABLE_PRESET
from backpass.playground.display import Display
from backpass.playground.player import Player
from backpass.playground.questions import Questions
from backpass.playground.recording import AnyRun, Recording, RunSoFar
from backpass.playground.uploads import Reading, Upload
from backpass.playground.worker import Worker
from backpass.training.runs import Progress


class Page:
    """Training and reading happen on the page's own threads; everything else, on the server's."""

    experiment: Experiment
    _run: AnyRun

    def __init__(
        self, document: Document, reading: Reading | None, closed: Callable[[], bool]
    ) -> None:
        """`closed` tells whether the user has closed the tab."""
        self._document = document
        self._trainer, self._reader = (Worker(self.soon, closed, self.show_error) for _ in range(2))
        self._data, self._name = datasets.built_in(), "XOR"
        self._opened: Reading | None = None  # the table among the data
        self.pinned: AnyRun | None = None

        self._controls = Controls(self._settings_changed, self._data_chosen, self._columns_chosen)
        self._questions = Questions(self.read)
        self._display = display = Display()
        self._player = Player(document, display, self._trainer)
        display.pin.on_click(self._pin)
        display.undo.on_click(lambda: self._remove_points(1))
        display.clear.on_click(lambda: self._remove_points(self.experiment.dataset.added))
        # To Bokeh, a click soon after another is a DoubleTap, and a slow one is a PressUp.
        for event in (Tap, DoubleTap, PressUp):
            display.regions.plot.on_event(event, self._clicked)
        for root in (*self._controls.roots, self._questions.root, *display.roots):
            document.add_root(root)
        if reading:
            self._open(reading)
        else:
            self._begin(self._data[self._name], PRESETS[self._name])

    @property
    def busy(self) -> bool:
        return self._trainer.busy or self._reader.busy

    @property
    def recording(self) -> Recording | None:
        return self._player.recording

    def close(self) -> None:
        self._trainer.close()
        self._reader.close()

    def soon(self, action: Callable[..., None], *arguments: Any) -> None:
        """From any thread: have the server call this when it may change the page."""
        self._document.add_next_tick_callback(partial(action, *arguments))

    def current_view(self) -> Future[tuple[Recording | None, int, AnyRun | None] | None]:
        """From any thread: the run, the epoch shown and the pinned run; None while busy."""

        def look() -> None:
            shown = self.recording, self._player.epoch, self.pinned
            view.set_result(None if self.busy else shown)

        view: Future[Any] = Future()
        self.soon(look)
        return view

    def show_error(self, error: InputError) -> None:
        self._display.notice(f"{str(error).removesuffix('.')}.")

    # The data and the settings

    def read(self, upload: Upload) -> None:
        self._reader.start(lambda _: uploads.read(upload), self._open)

    def _open(self, reading: Reading) -> None:
        """Show a table in place of any earlier one, or else why it cannot be shown."""
        if reading.table and reading.dataset:
            self._data = {name: data for name, data in self._data.items() if name in PRESETS}
            self._opened, self._name = reading, f"Table: {reading.table.name}"
            self._begin(reading.dataset, TABLE_PRESET)
        elif reading.upload.questions:
            self._questions.show(reading.upload)
        else:
            self._show_choices()
        self._display.notice(reading.notice)

    def _data_chosen(self) -> None:
        self._name = self._controls.data.value
        self._begin(self._data[self._name], PRESETS.get(self._name, TABLE_PRESET))

    def _columns_chosen(self) -> None:
        assert self._opened  # these controls show only for a table
        table, target = self._opened.table, self._controls.target.value
        assert table
        wanted = [box.value for box in self._controls.inputs if box.value]
        try:
            dataset = table.choose(target, table.inputs_for(target, wanted, len(wanted)))
        except InputError as error:
            self._show_choices()
            self.show_error(error)
        else:
            self._begin(dataset, self.experiment.settings)

    def _settings_changed(self) -> None:
        corrections = self._controls.corrections()
        self._begin(self.experiment.dataset, self._controls.settings())
        self._display.notice(corrections)

    def _clicked(self, tap: Any) -> None:
        (low, high), position = self._display.scene.plane, (tap.x, tap.y)
        if all(low <= position) and all(position <= high):
            y = float(self._display.brush.value)
            dataset = datasets.with_point(self.experiment.dataset, position, y)
            self._begin(dataset, self.experiment.settings)

    def _remove_points(self, most: int) -> None:
        dataset = datasets.without_last_points(self.experiment.dataset, most)
        self._begin(dataset, self.experiment.settings)

    def _show_choices(self) -> None:
        """Make the controls agree with the experiment."""
        opened = None if self._name in PRESETS else self._opened
        table, upload = (opened.table, opened.upload) if opened else (None, None)
        self._controls.show_data([*self._data], self._name, self.experiment.dataset, table)
        self._controls.show_settings(self.experiment.settings)
        self._questions.show(upload)

    # The run

    def _begin(self, dataset: Dataset, settings: Settings) -> None:
        self._player.unload()
        self.experiment = experiment = Experiment(dataset, settings)
        self._data[self._name], self._run = dataset, RunSoFar.of(experiment, [])
        self._show_choices()
        self._display.show_data(experiment)
        self._display.notice("")
        self._trainer.start(partial(Recording, experiment), self._trained, self._progressed)

    def _progressed(self, reports: list[Progress]) -> None:
        self._player.follow(reports[-1])
        self._show_curves(RunSoFar.of(self.experiment, reports))
        self._display.show_status("Training…")

    def _trained(self, recording: Recording) -> None:
        self._player.load(recording)
        self._show_curves(recording)
        self._display.show_status(*captions.status(recording))

    def _pin(self) -> None:
        self.pinned = None if self.pinned else self._run
        self._display.pin.label = "Unpin" if self.pinned else "Pin run"
        self._show_curves(self._run)

    def _show_curves(self, run: AnyRun) -> None:
        if self.pinned is self._run:  # a run that was pinned during training grows with it
            self.pinned = run
        self._run = run
        self._display.show_curves(run, self.pinned)
