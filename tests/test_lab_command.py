"""`backpass lab`, as a student runs it."""

import csv
import json
import os
import re
import subprocess
import sys
from functools import partial
from xml.etree import ElementTree

import pytest
from PIL import Image
from typer.testing import CliRunner

import backpass as bp
from backpass.cli import app
from backpass.lab import experiment, wine, xor
from backpass.reports.blocks import Caution, Heading, Picture, TextTable
from backpass.reports.page import render_page

START = "W1 = 0.5 0.4; -0.3 -0.6\nb1 = 0.2 0.1\nW2 = 0.7 0.3\nb2 = -0.2\n"


@pytest.fixture(autouse=True)
def in_an_empty_folder_with_few_starts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(xor, "STARTS", 4)
    monkeypatch.setattr(wine, "STARTS", 2)


def lab(arguments, code=0):
    result = CliRunner().invoke(app, ["lab", *arguments.split()], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def lab_json(arguments):
    return json.loads(lab(f"{arguments} --json").stdout)


def test_the_reference_start_gives_the_reference_numbers(tmp_path):
    (tmp_path / "start.txt").write_text(START)
    result = lab_json("--weights start.txt")
    assert list(result) == ["xor", "wine"]
    first, second, raw = result["xor"], result["wine"], result["wine"]["runs"]["raw"]
    assert (first["epochs"], first["reason"], first["accuracy"]) == (4623, "gradient", 1)
    assert first["change_rule_epoch"] == 77
    assert first["outputs"] == pytest.approx([-0.98293273, 0.9875782, 0.9875781, -0.98290485])
    assert (second["epochs"], second["accuracy"]) == (67111, 98 / 107)
    assert second["first_loss"] == pytest.approx(0.46394121697779755, rel=1e-12)
    assert second["last_loss"] == pytest.approx(0.16524052)
    assert (raw["epochs"], raw["right"], raw["outcome"]) == (5, 59, "saturated")
    assert [path.name for path in tmp_path.iterdir()] == ["start.txt"]


def test_the_report_is_whole_and_its_weights_repeat_the_run(tmp_path):
    result = lab("")
    assert "computes XOR" in result.stdout
    assert "Report: lab-report" in result.stderr
    folder = tmp_path / "lab-report"
    page = (folder / "lab-report.html").read_text("utf-8")
    assert "10.24432/C5PC7J" in page
    assert all(link == "data:" for link in re.findall(r'(?:src|href)="(.{5})', page))
    assert page.count("<img") == len(list(folder.glob("*.svg"))) == 10
    for path in folder.glob("*.svg"):
        assert ElementTree.parse(path).getroot().tag.endswith("svg")
        with Image.open(path.with_suffix(".png")) as picture:
            assert picture.width > 700

    again = lab_json("wine --weights lab-report/wine-averaged-start-weights.txt")["wine"]
    assert f"after {again['epochs']:,} epochs" in page
    curve = list(csv.DictReader((folder / "wine-averaged-curves.csv").read_text().splitlines()))
    assert (len(curve), float(curve[-1]["J"])) == (again["epochs"], again["last_loss"])


def test_the_layers_that_json_prints_can_be_given_back(tmp_path):
    first = lab_json("xor --hidden 3 --seed 7 --a 1.716 --b 0.667")["xor"]
    (tmp_path / "start.json").write_text(json.dumps(first["initial_layers"]))
    assert (
        lab_json("xor --weights start.json -a 1.716 -b 0.667")["xor"]["layers"] == first["layers"]
    )


def test_the_report_never_overwrites_an_input(tmp_path):
    mine = tmp_path / "xor-final-weights.txt"
    mine.write_text(START)
    lab(f"xor --weights {mine.name} --out .")
    assert mine.read_text() == START
    assert (tmp_path / "xor-final-weights-new.txt").exists()


def test_theta_zero_runs_to_the_limit_and_says_why():
    result = lab_json("xor --theta 0 --epochs 7000")["xor"]
    assert (result["epochs"], result["reason"]) == (7000, "epochs")
    assert "can never fire" in result["findings"][-1]["message"]


@pytest.mark.parametrize(
    "arguments",
    [
        "wine --epochs 1 --hidden 1 --theta 0 --features hue,ash,proline,magnesium,alcohol",
        "xor --eta 1e5 --hidden 20 --epochs 50",
        "wine --activation identity --output-activation identity --eta 3 --batch-size 1 --epochs 2",
        f"xor --seed {10**30} --epochs 5",
    ],
)
def test_extreme_settings_still_give_a_report(tmp_path, arguments):
    lab(f"{arguments} --out deep/er")
    assert "The first epoch" in (tmp_path / "deep/er/lab-report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "diagnosis"),
    [
        ("xor --theta 0.5", "θ is so large"),
        ("xor --hidden 1 --epochs 50", "no line separates XOR"),
        ("xor --weights zeros.txt --epochs 50", "hidden units are all alike"),
        ("wine --classes 1,2 --features flav,proline --epochs 500", r"d, J summed \d+ sat"),
    ],
)
def test_a_failure_is_put_down_to_its_cause(tmp_path, monkeypatch, arguments, diagnosis):
    monkeypatch.setattr("backpass.lab.report.write_report", lambda *_: "")
    (tmp_path / "zeros.txt").write_text("0 0\n0 0\n0 0\n0 0\n0")
    assert re.search(diagnosis, " ".join(lab(arguments).stdout.split()))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--eta -1", "--eta must be positive"),
        ("--theta nan", "--theta must be"),
        ("--seed -1", "--seed must be"),
        ("--a 0.5", "to reach the targets"),
        ("--hidden 100000", "at most 1,000"),
        ("--classes 1,1", "two different classes"),
        ("--classes 0,2", "Choose from 1, 2, 3"),
        ("--features alchohol,hue", "Did you mean alcohol?"),
        ("--features hue", "two or more"),
        ("--weights start.txt --hidden 3", "have 2 hidden units"),
        ("wine --weights start.txt --features hue,ash,proline", "for 2 input"),
        ("xor --classes 1,3", "--classes applies only to the Wine exercise"),
        ("xor --features hue,ash", "--features applies only to the Wine exercise"),
        ("xor --data start.txt", "--data applies only to the Wine exercise"),
        ("--features a,hue", "matches more than one feature"),
        ("--out start.txt", "needs a folder"),
        ("--data absent.data", "absent.data cannot be read: there is no such file"),
    ],
)
def test_a_mistake_gets_its_cause_on_stderr(tmp_path, arguments, cause):
    (tmp_path / "start.txt").write_text(START)
    result = lab(arguments, 2)
    assert cause in result.stderr
    assert result.stdout == ""


def test_an_interrupted_run_ends_the_lab(tmp_path, monkeypatch):
    def press_ctrl_c(progress):
        raise KeyboardInterrupt

    monkeypatch.setattr(experiment, "train", partial(bp.train, callback=press_ctrl_c))
    assert lab("", code=130).stdout == ""
    assert not list(tmp_path.iterdir())


def test_an_interrupt_inside_a_c_callback_is_not_lost():
    script = (
        "import ctypes, signal; from backpass.cli.failures import reported\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "reported(ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGINT)))()"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (130, "Interrupted.\n")


@pytest.mark.skipif(os.name == "nt", reason="Windows has no EPIPE")
def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "backpass", "lab", "wine", "--epochs", "1", "--json"]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert result.returncode == 141
    assert "Error" not in result.stderr


@pytest.mark.parametrize(("option", "shown"), [("--version", bp.__version__), ("--help", "lab")])
def test_help_and_version_load_nothing_heavy(option, shown):
    command = [sys.executable, "-X", "importtime", "-m", "backpass", option]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert shown in result.stdout
    assert not re.search(r"\b(numpy|numba|matplotlib|sklearn)\b", result.stderr)


def test_text_on_a_page_stays_text():
    text = '"><script>'
    blocks = [text, Heading(text), Caution(text), TextTable(text, [text], [[text, text]])]
    page = render_page(text, [*blocks, Picture(text, b"")])
    assert "<script" not in page
    assert page.count("&lt;script&gt;") == 11
