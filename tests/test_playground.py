"""The playground without a browser: its data, its downloads, one tab's logic and the server."""

import asyncio
import http.client
import io
import re
import socket
import sys
import threading
import zipfile
from dataclasses import replace
from urllib.parse import quote, urlsplit
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from bokeh.document import Document
from bokeh.util.token import generate_jwt_token
from firefox import polls
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

import backpass as bp
from backpass.cli import app
from backpass.lab import xor
from backpass.lab.experiment import Experiment
from backpass.lab.settings import SOLVERS, Settings
from backpass.playground import captions, datasets, downloads, pictures, server, ticks, uploads
from backpass.playground.datasets import PRESETS, TABLE_PRESET
from backpass.playground.page import Page
from backpass.playground.recording import Recording
from backpass.playground.scene import Scene

ODD = '<b>$\\frac{$ \'"""\nraise SystemExit #'  # markup, TeX and Python


def table(**columns):
    return read(pd.DataFrame(columns).to_csv(index=False).encode())


def read(content):
    return uploads.read(uploads.Upload("t.csv", content))


u, v = np.random.default_rng(0).normal(size=(2, 60)).round(3)
DATA = datasets.built_in() | {
    "Three classes": table(
        u=900 + u, v=v, kind=np.array([*"cab"])[np.digitize(u, (-0.5, 0.5))]
    ).dataset,
    "A quantity": table(u=u, v=v, price=5000 + 300 * u * v).dataset,
    "Odd names": table(
        **{f"u{ODD}": u, "v": v, f"y{ODD}": np.where(u > 0, f"a{ODD}", "b")}
    ).dataset,
}


def trained(name, **changes):
    return Recording(Experiment(DATA[name], replace(PRESETS.get(name, TABLE_PRESET), **changes)))


@pytest.mark.parametrize("name", DATA)
def test_each_data_set_opens_on_a_run_that_learns(name):
    result = trained(name)
    assert result.run.converged
    assert result.run.losses[-1] < result.run.losses[0] / 2


def test_it_opens_on_the_run_of_the_lab():
    lab = bp.train(bp.Network.random([2, 2, 1], seed=0), xor.X, xor.T)
    assert np.array_equal(trained("XOR").run.network.weights, lab.network.weights)


def test_held_out_rows_play_no_part_in_training():
    before = trained("A quantity", epochs=50)
    spoiled = replace(DATA["A quantity"], y=DATA["A quantity"].y + 1e6 * before.experiment.held)
    after = Recording(Experiment(spoiled, before.experiment.settings))
    assert before.experiment.held.sum() == 12
    assert np.array_equal(after.run.network.weights, before.run.network.weights)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        *((name, {}) for name in DATA),
        *(("Circles", {"solver": solver}) for solver in SOLVERS),
        *(("A quantity", {"solver": solver, "weight_decay": 0.03}) for solver in SOLVERS),
        ("Wine", {"batch_size": 8, "momentum": 0.5, "seed": 3, "held_out": 0.3}),
        ("Three classes", {"standardise": False, "hidden": ()}),
        ("Noisy curve", {"activation": "relu", "rate": 5, "average": False}),  # diverges
    ],
)
def test_the_script_and_the_model_repeat_any_epoch(name, changes, tmp_path):
    result = trained(name, epochs=100, **changes)
    experiment, dataset = result.experiment, DATA[name]
    rows = pd.DataFrame(dataset.X, columns=dataset.inputs)
    for epoch in (0, 1, result.last):
        exec(downloads.script(result, epoch), names := {})
        assert np.array_equal(names["network"].weights, result.networks[epoch].weights)

        (tmp_path / "model.json").write_bytes(downloads.model(result, epoch))
        model = bp.load(tmp_path / "model.json")
        answers = experiment.predict(result.networks[epoch], dataset.X)
        if len(dataset.classes) == 2:
            answers = np.hstack([1 + answers, 1 - answers]) / 2
        if dataset.classes:
            order = [dataset.classes.index(label) for label in model.classes_]
            np.testing.assert_allclose(model.predict_proba(rows), answers[:, order], atol=1e-9)
        else:
            np.testing.assert_allclose(model.predict(rows), answers[:, 0], rtol=1e-9)
    assert np.array_equal(names["run"].losses, result.run.losses)


def test_the_script_lists_the_held_out_rows():
    result = trained("Circles", epochs=2)
    script = downloads.script(result, 2).decode()
    assert str(np.flatnonzero(result.experiment.held).tolist()) in script
    assert "default_rng" not in script


def test_a_clicked_point_is_trained_on_and_changes_no_held_out_row():
    before = trained("Circles", epochs=1).experiment
    clicked = datasets.with_point(before.dataset, (0.1, 0.2), 1)
    assert Experiment(clicked, before.settings).held.tolist() == [*before.held, False]
    assert np.array_equal(datasets.without_last_points(clicked, 5).X, before.dataset.X)


def test_the_figures_are_drawn_whatever_the_names():
    result = trained("Odd names")
    archive = zipfile.ZipFile(io.BytesIO(pictures.figures_zip(result, 5, trained("XOR"))))
    for view in ("regions", "units", "network", "curves"):
        assert archive.read(f"{view}.png").startswith(b"\x89PNG")
        tags = {element.tag for element in ElementTree.parse(archive.open(f"{view}.svg")).iter()}
        assert "{http://www.w3.org/2000/svg}b" not in tags


def test_the_figures_have_the_pages_curves_and_epoch():
    result, pinned = (
        trained("Circles", epochs=30, theta=0, average=False),
        trained("A quantity", epochs=20),
    )
    views = pictures.views(result, 5, pinned)
    assert {figure.axes[0].get_title("left") for figure in views.values()} == {"Epoch 5 of 30"}
    *curves, mark = views["curves"].axes[0].lines
    runs = result.run, pinned.run
    expected = runs[0].losses, 4 * runs[0].validation_losses, runs[1].losses
    for line, values in zip(curves, [*expected, runs[1].validation_losses], strict=True):
        np.testing.assert_allclose(line.get_ydata(), values)
    assert list(mark.get_xdata()) == [5, 5]


@settings(derandomize=True, deadline=None)
@given(st.floats(-1e3, 1e3), st.floats(1e-4, 1e3), st.integers(-20, 20))
def test_a_tick_says_its_number(low, width, power):
    low, high = low * 10.0**power, (low + width) * 10.0**power
    found = ticks.number_ticks(low, high)
    assert 1 <= len(found) <= 7
    for value, label in found.items():
        said = float(label.replace(",", "").replace("−", "-"))
        assert abs(said - value) < 1e-6 * (high - low)
        assert low - 1e-6 * (high - low) <= value <= high + 1e-6 * (high - low)


@settings(derandomize=True, deadline=None)
@given(st.floats(-30_000, 30_000), st.floats(-4, 4.5))
def test_a_tick_says_its_date(low, power):
    found = ticks.date_ticks(low, low + 10**power)
    assert 1 <= len(found) <= 7
    for day, label in found.items():
        assert pd.Timestamp(label.replace("\n", " ")).timestamp() == pytest.approx(day * 86_400)


def answer(reading, title, label):
    """Pick an answer by the words that the page shows."""
    assert "--" not in reading.notice + (reading.dataset.about if reading.dataset else "")
    ((n, question),) = (q for q in enumerate(reading.upload.questions) if title in q[1].title)
    (value,) = (value for value, text in question.answers.items() if label in text)
    return uploads.read(reading.upload.answered(n, value))


@pytest.mark.parametrize("mark", ["comma", "point"])
def test_an_answer_on_numbers_means_what_it_says_and_can_be_changed(mark):
    text = "x;y\n1,234;5\n2,345;7\n3,456;6\n"
    asked = read((text if mark == "comma" else text.replace(",", ".")).encode())
    assert asked.table is None
    grouped = answer(asked, "Numbers", f"the {mark} groups thousands")
    assert grouped.dataset.X[:, 0].tolist() == [1234, 2345, 3456]
    decimal = answer(grouped, "Numbers", f"the {mark} starts decimals")
    assert decimal.dataset.X[:, 0].tolist() == [1.234, 2.345, 3.456]


def test_a_stray_text_can_be_read_as_missing():
    asked = table(u=["broken", *u[1:]], v=v, y=u + v)
    assert asked.dataset.inputs == ("v",)
    assert "line 2, column 'u' has 'broken'" in asked.notice
    mended = answer(asked, "broken", "missing")
    assert mended.dataset.X.tolist() == np.column_stack([u, v])[1:].tolist()
    assert mended.notice == ""


@pytest.mark.parametrize(
    ("name", "encoding", "label"),
    [("花びらの長さ", "cp932", "Japanese"), ("Длина", "cp1251", "Cyrillic")],
)
def test_an_encoding_can_be_chosen(name, encoding, label):
    asked = read(pd.DataFrame({name: u, "y": v}).to_csv(index=False).encode(encoding))
    assert answer(asked, "encoding", label).dataset.inputs == (name,)
    wrong = answer(asked, "encoding", "UTF-8")
    assert "not all utf-8" in wrong.notice
    assert answer(wrong, "encoding", label).dataset.inputs == (name,)


def test_row_numbers_are_no_first_choice():
    dataset = table(id=range(1, 61), dose=u, effect=v).dataset
    assert (dataset.inputs, dataset.target) == (("dose",), "effect")


def test_gaps_are_left_out_and_a_long_table_is_sampled(monkeypatch):
    monkeypatch.setattr(datasets, "MOST_ROWS", 40)
    dataset = table(u=[None, *u[1:]], v=v, y=u + v).dataset
    assert len(dataset.y) == 40
    assert dataset.about == "A random 40 of 59 rows. 1 with a missing value left out."


def test_the_points_drawn_of_a_long_table_are_a_fair_sample():
    x, y = np.random.default_rng(1).normal(size=(2, 10_000))
    scene = Scene(Experiment(table(u=x, v=y).dataset, TABLE_PRESET))
    assert len(scene.points) == 1500
    assert np.mean([held for *_, held in scene.points]) == pytest.approx(
        TABLE_PRESET.held_out, abs=0.05
    )


class Tab:
    """A page, with the test in the place of the server's event loop."""

    def __init__(self, reading=None):
        self.document = Document()
        self.page = Page(self.document, reading, closed=lambda: False)
        self.wait()

    def wait(self, until=None):
        for _ in polls():
            for tick in self.document.session_callbacks:
                tick.callback()
            if until() if until else not self.page.busy:
                return

    def __getitem__(self, name):
        return self.document.get_model_by_name(name)

    def choose(self, **values):
        for name, value in values.items():
            self[name].value = value


@pytest.fixture
def tab():
    tab = Tab(table(u=u, v=v, town=[f"t{n % 15}" for n in range(60)], label=u > 0))
    yield tab
    tab.page.close()


@pytest.mark.parametrize(
    ("solver", "shown"),
    [
        ("Gradient descent", ["rate", "momentum", "batch_size"]),
        ("Adam", ["rate", "batch_size"]),
        ("L-BFGS", []),
    ],
)
def test_only_the_controls_of_the_solver_show(tab, solver, shown):
    tab.choose(solver=solver)
    assert [name for name in ("rate", "momentum", "batch_size") if tab[name].visible] == shown


def test_a_target_that_cannot_be_drawn_is_refused_and_put_back(tab):
    before = tab.page.recording
    tab.choose(target="town")
    assert "town has 15 classes" in tab["notice"].text
    assert tab["target"].value == "label"
    assert tab.page.recording is before


@pytest.mark.parametrize(
    ("name", "typed", "used", "limits"),
    [
        ("units1", 0, 1, "1 to 12"),
        ("units1", None, 1, "1 to 12"),
        ("units1", 2.6, 3, "1 to 12"),
        ("units1", float("inf"), 12, "1 to 12"),
        ("seed", -1, 0, "0 to 4,294,967,295"),
        ("seed", 1e20, 2**32 - 1, "0 to 4,294,967,295"),
    ],
)
def test_a_number_that_cannot_be_used_is_corrected_aloud(tab, name, typed, used, limits):
    tab.choose(**{name: typed})
    tab.wait()
    chosen = tab.page.recording.experiment.settings
    assert tab[name].value == used == (chosen.seed if name == "seed" else chosen.hidden[0])
    assert f"from {limits}, so it is now {used:,}." in tab["notice"].text


def test_a_fault_is_not_shown_as_the_users_mistake(tab, monkeypatch):
    def fail(*_):
        raise ValueError("a bug")

    monkeypatch.setattr(datasets.LoadedTable, "choose", fail)
    with pytest.raises(ValueError, match="a bug"):
        tab.choose(target="u")
    assert tab["notice"].text == ""


def test_an_input_that_becomes_the_target_is_replaced(tab):
    tab.choose(target="u")
    tab.wait()
    assert Scene(tab.page.recording.experiment).axis_names == ["v", "u"]


def test_a_newer_change_ends_the_training_under_way(tab, monkeypatch):
    results = []

    def record(*given):
        results.append(Recording(*given))
        return results[-1]

    monkeypatch.setattr("backpass.playground.page.Recording", record)
    tab.choose(data="Two spirals", theta="0", batch_size="1", epochs="1,000,000")
    tab.wait(until=lambda: "Training…" in tab["verdict"].text)
    tab.choose(data="XOR")
    tab.wait()
    assert [result.run.reason for result in results[-2:]] == ["interrupted", "gradient"]
    assert tab.page.recording is results[-1]


def test_an_epoch_that_was_not_kept_is_found_again():
    result = trained("Wine", batch_size=16, epochs=500)
    assert 499 not in result.networks
    shorter = trained("Wine", batch_size=16, epochs=499).run.network
    assert np.array_equal(result.replay(499)[499].weights, shorter.weights)


def test_a_pinned_run_is_named_by_what_differs():
    current = Experiment(DATA["XOR"], Settings(rate=0.2))
    assert captions.pinned_label(trained("XOR"), current).startswith("pinned (η = 0.1): ")


@pytest.fixture(scope="module")
def address():
    loop, urls, ready = asyncio.new_event_loop(), [], threading.Event()
    sockets = server.listen(0)
    assert [listener.getsockname()[0] for listener in sockets] == ["127.0.0.1"]
    task = loop.create_task(
        server.serve(sockets, None, lambda url: urls.append(url) or ready.set())
    )
    task.add_done_callback(lambda _: ready.set())
    thread = threading.Thread(target=loop.run_until_complete, args=[asyncio.wait([task])])
    thread.start()
    ready.wait()
    yield urlsplit(urls[0]).netloc
    loop.call_soon_threadsafe(task.cancel)
    thread.join()


def ask(address, path, body=None, headers=None):
    connection = http.client.HTTPConnection(address)
    connection.request("GET" if body is None else "POST", path, body, headers or {})
    with connection.getresponse() as response:
        answer = response.status, response.read().decode()
    connection.close()
    return answer


def new_tab(address):
    return re.search(r'data-query="(.*?)"', ask(address, "/")[1])[1]


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "elsewhere.example"},
        {"Host": "localhost.elsewhere.example:{port}"},
        {"Host": "elsewhere.example:{port}", "Origin": "http://elsewhere.example:{port}"},
        {"Origin": "http://elsewhere.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "iframe"},
    ],
    ids=str,
)
def test_another_site_is_refused(address, headers):
    query, port = new_tab(address), address.split(":")[1]
    headers = {name: value.format(port=port) for name, value in headers.items()}
    for path in ("/", "/ws", "/autoload.js", "/static/js/bokeh.min.js", f"/model.json{query}"):
        assert ask(address, path, headers=headers)[0] == 403
    assert ask(address, f"/table{query}", b"a,b\n1,2\n3,5\n", headers)[0] == 403


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_its_own_names_are_served(address, host):
    host = address.replace("127.0.0.1", host)
    headers = {"Host": host, "Origin": f"http://{host}"}
    assert ask(address, f"/run.py{new_tab(address)}", headers=headers)[0] == 200


def test_a_download_needs_the_key_of_its_tab(address):
    assert ask(address, "/model.json")[0] == ask(address, "/model.json?tab=guess")[0] == 404


def test_the_socket_of_a_forgotten_tab_is_refused_quietly(address, caplog):
    for token in (generate_jwt_token("forgotten"), "", "?"):
        assert ask(address, "/ws", headers={"Sec-WebSocket-Protocol": f"bokeh, {token}"})[0] == 404
    assert caplog.text == ""


def test_the_name_of_an_upload_is_never_opened(address, tmp_path):
    (tmp_path / "private.csv").write_text("private,b\n1,2\n3,5\n4,4\n")
    query = new_tab(address)
    upload = f"/table{query}&name={quote(str(tmp_path / 'private.csv'))}"
    assert ask(address, upload, b"sent,b\n1,2\n3,5\n4,4\n")[0] == 200
    scripts = (ask(address, f"/run.py{query}")[1] for _ in polls())
    assert "['sent']" in next(script for script in scripts if "x1" not in script)


def play(*arguments):
    return CliRunner().invoke(app, ["play", "--no-browser", *arguments], catch_exceptions=False)


def test_without_the_extra_it_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "bokeh", None)
    result = play()
    assert result.exit_code == 2
    assert 'pip install ".[play]"' in " ".join(result.stderr.split())


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = play("--port", str(port := taken.getsockname()[1]))
    assert result.exit_code == 1
    assert f"port {port} is in use" in result.stderr


def test_a_table_is_read_with_the_options_that_its_messages_name(tmp_path, monkeypatch):
    served = []

    async def serve(sockets, reading, ready):
        sockets[0].close()
        served.append(reading.dataset)

    monkeypatch.setattr(server, "serve", serve)
    (path := tmp_path / "t.csv").write_text("x\ty\n1,234\t5\n2,345\t7\n3,456\t6\n")
    refused = play("--port", "0", str(path))
    assert refused.exit_code == 2
    assert "--assume decimal-comma" in " ".join(refused.stderr.split())
    assert play("--port", "0", str(path), "--assume", "decimal-comma").exit_code == 0
    assert served[0].X[:, 0].tolist() == [1.234, 2.345, 3.456]
