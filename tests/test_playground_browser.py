"""`backpass play` in headless Chromium, used as a person would use it."""

import io
import os
import re
import runpy
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright
from typer.testing import CliRunner

from backpass.cli import app
from backpass.playground.server import MOST_BYTES

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
PATIENCE = 120_000  # milliseconds, which only a failing test uses up


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        give_up = pytest.fail if os.environ.get("BACKPASS_REQUIRE_BROWSER") else pytest.skip
        give_up("the playground's browser tests need chromium on the PATH")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)


@pytest.fixture(scope="module")
def url(browser, tmp_path_factory):
    command = [sys.executable, "-m", "backpass", "play", "--no-browser", "--port", "0"]
    log = tmp_path_factory.mktemp("playground") / "stderr"
    with (
        log.open("w") as stderr,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, text=True) as server,
    ):
        try:
            found = re.search(r"http\S+", server.stdout.readline())
            assert found, log.read_text()
            yield found[0]
        finally:
            server.terminate()
    assert "Traceback" not in log.read_text()


@pytest.fixture
def open_tab(browser, url):
    """Every test also holds that the page logs no error, and asks only its own server."""
    context = browser.new_context(viewport={"width": 1366, "height": 768})
    context.set_default_timeout(PATIENCE)
    errors, requests = [], []
    context.on("console", lambda said: said.type == "error" and errors.append(said.text))
    context.on("weberror", lambda thrown: errors.append(thrown.error))
    context.on("request", lambda request: requests.append(request.url))

    def open_tab():
        page = context.new_page()
        page.on("websocket", lambda socket: requests.append(socket.url.replace("ws", "http", 1)))
        page.goto(url)
        return Tab(page)

    yield open_tab
    context.close()
    assert errors == []
    assert [request for request in requests if not request.startswith(url)] == []


@pytest.fixture
def tab(open_tab):
    return open_tab()


class Tab:
    def __init__(self, page):
        self.page = page
        self.verdict, self.score, self.epoch, self.notice, self.key = (
            page.locator(f"#{name} .bk-clearfix")
            for name in ("verdict", "score", "epoch", "notice", "key")
        )
        expect(self.verdict).to_contain_text("Converged after")
        page.wait_for_function("Bokeh.documents[0].is_idle")
        self.opening = self.verdict.text_content()

    def control(self, name):
        return self.page.locator(f".{name} :is(select, input, [role=slider])")

    def press(self, label):
        self.page.get_by_role("button", name=label, exact=True).click()

    def retrain(self, action, *arguments):
        """Do something that changes how the run ends, and wait for that end."""
        before = re.escape(self.verdict.text_content())
        action(*arguments)
        expect(self.verdict).to_have_text(re.compile(rf"^(?!{before}$).* after \d"))

    def choose(self, name, value):
        self.retrain(self.control(name).select_option, value)

    def upload(self, name, content):
        file = {"name": name, "mimeType": "text/csv", "buffer": content}
        self.page.locator("#chooser input").set_input_files(file)

    def download(self, label):
        with self.page.expect_download() as download:
            self.page.get_by_role("link", name=label).click()
        return download.value.path()

    def script(self):
        self.press("Python")
        code = self.page.locator("dialog pre")
        expect(code).to_contain_text("bp.train(")
        path = self.download("Download")
        assert path.read_text() == code.text_content()
        self.press("Close")
        return runpy.run_path(str(path))

    def drawn(self, plot, renderer, column):
        """What the browser holds for one of a plot's glyphs."""
        return self.page.evaluate(
            """([plot, n, column]) => [...Bokeh.documents[0].get_model_by_name(plot)
                .renderers[n].data_source.get_column(column)]""",
            [plot, renderer, column],
        )

    def begin_a_long_run(self):
        self.choose("data", "Two spirals")
        self.choose("epochs", "100")
        self.choose("batch_size", "1")
        self.retrain(self.control("theta").press, "Home")
        self.control("epochs").select_option("1,000,000")
        expect(self.verdict).to_have_text("Training…")


def plants(names=("height", "width", "kind"), kinds=("fern", "moss", "reed")):
    which = np.arange(150) % 3
    x, y = np.random.default_rng(0).normal([100 + 20 * which, 5 - which**2], [[12], [1.5]]).round(2)
    return pd.DataFrame(dict(zip(names, (x, y, np.array(kinds)[which]), strict=True)))


def test_a_moved_control_gives_the_run_that_the_python_repeats(tab):
    expect(tab.score).to_have_text("Training: 4 of 4 right")
    curve = tab.drawn("losses", 2, "y")
    tab.press("Pin run")
    tab.retrain(tab.control("rate").press, "ArrowRight")
    assert tab.drawn("losses", 0, "y") == curve

    run = tab.script()["run"]
    assert run.solver.rate == 0.2
    expect(tab.verdict).to_contain_text(f"Converged after {run.epochs:,} epochs")
    epochs = np.array(tab.drawn("losses", 2, "x"), int)
    assert epochs[-1] == run.epochs
    assert tab.drawn("losses", 2, "y") == run.losses[epochs - 1].tolist()

    tab.press("Unpin")
    expect(tab.page.locator("#curve-key").get_by_text("pinned")).to_have_count(0)


def test_stepping_and_playing_move_every_view(tab):
    last = int(re.search(r"[\d,]+", tab.opening)[0].replace(",", ""))
    final = tab.drawn("regions", 2, "x"), tab.drawn("network", 0, "width")
    tab.press("− 1")
    expect(tab.epoch).to_have_text(f"Epoch {last - 1:,} of {last:,}")
    assert tab.script()["run"].epochs == last - 1

    tab.page.locator("#transport .noUi-base").click(position={"x": 100, "y": 3})
    expect(tab.epoch).to_have_text(re.compile(r"Epoch \d\d? of"))
    assert tab.drawn("regions", 2, "x") != final[0]
    assert tab.drawn("network", 0, "width") != final[1]

    tab.page.locator("#transport [role=slider]").press("Home")
    expect(tab.epoch).to_contain_text("Epoch 0 of")
    tab.press("+ 1")
    expect(tab.epoch).to_contain_text("Epoch 1 of")
    tab.press("Play")
    expect(tab.epoch).not_to_contain_text("Epoch 1 of")


def test_raw_wine_saturates_and_the_page_says_why(tab):
    tab.choose("data", "Wine")
    tab.retrain(tab.control("standardise").click)
    expect(tab.verdict).to_contain_text(re.compile("saturated.*standardising.*Raw inputs"))
    assert "regions.png" in zipfile.ZipFile(tab.download("Figures")).namelist()


def test_a_click_adds_a_point_and_undo_takes_it_back(tab):
    tab.control("brush").select_option("class −1")
    tab.retrain(tab.page.locator("#regions .plot").click)
    expect(tab.score).to_contain_text("of 5 right")
    assert tab.script()["T"][-1] == -1
    tab.press("Undo")
    expect(tab.verdict).to_have_text(tab.opening)


def test_the_model_of_a_dropped_table_predicts_as_the_page_does(tab, tmp_path):
    rows = plants()
    rows.to_csv(path := tmp_path / "plants.csv", index=False)
    dropped = tab.page.evaluate_handle(
        "text => { const d = new DataTransfer(); d.items.add(new File([text], 'p')); return d }",
        path.read_text(),
    )
    tab.retrain(tab.page.dispatch_event, "#network", "drop", {"dataTransfer": dropped})
    expect(tab.control("target")).to_have_value("kind")

    result = CliRunner().invoke(app, ["predict", str(tab.download("Model")), str(path)])
    predicted = pd.read_csv(io.StringIO(result.stdout))["prediction"]
    right, held = predicted == rows["kind"], tab.script()["held"]
    assert 100 < right.sum() < 150
    expect(tab.score).to_have_text(
        f"Training: {right[~held].sum()} of 120 right · Held out: {right[held].sum()} of 30 right"
    )


def test_bad_and_oversized_uploads_keep_the_state(tab, tmp_path):
    tab.choose("data", "Wine")
    model, verdict = tab.download("Model").read_text(), tab.verdict.text_content()
    for name, content, message in [
        ("empty.csv", b"", "empty.csv cannot be read"),
        ("broken.xlsx", b"PK\3\4 and no more", "broken.xlsx cannot be read"),
        ("words.csv", b"a,b\nx,y\nz,w\n", "words.csv needs a column of numbers"),
    ]:
        tab.upload(name, content)
        expect(tab.notice).to_contain_text(message)
    with (huge := tmp_path / "huge.csv").open("wb") as file:
        file.truncate(3 * MOST_BYTES)
    tab.page.locator("#chooser input").set_input_files(huge)
    expect(tab.notice).to_contain_text("huge.csv is over the limit of 100 MB")

    expect(tab.control("data")).to_have_value("Wine")
    assert tab.verdict.text_content() == verdict
    assert tab.download("Model").read_text() == model
    tab.choose("data", "XOR")
    expect(tab.notice).to_be_hidden()


def test_names_from_a_table_stay_text(tab):
    markup, tex = "<img src=x onerror=console.error(1)>", r"$$\frac{a$$"
    rows = plants((f"{markup}x", tex, f"{markup}y"), (markup, tex, "</script>"))
    tab.retrain(tab.upload, f"{markup}.csv", rows.to_csv(index=False).encode())
    for kind in (markup, tex, "</script>"):
        expect(tab.key).to_contain_text(kind)
    expect(tab.control("input1")).to_have_value(f"{markup}x")
    tab.press("Pin run")
    tab.choose("data", "XOR")
    expect(tab.page.locator("#curve-key").get_by_text(f"pinned ({markup}.csv)")).to_be_visible()
    tab.upload(f"{markup}.xlsx", b"")
    expect(tab.notice).to_contain_text(f"{markup}.xlsx")
    expect(tab.page.locator("img")).to_have_count(0)


def test_a_long_run_draws_as_it_goes_until_a_change_or_stop(tab):
    tab.begin_a_long_run()
    expect(tab.epoch).not_to_have_text(tab.epoch.text_content())
    tab.control("data").select_option("XOR")
    expect(tab.verdict).to_have_text(tab.opening)

    tab.begin_a_long_run()
    tab.press("Stop")
    expect(tab.verdict).to_contain_text("You stopped it after")


def test_two_tabs_do_not_disturb_each_other(open_tab):
    busy, other = open_tab(), open_tab()
    busy.begin_a_long_run()
    other.retrain(other.upload, "plants.csv", plants().to_csv(index=False).encode())
    expect(other.key).to_contain_text("fern")
    assert "fern" in other.download("Model").read_text()
    expect(busy.epoch).not_to_have_text(busy.epoch.text_content())
    expect(busy.verdict).to_have_text("Training…")
    expect(busy.control("data")).not_to_contain_text("plants.csv")


def test_quick_clicks_keyboard_focus_limits_and_weight_decay(tab):
    last = tab.epoch.text_content()
    tab.press("+ 1")
    tab.page.get_by_role("button", name="Pin run").press("Enter")
    expect(tab.page.get_by_role("button", name="Unpin")).to_be_focused()
    expect(tab.epoch).to_have_text(last)
    expect(tab.page.get_by_role("slider", name="Learning rate")).to_be_visible()
    box = tab.page.locator("#regions .plot").bounding_box()
    for n in range(6):
        tab.page.mouse.click(box["x"] + 150 + 20 * n, box["y"] + 100)
    expect(tab.score).to_contain_text("of 10 right")
    tab.press("Clear")
    expect(tab.verdict).to_have_text(tab.opening)
    tab.choose("weight_decay", "0.01")
    expect(tab.verdict).to_contain_text(f"after {tab.script()['run'].epochs:,} epochs")
    tab.control("units1").fill("20")
    tab.control("units1").press("Enter")
    expect(tab.notice).to_contain_text("up to 12 units")
    expect(tab.control("units1")).to_have_value("12")
