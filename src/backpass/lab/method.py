"""The equations that a run follows, as a table for the report."""

from backpass.common.text import count
from backpass.lab.experiment import Experiment
from backpass.reports.blocks import TextTable

FORMULAS = {
    "logistic": "f = 1 / (1 + exp(−net)) and f′ = f (1 − f)",
    "relu": "f = max(net, 0), and f′ = 1 if net > 0 and otherwise 0",
    "silu": "f = net σ and f′ = σ (1 + net (1 − σ)), where σ = 1 / (1 + exp(−net))",
    "identity": "f = net and f′ = 1",
}


def method(experiment: Experiment) -> TextTable:
    settings, several = experiment.settings, experiment.start.sizes[-1] > 1
    tanh = "f = tanh(net) and f′ = 1 − f²"
    if (settings.a, settings.b) != (1, 1):
        tanh = "f = a tanh(b net) and f′ = (b / a) (a² − f²)"
    hidden, output = (FORMULAS.get(name, tanh) for name in (settings.activation, experiment.output))
    activations = [["hidden units", hidden], ["output units", output]]

    J = "J = ½ Σ (t − z)², summed over the patterns unless it is called averaged"
    back = "w(z←y) δ(z)"
    if several:
        J = J.replace("summed over", "summed over the outputs, and over")
        back = f"Σ {back}, summed over the outputs"
    size, stop = settings.batch_size, "after the update of the first epoch with ‖∇J‖ < θ"
    patterns = "all the patterns"
    if size:
        patterns = f"the next {count(size, 'pattern')} in the data's order, or those that are left"
        stop = "after the first epoch with ‖∇J‖ < θ, where J and ∇J add up those of its batches"
    update = f"add up Δw = η δ · input over {patterns}, "
    if size == 1:
        update = "take Δw = η δ · input for the next pattern in the data's order, "
    if settings.momentum:
        update += "add α times the previous update, "
    rows = [
        ["forward pass", "y = f(net(y)) and z = f(net(z)), where net = Σ w · input + bias"],
        *([["activation", hidden]] if hidden == output else activations),
        ["criterion", J],
        ["sensitivities", f"δ(z) = (t − z) f′(net(z)) and δ(y) = f′(net(y)) {back}"],
        ["one update" if size else "one epoch", f"{update}then change the weights"],
        ["stop", stop],
    ]
    kind = "Batch" if not size else "Single-pattern" if size == 1 else "Mini-batch"
    caption = f"{kind} backpropagation, as in chapter 6 of Duda, Hart and Stork"
    return TextTable(caption, ["step", "rule"], rows, prose=True)
