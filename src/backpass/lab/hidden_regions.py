"""The decision regions among the hidden units' outputs, for any output units."""

import numpy as np

from backpass import figures
from backpass.common.checks import Floats
from backpass.lab.experiment import Experiment
from backpass.network import Network


def hidden_regions(experiment: Experiment, network: Network, classes: list[str]) -> figures.Figure:
    X, T, hidden = experiment.X, experiment.T, experiment.settings.activation
    # That figure is for one output, whose boundary is where its net input is 0.
    if T.ndim == 1 and (experiment.threshold == 0 or experiment.output == "logistic"):
        return figures.hidden_space(network, X, T, classes)
    activation = experiment.settings.activation_named(hidden)
    Y = Network(network.layers[:1], output=activation).predict(X)
    top = Network(network.layers[1:], output=network.output)
    if Y.shape[1] == 2:
        names = ("hidden output y₁", "hidden output y₂")
        return figures.decision_regions(top.predict, Y, T, names, classes)

    # The plane in which the outputs' net inputs vary most, so that little of the answer is lost.
    W, centre = network.layers[1][0], Y.mean(0)
    nets = (Y - centre) @ W.T
    axes = np.zeros((2, len(W)))
    axes[: len(W)] = np.linalg.svd(nets, full_matrices=False)[2][:2]

    def predict(plane: Floats) -> Floats:
        return top.predict(centre + plane @ axes @ np.linalg.pinv(W).T)

    names = ("principal component 1 of net(z)", "principal component 2 of net(z)")
    return figures.decision_regions(predict, (nets @ axes.T).round(12), T, names, classes)
