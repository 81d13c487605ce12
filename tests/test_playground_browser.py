"""`backpass play` in headless Chromium and Firefox, used as a person would use it."""

import io
import os
import re
import runpy
import shutil
import subprocess
import sys
import zipfile
from urllib.parse import urlsplit

import firefox
import numpy as np
import pandas as pd
import pytest
from firefox import polls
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


class Server:
    def __init__(self, log):
        self.log = log
        self.start(0)

    def start(self, port):
        command = [sys.executable, "-m", "backpass", "play", "--no-browser", "--port", str(port)]
        with self.log.open("a") as stderr:
            self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr)
        found = re.search(r"http\S+", self.process.stdout.readline().decode())
        assert found, self.log.read_text()
        self.url = found[0]

    def stop(self):
        self.process.terminate()
        self.process.communicate()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("playground") / "stderr")
    yield server
    server.stop()
    assert not re.search("Traceback|WARNING|ERROR|Warning", server.log.read_text())


@pytest.fixture
def open_tab(browser, server):
    """Every test also holds that the page logs no error, and asks only its own server."""
    context = browser.new_context(viewport={"width": 1366, "height": 768})
    context.set_default_timeout(PATIENCE)
    url, errors, requests = server.url, [], []
    context.on("console", lambda said: said.type == "error" and errors.append(said.text))
    context.on("weberror", lambda thrown: errors.append(thrown.error))
    context.on("request", lambda request: requests.append(request.url))

    def open_tab():
        page = context.new_page()
        page.on("websocket", lambda socket: requests.append(socket.url.replace("ws", "http", 1)))
        page.goto(url)
        return Tab(page, errors)

    yield open_tab
    context.close()
    assert errors == []
    assert [request for request in requests if not request.startswith(url)] == []


@pytest.fixture
def tab(open_tab):
    return open_tab()


class Tab:
    def __init__(self, page, errors):
        self.page, self.errors = page, errors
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
        self.button(label).click()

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
        expect(code).to_be_visible()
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

    def curve(self, role, column="y"):
        return self.model(f"losses: {role}", f"[...model.data_source.get_column('{column}')]")

    def model(self, name, code):
        find = "const model = Bokeh.documents[0].get_model_by_name(name)"
        return self.page.evaluate(f"name => {{ {find}; return {code} }}", name)

    def button(self, label):
        return self.page.get_by_role("button", name=label, exact=True)

    def drop(self, rows):
        self.retrain(self.upload, "rows.csv", rows.to_csv(index=False).encode())

    def epoch_number(self):
        return int(re.search(r"[\d,]+", self.epoch.text_content())[0].replace(",", ""))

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
    curve = tab.curve("training")
    tab.press("Pin run")
    tab.retrain(tab.control("rate").press, "ArrowRight")
    assert tab.curve("pinned") == curve

    run = tab.script()["run"]
    assert run.solver.rate == 0.2
    expect(tab.verdict).to_contain_text(f"Converged after {run.epochs:,} epochs")
    epochs = np.array(tab.curve("training", "x"), int)
    assert epochs[-1] == run.epochs
    assert tab.curve("training") == run.losses[epochs - 1].tolist()

    tab.press("Unpin")
    expect(tab.page.locator("#curve-key").get_by_text("pinned")).to_have_count(0)


def test_stepping_and_playing_move_every_view(tab):
    last = tab.epoch_number()
    final = tab.drawn("regions", 2, "x"), tab.drawn("network", 0, "width")
    tab.press("+ 1")  # which stays on the last epoch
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


def test_clicks_add_points_and_undo_and_clear_take_them_back(tab):
    tab.control("brush").select_option("class −1")
    tab.retrain(tab.page.locator("#regions .plot").click)
    expect(tab.score).to_contain_text("of 5 right")
    assert tab.script()["T"][-1] == -1
    tab.press("Undo")
    expect(tab.verdict).to_have_text(tab.opening)

    box = tab.page.locator("#regions .plot").bounding_box()
    for n, held_down in enumerate([0, 0, 0, 0, 0, 400]):  # quick clicks, and a slow one
        tab.page.mouse.click(box["x"] + 150 + 20 * n, box["y"] + 100, delay=held_down)
    expect(tab.score).to_contain_text("of 10 right")
    tab.button("Clear").press("Enter")
    expect(tab.verdict).to_have_text(tab.opening)
    expect(tab.control("brush")).to_be_focused()  # as Clear is now disabled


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
    expect(tab.control("input1")).to_have_value(re.compile(r"^<img src=x.*>x$"))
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


def test_a_table_is_shown_with_distinct_names_dates_and_prices(tab):
    sold, petal = pd.date_range("2021-01-01", periods=150), "Measurement of the {} as we see (mm)"
    rows = plants((petal.format("petal"), petal.format("sepal"), "kind"))
    tab.drop(rows)
    for names in (
        tab.drawn("network", 4, "text")[:2],
        [tab.control(f"input{n}").locator(":checked").text_content() for n in (1, 2)],
    ):
        assert ["petal" in names[0], "sepal" in names[1]] == [True, True]

    tab.drop(pd.DataFrame({"売った日": sold, "price": 190_000 + 400 * np.arange(150)}))
    labels = "[...model.{}[0].major_label_overrides.values()]"
    assert {"2021-02", "2021-03"} <= {*tab.model("regions", labels.format("below"))}
    assert {"200,000", "220,000"} <= {*tab.model("regions", labels.format("left"))}

    tab.page.locator("#transport [role=slider]").press("Home")
    for _ in range(5):
        tab.press("+ 1")
    expect(tab.epoch).to_contain_text("Epoch 5 of")
    archive = zipfile.ZipFile(tab.download("Figures"))
    for view, texts in {"curves": ["held out", "epoch 5"], "regions": ["2021-02"]}.items():
        svg = archive.read(f"{view}.svg").decode()  # which notes each text beside its outlines
        assert [text for text in [*texts, "Epoch 5 of"] if text not in svg] == []


def test_a_pinned_run_keeps_its_held_out_curve_and_weight_decay_lowers_that(tab):
    tab.choose("data", "Noisy curve")
    tab.choose("held_out", "50%")
    tab.choose("solver", "Levenberg–Marquardt")
    tab.control("units1").fill("20")
    tab.retrain(tab.control("units1").press, "Enter")
    expect(tab.notice).to_have_text("Units 1 takes a whole number from 1 to 12, so it is now 12.")
    expect(tab.control("units1")).to_have_value("12")
    expect(tab.verdict).to_contain_text(re.compile("overfits.*weight decay"))

    overfitted = tab.curve("held out")
    tab.press("Pin run")
    for _ in range(3):
        tab.retrain(tab.control("weight_decay").press, "ArrowRight")
    expect(tab.page.locator("#curve-key").get_by_text("pinned, held out")).to_be_visible()
    assert tab.curve("pinned, held out") == overfitted
    assert tab.curve("held out")[-1] < overfitted[-1]
    run = tab.script()["run"]
    assert tab.curve("training")[-1] == run.losses[-1]


def test_pin_stop_and_play_work_during_long_work_and_keep_the_focus(tab):
    tab.begin_a_long_run()
    tab.button("Pin run").press("Enter")
    expect(tab.button("Unpin")).to_be_focused()
    expect(tab.page.locator("#curve-key").get_by_text("pinned (this run)")).to_be_visible()
    tab.retrain(tab.button("Stop").press, "Enter")  # the verdict comes after the last curves
    expect(tab.button("Play")).to_be_focused()
    assert tab.curve("pinned") == tab.curve("training") != []

    # A run of 20,000 single rows an epoch is long to repeat, after only a few epochs.
    pinned, (x, y) = tab.curve("pinned"), np.random.default_rng(0).normal(size=(2, 20_000))
    tab.drop(pd.DataFrame({"x": x, "y": x + y}).round(3))
    assert tab.curve("pinned") == pinned
    tab.control("batch_size").select_option("1")
    tab.control("theta").press("Home")
    tab.control("epochs").select_option("1,000,000")
    expect(tab.epoch).to_have_text(re.compile(r"Epoch ([4-9]\d\d|[\d,]{5,})$"))
    tab.page.wait_for_timeout(1500)  # so that the replay is long on a fast processor too
    tab.retrain(tab.press, "Stop")
    stopped, shown = tab.verdict.text_content(), tab.epoch.text_content()
    tab.page.evaluate(STOP_THE_REPLAY)
    tab.press("− 1")
    assert "being repeated" in tab.page.evaluate("window.said")
    expect(tab.button("Play")).to_be_visible()
    expect(tab.verdict).to_have_text(stopped)
    expect(tab.epoch).to_have_text(shown)

    tab.button("Play").press("Space")
    expect(tab.button("Pause")).to_be_focused()
    tab.page.keyboard.press("Space")
    expect(tab.button("Play")).to_be_focused()


# In the page, so that Stop is pressed at once however loaded the machine is.
STOP_THE_REPLAY = """() => {
    const [play, verdict] = ["Play", "verdict"].map((n) => Bokeh.documents[0].get_model_by_name(n));
    window.said = new Promise((resolve) => verdict.properties.text.change.connect(() => {
        if (play.label === "Stop" && !window.pressed) {
            window.pressed = true;
            Bokeh.index.find_one(play).button_el.click();
        }
        resolve(verdict.text);
    }));
}"""


def test_a_sheet_and_a_reading_are_chosen_on_the_page(tab):
    doses = pd.DataFrame({"day": ["01/02/2024", "01/03/2024", "01/05/2024"], "dose": [1.5, 4, 2]})
    with pd.ExcelWriter(book := io.BytesIO()) as sheets:
        pd.DataFrame({"notes": ["none"] * 200}).to_excel(sheets, sheet_name="Notes", index=False)
        plants().to_excel(sheets, sheet_name="Plants", index=False)
        doses.to_excel(sheets, sheet_name="Doses", index=False)
    tab.upload("book.xlsx", book.getvalue())
    sheet = tab.page.get_by_label("Sheet")
    expect(tab.notice).to_contain_text("book.xlsx (Notes) needs a column of numbers")
    sheet.focus()
    tab.retrain(sheet.select_option, "Plants")
    expect(tab.key).to_contain_text("fern")
    expect(sheet).to_be_focused()

    sheet.select_option("Doses")
    expect(tab.notice).to_contain_text("whether the day or the month comes first")
    expect(tab.page.locator("#words").get_by_text("--")).to_have_count(0)
    for order, days in {"day first": [29, 61], "month first": [1, 2]}.items():
        tab.page.get_by_label("Dates such as").select_option(order)
        next(_ for _ in polls() if np.diff(sorted(tab.drawn("regions", 1, "x"))).tolist() == days)

    controls = re.findall(
        r"- (?:button|checkbox|combobox|slider|textbox|link)(.?.?)",
        tab.page.locator("#page").aria_snapshot(),
    )
    assert set(controls) == {' "'}  # each has a name


def test_after_a_restart_the_page_asks_to_be_reloaded(tab, server):
    server.stop()
    message = tab.page.locator("#message")
    expect(message).to_contain_text("Reload this page")
    server.start(urlsplit(server.url).port)
    for action in (
        lambda: tab.upload("rows.csv", b"a,b\n1,2\n3,5\n"),
        tab.button("Python").click,
        tab.page.get_by_role("link", name="Figures").click,
    ):
        with tab.page.expect_response(lambda response: response.status == 404):
            action()
        expect(message).to_contain_text("Reload this page")
        expect(tab.page.locator("dialog")).to_be_hidden()
    tab.page.reload()
    expect(tab.verdict).to_have_text(tab.opening)
    expect(message).to_be_hidden()
    tab.errors[:] = [error for error in tab.errors if "404" not in error]


@pytest.mark.skipif(not firefox.FIREFOX, reason="this test needs firefox-esr on the PATH")
def test_the_main_path_in_firefox(server, tmp_path):
    def retrain(action, *arguments):
        before = page.evaluate("text('verdict')")
        action(*arguments)
        page.wait(f"/ after /.test(text('verdict')) && text('verdict') != {before!r}")

    plants().to_csv(table := tmp_path / "plants.csv", index=False)
    with firefox.launched(tmp_path) as page:
        page.open(server.url)
        page.wait("text('score') == 'Training: 4 of 4 right'")
        rate = "find('.rate', '[aria-label^=Learning]')"
        page.wait(rate)
        retrain(page.press, rate, "ArrowRight")
        for x in (0, 20, 40):
            page.click("find('#regions', '.plot')", x)
        page.wait("text('score').includes('of 7 right')")

        retrain(page.choose_file, "find('#chooser', 'input')", table)
        page.press("find('#curves', 'button')", "Enter")
        page.wait("find('#curves', 'button', 'Unpin')?.matches(':focus')")
        retrain(page.press, "find('.solver', 'select')", "ArrowDown")
        page.click("find('#transport', 'button', '− 1')")
        page.wait("!/Epoch (.*) of \\1$/.test(text('epoch'))")

        for link, name in (("Model", "model.json"), ("Figures", "figures.zip")):
            page.click(f"find('nav', 'a', '{link}')")
            file = tmp_path / name
            next(_ for _ in polls() if file.exists() and file.stat().st_size)
        page.click("find('nav', 'button', 'Python')")
        exec(page.wait("find('dialog', 'pre').textContent"), script := {})
        assert f"Epoch {script['run'].epochs:,} of" in page.evaluate("text('epoch')")
        assert page.evaluate("find('header', '#message').textContent") == ""
        assert page.errors == []
    assert "fern" in (tmp_path / "model.json").read_text()
