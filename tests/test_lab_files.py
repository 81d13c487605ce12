"""The files that students bring, and the files that the lab leaves."""

import errno
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_wine

import backpass as bp
from backpass.common.errors import InputError
from backpass.common.files import write_atomically
from backpass.lab import weights_file, wine_data

START = [[[[0.5, 0.4], [-0.3, -0.6]], [0.2, 0.1]], [[[0.7, 0.3]], [-0.2]]]
TYPED = "hidden weights:\n0.5 0.4\n-0.3 -0.6\nhidden biases: 0.2 0.1\n"
TYPED += "output weights: 0.7 0.3\noutput bias: -0.2\n"
UCI = wine_data.PACKAGED.read_text()
HEADER = ",".join(["class", *wine_data.FEATURES]) + "\n"


def saved(folder, content):
    path = folder / "file.txt"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize(
    "content",
    [
        TYPED,
        TYPED.upper(),
        "\ufeff" + TYPED.replace("\n", "\r\n").replace("-", "−"),
        ("# café, lab 3\n" + TYPED).encode("cp1252"),
        "Lab 3, try 2\n\n" + TYPED.replace("0.4", "0.4  # unit 1"),
        json.dumps(START, indent=1),
        "0.5, 0.4\n-0.3, -0.6\n\n0.2, 0.1\n0.7, 0.3\n- 0.2",
        "# output bias\n-.2\n# W2\n.7 .3\n# b1\n2e-1 +.1\n# hidden weights\n.5 .4 -.3 -.6",
        "W1 = [0.5 0.4; -0.3 -0.6]; % MATLAB\nW2 = [0.7 0.3];\nb1 = [0.2; 0.1];\nb2 = -0.2;",
        "W1 = np.array([[0.5, 0.4], [-0.3, -0.6]])\nb1 = (0.2, 0.1)\nW2 = [[.7, .3]]\nb2 = [-.2]",
        "hidden weights [[0.5, 0.4], [−0.3, −0.6]] (a row per unit), hidden biases [0.2, 0.1],\n"
        "output weights [[0.7, 0.3]], output bias [−0.2].",
        '{"W1": [[0.5, 0.4], [-0.3, -0.6]], "b1": [0.2, 0.1], "W2": [[0.7, 0.3]], "b2": [-0.2]}',
        "W1 = [0.2 0.5 0.4; 0.1 -0.3 -0.6];\nW2 = [-0.2 0.7 0.3];",
        "wji =\n\n  0.2000  0.5000  0.4000\n  0.1000 -0.3000 -0.6000\n\nwkj =\n -0.2\n 0.7\n 0.3",
        "Theta1 = [.2, .5, .4\n.1, -.3, -.6]\nTheta2 = [-.2, .7, .3]",
        "% the first column is the bias\n.2 .5 .4\n.1 -.3 -.6\n\n-.2 .7 .3",
        "% bias last\nW1 = [.5 .4 .2; -.3 -.6 .1]\nW2 = [.7 .3 -.2]",
        "% the biases in the last epoch\nW1 = [.2 .5 .4; .1 -.3 -.6]\nW2 = [-.2 .7 .3]",
        "# the biases come first in my program\n" + TYPED,
    ],
)
def test_weights_are_read_however_they_are_typed(tmp_path, content):
    layers = weights_file.read(saved(tmp_path, content))
    assert [[W.tolist(), b.tolist()] for W, b in layers] == START


def test_weights_are_read_from_utf_16(tmp_path):
    layers = weights_file.read(saved(tmp_path, TYPED.encode("utf-16")))
    assert [[W.tolist(), b.tolist()] for W, b in layers] == START


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "does not say which"),
        ("0.5 0.4 0.2\n-0.3 -0.6 0.1\n0.7 0.3 -0.2", "does not say which"),
        (TYPED.replace("0.4", "O.4"), "'O.4' is not a number"),
        (TYPED.replace("0.4", "nan"), "'nan' is not a number"),
        (TYPED.replace("0.4", ""), "equal rows"),
        (TYPED.replace("0.4", "1e999"), "larger than the limit"),
        (TYPED.replace(".", ","), "points in decimals"),
        (TYPED.replace("0.7 ", ""), "2 hidden biases but 1 output weights"),
        (TYPED.replace("output bias: -0.2", ""), "no output bias"),
        (TYPED + TYPED, "twice"),
        ("W1 = [.5 .4; -.3 -.6]'\nb1 = .2 .1\nW2 = .7 .3\nb2 = 0", "transposing"),
        (bytes(range(256)), "not text"),
        (TYPED.replace("0.2 0.1", "zeros(2,1);"), "write the numbers out"),
        (TYPED.replace("0.2 0.1", "[0] * 2"), "write the numbers out"),
        ("W1 = [.5 .4; -.3 -.6]\nW2 = [.7 .3]", "no hidden biases and no output bias"),
        ("W1 = [.2 .1; .5 -.3; .4 -.6]\nW2 = [-.2; .7; .3]", "output rows of 4 numbers"),
        ("W1 = [.2 .5 .4; .1 -.3]\nW2 = [-.2 .7 .3]", "equal rows"),
        ("% bias first, bias last\nW1 = [.2 .5 .4; .1 -.3 -.6]\nW2 = [-.2 .7 .3]", "says both"),
        ("W1 = [1 2; 3 4]\nb1 = 1 2\nW2 = [1 2 3; 4 5 6]\nb2 = 1 2 3", "3 equal rows of output"),
        ("[1, 2]", "JSON must be"),
    ],
)
def test_unclear_weights_are_refused_with_the_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        weights_file.read(saved(tmp_path, content))


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.integers(1, 13), st.integers(1, 9), st.integers(1, 4), st.integers(-25, 25))
def test_written_weights_read_back_exactly(tmp_path_factory, inputs, hidden, outputs, exponent):
    network = bp.Network.random([inputs, hidden, outputs], seed=0)
    network = network.with_weights(network.weights * 10.0**exponent)
    path = saved(tmp_path_factory.mktemp("weights"), weights_file.text(network, "Run 1"))
    again = bp.Network(weights_file.read(path))
    assert (again.sizes, again.weights.tolist()) == (network.sizes, network.weights.tolist())


@settings(max_examples=300)
@given(
    st.sampled_from([TYPED, json.dumps(START)]),
    st.lists(
        st.tuples(st.integers(0, 99), st.integers(0, 9), st.text("0.-e,;[]\n W1b#", max_size=4))
    ),
)
def test_mangled_weights_make_a_network_or_are_refused(tmp_path_factory, content, edits):
    for place, length, insert in edits[:4]:
        content = content[:place] + insert + content[place + length :]
    try:
        layers = weights_file.read(saved(tmp_path_factory.getbasetemp(), content))
    except InputError as error:
        layers, message = None, str(error)
    assert (
        bp.Network(layers).sizes[-1] == len(layers[1][1])
        if layers
        else "Write them like this" in message
    )


def test_the_packaged_wine_is_scikit_learns():
    theirs = load_wine()
    assert wine_data.read().tolist() == np.column_stack([theirs.target + 1, theirs.data]).tolist()
    wines = wine_data.select(wine_data.read(), ["Barbera", "class 2"], theirs.feature_names)
    assert wines.X.tolist() == theirs.data[theirs.target > 0].tolist()
    assert wines.y.tolist() == [1] * 71 + [0] * 48


@pytest.mark.parametrize(
    "content",
    [
        UCI.replace(",0.", ",."),
        "\ufeffWine data, 1991\r\n\r\n" + (HEADER + UCI).replace("\n", "\r\n") + ",,,\r\n",
        ",".join(map(str, range(14))) + "\n" + UCI,
        UCI.replace(",", ";").replace(".", ","),
        UCI.replace(",", "\t"),
        UCI.replace(",", "  "),
        UCI.replace(",", ", ").replace("\n", ",\n\n"),
        "\n".join('"' + line.replace(",", '","') + '"' for line in UCI.split()),
        UCI.replace(",", "\t").replace("1065", "1,065"),
    ],
    ids=range(9),
)
def test_wine_is_read_however_it_was_saved(tmp_path, content):
    assert wine_data.read(saved(tmp_path, content)).tolist() == wine_data.read().tolist()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        (UCI.replace("14.23", "?", 1), "line 1, column 2: the value is missing"),
        (UCI + "3,13.1\n", "line 179 has 2 cells"),
        ("0" + UCI[1:], "must start with the class"),
        (HEADER.replace("alcohol,malic acid", "malic acid,alcohol") + UCI, "Keep that order"),
        (UCI.replace("14.23", "1A.23", 1), "line 1.*'1A.23'"),
        (UCI * 200, "larger than the limit"),
    ],
    ids=range(7),
)
def test_unclear_wine_is_refused_with_the_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        wine_data.read(saved(tmp_path, content))


def test_a_full_disk_leaves_the_earlier_file_whole(tmp_path, monkeypatch):
    path = saved(tmp_path, "earlier")

    def run_out(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", run_out)
    with pytest.raises(OSError, match=r"No space.*file\.txt"):
        write_atomically(path, "later")
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "earlier"
