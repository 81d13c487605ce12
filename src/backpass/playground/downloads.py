"""One epoch of a run as a file to download: a model, or a script that repeats the run."""

import numpy as np

from backpass.lab import wine_data
from backpass.lab.settings import SOLVERS
from backpass.model import blocks, file
from backpass.model.encoding import Encoding
from backpass.model.ensemble import Model
from backpass.model.inputs import NumberInput
from backpass.model.tasks import AnyTask, Classification, Regression
from backpass.network import Network
from backpass.playground.recording import Recording


def model(recording: Recording, epoch: int) -> bytes:
    """A model file that takes unscaled inputs, and predicts what the page shows."""
    experiment, dataset = recording.experiment, recording.experiment.dataset
    layers, scales = recording.networks[epoch].layers, experiment.deviation
    if not experiment.settings.standardise:
        # A model clips inputs far beyond their scale, so give it one that covers the data.
        # With a power of two, moving the scale into the weights changes no digit.
        scales = 2.0 ** np.frexp(np.abs(dataset.X).max(0))[1]
        layers[0] = layers[0][0] * scales, layers[0][1]
    W, b = layers[-1]
    task: AnyTask
    if dataset.classes:
        if experiment.output == "tanh":  # (1 + tanh n) / 2 is the first of softmax(n, −n)
            W, b = np.vstack([W, -W]), np.hstack([b, -b])
        labels = np.array(dataset.classes)
        order = labels.argsort()
        layers[-1] = W[order], b[order]
        task = Classification.of(labels[order], dataset.target)
    else:
        centre, scale = float(experiment.y_mean), float(experiment.y_deviation)
        layers[-1] = W * scale, b * scale + centre
        task = Regression((dataset.target,), (centre,), (scale,))
    inputs = [
        NumberInput(
            c.name, float(mean), float(scale), "days" if c.kind == "date" else "", c.spelling
        )
        for c, mean, scale in zip(dataset.columns, experiment.mean, scales, strict=True)
    ]
    encoding = Encoding.of(inputs, [blocks.Scale(n) for n in range(len(inputs))])
    network = Network(layers, experiment.settings.activation, task.activation)
    return file.text(Model(encoding, task, (network,), (1.0,), (blocks.BASIC,))).encode()


def script(recording: Recording, epoch: int) -> bytes:
    """Python that holds the data and repeats the run. `!a` keeps users' text as text."""
    experiment = recording.experiment
    dataset, settings = experiment.dataset, experiment.settings
    lines = ["import numpy as np", "", "import backpass as bp", ""]
    if dataset.about == wine_data.CREDIT:
        lines.append(f"# {wine_data.CREDIT}")
    lines += [f"# Inputs {list(dataset.inputs)!a}, target {dataset.target!a}."]
    if any(column.kind == "date" for column in dataset.columns):
        lines += ["# A date is given as days since 1970."]
    lines += [f"X = np.array({dataset.X.tolist()})"]
    if experiment.output == "tanh":
        lines += [f"# +1 is {dataset.classes[0]!a} and -1 is {dataset.classes[1]!a}."]
        lines += [f"T = np.array({experiment.T.astype(int).tolist()})"]
    elif dataset.classes:
        lines += [f"# A column for each of {list(dataset.classes)!a}."]
        lines += [f"T = np.eye({len(dataset.classes)})[{dataset.y.astype(int).tolist()}]"]
    else:
        lines += [f"T = np.array({dataset.y.tolist()})"]
    if settings.standardise:
        lines += ["# The training rows' mean and deviation."]
        lines += [f"X = (X - {experiment.mean.tolist()}) / {experiment.deviation.tolist()}"]
        if not dataset.classes:
            lines += [f"T = (T - {experiment.y_mean!r}) / {experiment.y_deviation!r}"]
    data = "X, T"
    if experiment.held.any():
        held_rows = np.flatnonzero(experiment.held).tolist()
        lines += ["# The rows that are held out, counted from 0."]
        lines += [f"held = np.isin(range(len(X)), {held_rows})"]
        data = "X[~held], T[~held], validation=(X[held], T[held])"

    epochs = settings.epochs if epoch == recording.run.epochs else max(epoch, 1)
    given = ", ".join(f"{name}={value}" for name, value in settings.solver_arguments.items())
    kinds = f'hidden="{settings.activation}", output="{experiment.output}"'
    lines += [
        "",
        f"start = bp.Network.random({list(experiment.start.sizes)}, {kinds}, seed={settings.seed})",
        "run = bp.train(",
        f"    start, {data},",
        f"    solver=bp.{SOLVERS[settings.solver][0].__name__}({given}),",
        f"    stop=bp.Stop(gradient={settings.theta}, epochs={epochs}),",
        f'    loss="{experiment.loss}", average={settings.average}, seed={settings.seed},',
        *([f"    weight_decay={settings.weight_decay},"] if settings.weight_decay else []),
        ")",
        f"network = {'run.network' if epoch else 'start'}",
        "print(run)",
    ]
    return "\n".join([*lines, ""]).encode()
