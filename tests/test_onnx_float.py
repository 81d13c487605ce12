"""The float32 graph, in onnxruntime and in OpenCV."""

import cv2
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from msgspec.structs import replace
from numpy.testing import assert_allclose
from test_means import sales

import backpass as bp
from backpass.tables.frames import columns_of


def in_onnxruntime(path, X):
    return onnxruntime.InferenceSession(str(path)).run(None, {"X": X})[0]


def in_opencv(path, X):
    network = cv2.dnn.readNetFromONNX(str(path))
    network.setInput(X)
    return network.forward()


def pressures():
    X = pd.DataFrame({"hPa": np.linspace(950, 1050, 200)})
    return bp.MLPRegressor(5, solver="lm", members=1, random_state=0).fit(X, np.log(X.hPa)), X


def shops():
    X, y = sales(3_000, 1)
    return bp.MLPRegressor(random_state=0).fit(X, np.exp(y)), X[:100]


def classes():
    X, y = sales(300, 1)
    X = X.assign(shop=X.shop.str[:2])
    model = bp.MLPClassifier(random_state=0).fit(X, np.digitize(y, [-1, 1]))
    model.model_ = replace(model.model_, shares=(1 / 12,) * 12)
    return model, X


@pytest.mark.parametrize("make", [pressures, shops, classes])
def test_both_runtimes_match_predict(make, tmp_path):
    (estimator, X), path = make(), tmp_path / "m.onnx"
    assert "float32" in estimator.export(path, always_float=True)
    onnx.checker.check_model(path, full_check=True)
    model = estimator.model_
    columns = columns_of(X, model.encoding.inputs)
    matrix = np.column_stack([model.encoding.values(columns, n) for n in range(len(columns))])
    for run in (in_onnxruntime, in_opencv):
        errors = run(path, matrix.astype("f")) - model.outputs(columns)
        assert_allclose(errors / model.task.scaling[1], 0, atol=1e-3, err_msg=run.__name__)


def test_a_model_that_float_would_spoil_is_refused(tmp_path):
    X = 1e9 + np.linspace(0, 100, 50)[:, None]
    with pytest.raises(bp.InputError, match="too few digits"):
        bp.MLPRegressor(members=1).fit(X, X[:, 0] - 1e9).export(
            tmp_path / "m.onnx", always_float=True
        )
