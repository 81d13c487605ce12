"""What a user can keep of one epoch of a run: a model file, figures and a script."""

import io
import zipfile

import numpy as np

from backpass import figures
from backpass.lab import wine_data
from backpass.model import file
from backpass.model.encoding import Encoding, NumberCode
from backpass.model.ensemble import Model
from backpass.model.targets import Target, Task
from backpass.network import Network
from backpass.playground import words
from backpass.playground.experiment import Result
from backpass.playground.scene import Scene
from backpass.playground.settings import SOLVERS


def model(result: Result, epoch: int) -> bytes:
    """The same function as the page's, from raw values."""
    experiment, dataset = result.experiment, result.experiment.dataset
    layers, scales = result.networks[epoch].layers, experiment.deviation
    if not experiment.settings.standardise:
        # A model clips values far beyond their scale. A power of two divides out exactly.
        scales = 2.0 ** np.frexp(np.abs(experiment.X).max(0))[1]
        layers[0] = layers[0][0] * scales, layers[0][1]
    W, b = layers[-1]
    if dataset.classes:
        if experiment.output == "tanh":  # (1 + tanh n) / 2 is the first of softmax(n, −n)
            W, b = np.vstack([W, -W]), np.hstack([b, -b])
        labels = np.array(dataset.classes)
        order = labels.argsort()
        layers[-1] = W[order], b[order]
        target = Target(Task.CLASSIFICATION, dataset.target, True, labels[order])
    else:
        centre, scale = np.array([[experiment.y_mean], [experiment.y_deviation]])
        layers[-1] = W * scale, b * scale + centre
        target = Target(Task.REGRESSION, dataset.target, True, centre=centre, scale=scale)
    codes = tuple(
        NumberCode(column.name, column.kind, float(mean), float(scale), spelling=column.spelling)
        for column, mean, scale in zip(dataset.inputs, experiment.mean, scales, strict=True)
    )
    network = Network(layers, experiment.settings.activation, target.output)
    return file.text(Model(Encoding(codes), target, (network,), (1.0,), named=True)).encode()


def script(result: Result, epoch: int) -> bytes:
    """Python that holds the data and repeats the run. Users' text enters only through `ascii`."""
    experiment = result.experiment
    dataset, settings = experiment.dataset, experiment.settings
    lines = ["import numpy as np", "", "import backpass as bp", ""]
    if dataset.about == wine_data.CREDIT:
        lines.append(f"# {wine_data.CREDIT}")
    names = [column.name for column in dataset.inputs]
    lines += [f"# Inputs {names!a}, target {dataset.target!a}."]
    lines += [f"X = np.array({experiment.X.tolist()})"]
    if experiment.output == "tanh":
        lines += [f"# +1 is {dataset.classes[0]!a} and -1 is {dataset.classes[1]!a}."]
        lines += [f"T = np.array({experiment.T.astype(int).tolist()})"]
    elif dataset.classes:
        lines += [f"# A column for each of {list(dataset.classes)!a}."]
        lines += [f"T = np.eye({len(dataset.classes)})[{experiment.y.astype(int).tolist()}]"]
    else:
        lines += [f"T = np.array({experiment.y.tolist()})"]
    if settings.standardise:
        lines += ["# The training rows' mean and deviation."]
        lines += [f"X = (X - {experiment.mean.tolist()}) / {experiment.deviation.tolist()}"]
        if not dataset.classes:
            lines += [f"T = (T - {experiment.y_mean!r}) / {experiment.y_deviation!r}"]
    if experiment.held_count:
        order = f"np.random.default_rng({settings.seed}).permutation({len(dataset.y)})"
        lines += [f"held = np.isin(range(len(X)), {order}[:{experiment.held_count}])"]

    whole = epoch == result.run.epochs
    given = ", ".join(f"{name}={value}" for name, value in settings.solver_arguments.items())
    arguments = [
        "start",
        "X[~held], T[~held]" if experiment.held_count else "X, T",
        f"bp.{SOLVERS[settings.solver][0].__name__}({given})",
        f"bp.Stop(gradient={settings.theta}, epochs={settings.epochs if whole else epoch or 1})",
        *["validation=(X[held], T[held])"] * bool(experiment.held_count),
        f'loss="{experiment.loss}", average={settings.average}, seed={settings.seed}',
    ]
    kinds = f'hidden="{settings.activation}", output="{experiment.output}"'
    lines += [
        "",
        f"start = bp.Network.random({list(experiment.start.sizes)}, {kinds}, seed={settings.seed})",
        "run = bp.train(",
        *(f"    {argument}," for argument in arguments),
        ")",
        f"network = {'run.network' if epoch else 'start'}",
        "print(run)",
    ]
    return "\n".join([*lines, ""]).encode()


def pictures(result: Result, epoch: int, pinned: Result | None = None) -> bytes:
    """A zip of each view, as PNG and as SVG."""
    experiment, network = result.experiment, result.networks[epoch]
    scene, dataset = Scene(experiment), experiment.dataset
    runs = {"this run": result.run}
    if pinned:
        runs[words.contrast(pinned, experiment)] = pinned.run
    drawn = {
        "regions": figures.painted_plane(
            *scene.regions(network),
            (scene.low, scene.high),
            dataset.axes,
            zip(scene.points, scene.point_colours, scene.point_shapes, scene.held, strict=True),
            words.key(scene),
        ),
        "units": figures.unit_pictures(scene.tiles(network)[1:]),
        "network": figures.network_diagram(
            network, [column.name for column in dataset.inputs], words.output_names(experiment)
        ),
        "curves": figures.learning_curves(runs, experiment.settings.theta),
    }
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, figure in drawn.items():
            archive.writestr(f"{name}.png", figures.render(figure, "png"))
            archive.writestr(f"{name}.svg", figures.render(figure, "svg"))
    return packed.getvalue()
