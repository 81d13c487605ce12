"""The model file, and the writing of files in general."""

import base64
import datetime
import json
import os
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import backpass as bp
from backpass import export
from backpass.common import files
from backpass.model import file
from backpass.tables.columns import Column

# A version 1 file, fitted to synthetic rows, and what it predicts. Never write these two again.
KEPT = Path(__file__).parent / "data" / "version-1.json"
CURRENT = file.text(file.load(KEPT))
ROWS = pd.read_csv(KEPT.with_suffix(".csv"))
X = pd.concat([ROWS[["size", "colour", "day"]]] * 8).assign(flag=[True, False] * 24, empty=np.nan)
THREE = np.arange(48) % 3
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and limits")


def assert_predicts_as_kept(path):
    model, rows = bp.load(path), ROWS[["size", "colour", "day"]]
    assert_array_equal(model.predict(rows), ROWS.prediction)
    assert_allclose(model.predict_proba(rows), ROWS[model.classes_], atol=1e-12)


def signed(model, version):
    values = json.loads(json.dumps(model), parse_int=float)
    checksum = zlib.crc32(json.dumps(values, sort_keys=True).encode())
    return json.dumps(
        {"format": "backpass model", "version": version, "crc32": checksum, "model": model}
    )


def test_version_1_reads_as_it_always_did():
    assert_predicts_as_kept(KEPT)


def test_version_1_opens_whole_after_saving_again(tmp_path):
    bp.load(KEPT).save(tmp_path / "m")
    assert json.loads((tmp_path / "m").read_bytes())["version"] == 2
    assert_predicts_as_kept(tmp_path / "m")


def test_the_documented_arithmetic_gives_the_prediction():
    model = json.loads(CURRENT)["model"]
    _, colour, _ = inputs = model["encoding"]["inputs"]
    days = (datetime.date(2024, 1, 11) - datetime.date(1970, 1, 1)).days
    values, features, mean = [4.2, colour["levels"].index("écru"), days], [], 0
    for block in model["encoding"]["blocks"]:
        v, column = values[block["column"]], inputs[block["column"]]
        z, knots = (
            (v - column.get("centre", 0)) / column.get("scale", 1),
            np.array(block.get("knots", [0, 1])),
        )
        formulas = {
            "scale": [z / np.sqrt(1 + z * z / 9)],
            "gap": [0],
            "periodic": [
                f(2 * np.pi * v / p) for p in block.get("periods", []) for f in (np.sin, np.cos)
            ],
            "category": [n == v for n in range(len(block.get("shares", [])))],
            "piecewise": ((z - knots[:-1]) / np.diff(knots)).clip(0, 1),
        }
        features += [(block["type"], x) for x in formulas[block["type"]]]
    for member, share, names in zip(
        model["members"], model["shares"], model["blocks"], strict=True
    ):
        n, h, k = member["sizes"]
        weights = np.frombuffer(base64.b64decode(member["weights"]), "<f8")
        W1, W2, b1, b2 = np.split(weights, np.cumsum([h * n, k * h, h]))
        net = W1.reshape(h, n) @ [x for name, x in features if name in names] + b1
        y = {"relu": net.clip(0), "silu": net / (1 + np.exp(-net))}[member["hidden"]]
        powers = np.exp(W2.reshape(k, h) @ y + b2)
        mean += share * powers / powers.sum()
    assert_allclose(mean, ROWS.loc[1, model["task"]["labels"]].to_numpy(float), atol=1e-12)


@pytest.mark.parametrize(
    ("kind", "y"),
    [
        *[(bp.MLPRegressor, y) for y in (THREE * 1e300, THREE * 1e-300, 0 * THREE + 5.5)],
        *[(bp.MLPRegressor, y) for y in (THREE[:, None], np.column_stack([THREE, -THREE]))],
        *[(bp.MLPClassifier, THREE.astype(dtype)) for dtype in ("i1", "u8", "f4", "?", "U", "O")],
        *[(bp.MLPClassifier, THREE.astype(dtype)) for dtype in ("M8[D]", "M8[ns]", ">i4")],
        *[(bp.MLPClassifier, np.eye(3, dtype=dtype)[THREE]) for dtype in (int, bool, float)],
        (bp.MLPClassifier, np.array(["温", 'a"\n', "x" * 20_000])[THREE]),
        (bp.MLPClassifier, np.array([1, "one", 2**70], object)[THREE]),
        (bp.MLPClassifier, pd.Series(["b", "007", "a"] * 16, dtype="category", name="ü")),
    ],
)
def test_a_round_trip_changes_nothing(kind, y, tmp_path):
    model = kind(3, members=2, max_iter=2, random_state=0).fit(X, y)
    model.save(tmp_path / "m")
    loaded = bp.load(tmp_path / "m")
    assert type(loaded) is kind
    assert loaded.model_.encoding == model.model_.encoding
    assert loaded.predict(X).tolist() == model.predict(X).tolist()
    assert_array_equal(loaded.predict_spread(X), model.predict_spread(X))
    if model.predict(X).dtype.kind != "U":
        assert loaded.predict(X).dtype.name == model.predict(X).dtype.name
    assert file.text(loaded.model_).encode("ascii") == (tmp_path / "m").read_bytes()


@pytest.mark.parametrize("y", [THREE.astype("m8[ns]"), THREE.astype("M8[D]").astype(object)])
def test_labels_that_could_not_be_read_back_are_refused_when_saving(y, tmp_path):
    with pytest.raises(ValueError, match="cannot hold"):
        bp.MLPClassifier(2, members=1, max_iter=1).fit(X, y).save(tmp_path / "m")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.strip().encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace(".0,", ",").encode(),
        lambda text: json.dumps(json.loads(text), sort_keys=True, ensure_ascii=False).encode(),
        lambda text: json.dumps(json.loads(text), indent=8).encode(),
    ],
)
def test_git_and_editors_do_no_harm(edit, tmp_path):
    (tmp_path / "m").write_bytes(edit(KEPT.read_text()))
    assert_predicts_as_kept(tmp_path / "m")


def test_a_file_cut_at_any_length_is_refused(tmp_path):
    content = KEPT.read_bytes().rstrip()
    (path := tmp_path / "m").write_bytes(content)
    for length in reversed(range(len(content))):
        os.truncate(path, length)
        with pytest.raises(ValueError, match=r"cut short|not a backpass model"):
            file.load(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a,b\n1,2\n", "not a backpass model"),
        (b"\x80\x04\x95 a pickle", "not a backpass model"),
        (b'{"format": "other", "version": 1}', "not a backpass model"),
        (b'["backpass model"]', "damaged"),
        (b'{"format": "backpass model"}', "missing required field `version`"),
        (b'{"format": "backpass model", "version": 0}', ">= 1.*version"),
        (b'{"format": "backpass model", "version": 3}', "version 3.*upgrade"),
        pytest.param(b'["backpass model", ' + b"[" * 100_000, "damaged", id="nested"),
        pytest.param(KEPT.read_bytes().replace(b"red", b"rod"), "checksum", id="edited"),
    ],
)
def test_other_files_are_refused(content, message, tmp_path):
    (tmp_path / "m").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        bp.load(tmp_path / "m")


def places(node, path=()):
    for key in node if isinstance(node, dict) else range(min(len(node), 3)):
        yield (*path, key)
        if isinstance(node[key], dict | list):
            yield from places(node[key], (*path, key))


TEXTS = {1: KEPT.read_text(), 2: CURRENT}
PLACES = {version: list(places(json.loads(text)["model"])) for version, text in TEXTS.items()}
ODD = [None, True, 0, -1, 1, 2**31, 10**400, 1e308, 5e-324, np.nan, "", "a", [], [1], [[]], {}]
ODD += ["regression", "multilabel", "number", "category", "softmax", "U999999999", "int8", "AAAA"]


@pytest.mark.parametrize("version", TEXTS)
@settings(max_examples=400)
@given(st.data())
def test_a_changed_file_with_a_right_checksum_is_refused_or_works(tmp_path_factory, version, data):
    change = st.tuples(st.sampled_from(PLACES[version]), st.sampled_from([..., *ODD]))
    content, changes = json.loads(TEXTS[version])["model"], data.draw(st.lists(change, max_size=2))
    for (*way, last), value in sorted(dict(changes).items(), key=lambda change: -len(change[0])):
        node = content
        for key in way:
            node = node[key]
        if value is not ...:
            node[last] = value
        elif isinstance(node, dict):
            del node[last]
    (path := tmp_path_factory.getbasetemp() / "changed").write_text(signed(content, version))
    try:
        model = file.load(path)
    except ValueError as error:
        assert "damaged" in str(error) and "checksum" not in str(error)  # noqa: PT017, PT018
        return
    columns = [
        Column(code.name, code.kind, np.array([0, -1]), ("red",))
        if code.kind == "category"
        else Column(code.name, code.kind, np.array([1.0, np.nan]))
        for code in model.encoding.inputs
    ]
    assert_allclose(model.outputs(columns).sum(1), 1)
    assert len(model.predict(columns)) == 2
    assert export.exported(model, "onnx", "m.onnx").content


@settings(max_examples=300)
@given(st.integers(0, KEPT.stat().st_size - 1), st.integers(0, 255))
def test_a_changed_byte_never_changes_the_model(tmp_path_factory, place, byte):
    content = bytearray(KEPT.read_bytes())
    content[place] = byte
    (path := tmp_path_factory.getbasetemp() / "changed").write_bytes(content)
    try:
        model = file.load(path)
    except ValueError:
        return
    assert file.text(model) == CURRENT


def python(code, *arguments, **options):
    start = (
        "import sys, pathlib; from backpass.common import files; path = pathlib.Path(sys.argv[1])\n"
    )
    return subprocess.Popen([sys.executable, "-c", start + code, *arguments], **options)


def test_the_locale_plays_no_part(tmp_path):
    code = "from backpass.model import file; file.save(file.load(pathlib.Path(sys.argv[2])), path)"
    plain = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    (tmp_path / "a").write_text(
        json.dumps(json.loads(KEPT.read_bytes()), ensure_ascii=False), "utf-8"
    )
    assert python(code, tmp_path / "b", tmp_path / "a", env=plain).wait() == 0
    assert (tmp_path / "b").read_text() == CURRENT


@pytest.fixture
def earlier(tmp_path):
    (tmp_path / "earlier").write_text("whole")
    return tmp_path / "earlier"


def test_a_kill_during_a_save_leaves_the_earlier_file(earlier):
    code = "with files.replacing(path) as f: f.write(bytes(99999)); print(flush=True); input()"
    with python(code, earlier, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert child.stdout.readline()
        child.kill()
    assert earlier.read_text() == "whole"


@posix
def test_a_file_size_limit_leaves_the_earlier_file(earlier):
    code = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\n"
    child = python(code + "files.write_atomically(path, bytes(200))", earlier, stderr=-1, text=True)
    assert f"File too large: '{earlier}'" in child.communicate()[1]
    assert earlier.read_text() == "whole"
    assert list(earlier.parent.iterdir()) == [earlier]


def test_an_interrupt_leaves_the_earlier_file_and_no_other(earlier):
    with pytest.raises(KeyboardInterrupt), files.replacing(earlier):
        raise KeyboardInterrupt
    assert earlier.read_text() == "whole"
    assert list(earlier.parent.iterdir()) == [earlier]


def test_a_read_only_file_is_refused(earlier):
    earlier.chmod(0o444)
    with pytest.raises(PermissionError):
        files.write_atomically(earlier, "later")
    with pytest.raises(ValueError, match="read-only"):
        files.check_output(earlier)
    assert earlier.read_text() == "whole"


@posix
def test_a_link_and_a_mode_are_kept(earlier):
    earlier.chmod(0o600)
    (link := earlier.with_name("link")).symlink_to(earlier)
    files.write_atomically(link, "later")
    assert (link.is_symlink(), earlier.read_text()) == (True, "later")
    assert earlier.stat().st_mode & 0o777 == 0o600
    with pytest.raises(ValueError, match="is an input"):
        files.check_output(link, [earlier])


@posix
def test_a_pipe_is_written_to(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        files.check_output(pipe)
        files.write_atomically(pipe, "through")
        assert (reader.read(), pipe.is_fifo()) == ("through", True)


@posix
def test_redirected_output_is_added_to(earlier):
    with earlier.open("a") as log:
        assert python("files.write_atomically(path, '!')", "/dev/fd/1", stdout=log).wait() == 0
    assert earlier.read_text() == "whole!"


def test_a_loaded_model_keeps_its_loss_and_ignores_extra_validation_columns(tmp_path):
    bp.MLPRegressor(members=1, max_iter=2, loss="absolute_error").fit(X, THREE).save(tmp_path / "m")
    model, wider = bp.load(tmp_path / "m"), X.assign(extra=1.0)
    assert model.loss == "absolute_error"
    model.set_params(warm_start=True).fit(wider, THREE, X_val=wider, y_val=THREE)
    assert len(model.validation_loss_curve_) == 2
