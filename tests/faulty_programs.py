"""A student's backpropagation in plain loops, with bugs to switch on. It imports no backpass."""

import copy
import math
from dataclasses import dataclass

#: Each bug, and the name that the checker should give it.
BUGS = {
    "z minus t": "wrong-sign",
    "no f'": "no-derivative",
    "no hidden f'": "no-derivative",
    "no output f'": "no-derivative",
    "error sent back": "no-derivative",
    "y(1-y)": "logistic-derivative",
    "sigmoid'(net)": "logistic-derivative",
    "f'(y)": "derivative-of-output",
    "net >= 0": "relu-at-zero",
    "1-net^2": "net-for-output",
    "1-y^2": "tanh-derivative",
    "a and b forgotten": "derivative-constants",
    "b forgotten": "derivative-constants",
    "f' with cross-entropy": "extra-derivative",
    "fixed biases": "biases-not-updated",
    "fixed hidden biases": "biases-not-updated",
    "fixed hidden layer": "layer-not-updated",
    "no biases": "no-biases",
    "output layer first": "updated-output-weights",
    "running output weights": "updated-output-weights",
    "no w in hidden delta": "no-output-weights",
    "mean": "mean-for-sum",
    "sum": "sum-for-mean",
    "online": "update-per-pattern",
    "batch": "update-per-epoch",
    "= for +=": "last-pattern-only",
    "range(n-1)": "pattern-skipped",
    "backwards": "pattern-order",
    "sums kept": "sums-not-reset",
    "2(t-z)": "factor-of-2",
    "(t-z)/2": "factor-of-2",
    "0/1 targets": "zero-one-targets",
    "-1/1 targets": "plus-minus-targets",
    "0/1 inputs": "zero-one-inputs",
    "sample deviation": "input-scaling",
    "w[i][j] forward": "transposed-weights",
    "w[i][j] everywhere": "transposed-weights",
    "w[i][j] update": "transposed-weights",
    "w[j][k] backward": "transposed-weights",
    "printed by column": "typed-transposed",
    "no momentum": "no-momentum",
    "1-alpha": "book-momentum",
    "one epoch more": "epoch-count",
    "sigmoid units": "wrong-activation",
}


@dataclass
class Assignment:
    X: list
    T: list  # a list of targets for each pattern
    eta: float = 0.1
    epochs: int = 1
    units: str = "tanh"  # or "logistic", or "relu" below a tanh output
    a: float = 1.0
    b: float = 1.0
    softmax: bool = False  # outputs, with cross-entropy
    alpha: float = 0.0
    batch: int | None = None
    mean: bool = False


def sigmoid(net):
    return 1 / (1 + math.exp(-net))


def zeros(matrix):
    return [[0.0] * len(row) for row in matrix]


def by_column(matrix):
    return [list(column) for column in zip(*matrix, strict=True)]


class Student:
    """Each row of `hidden` and `output` is a unit's weights, and then its bias."""

    def __init__(self, assignment, start, *bugs):
        assert set(bugs) <= set(BUGS)
        self.job, self.bugs = assignment, set(bugs)
        (W1, b1), (W2, b2) = start
        if "w[i][j] everywhere" in self.bugs:
            numbers = [w for row in W1 for w in row]  # read into a row for each input
            W1 = [numbers[j :: len(b1)] for j in range(len(b1))]
        self.hidden = [[*map(float, w), float(b)] for w, b in zip(W1, b1, strict=True)]
        self.output = [[*map(float, w), float(b)] for w, b in zip(W2, b2, strict=True)]
        self.hidden_kind = "logistic" if "sigmoid units" in self.bugs else assignment.units
        self.output_kind = "tanh" if assignment.units == "relu" else self.hidden_kind
        self.one = 0.0 if "no biases" in self.bugs else 1.0

    def f(self, kind, net):
        if kind == "relu":
            return max(net, 0.0)
        return sigmoid(net) if kind == "logistic" else self.job.a * math.tanh(self.job.b * net)

    def f_prime(self, kind, net):
        y, a, b = self.f(kind, net), self.job.a, self.job.b
        if "no f'" in self.bugs:
            return 1.0
        if "y(1-y)" in self.bugs:
            return y * (1 - y)
        if "sigmoid'(net)" in self.bugs:
            return sigmoid(net) * (1 - sigmoid(net))
        if self.bugs & {"1-y^2", "a and b forgotten"}:
            return 1 - y**2
        if "1-net^2" in self.bugs:
            return 1 - net**2
        if "f'(y)" in self.bugs:
            net = y
        if kind == "relu":
            return 1.0 if net > 0 or (net == 0 and "net >= 0" in self.bugs) else 0.0
        if kind == "logistic":
            return math.exp(-net) / (1 + math.exp(-net)) ** 2
        return a * (1 if "b forgotten" in self.bugs else b) / math.cosh(b * net) ** 2

    def forward(self, x):
        hidden_nets = []
        for j, row in enumerate(self.hidden):
            net = row[-1] * self.one
            for i in range(len(x)):
                net += (self.hidden[i][j] if "w[i][j] forward" in self.bugs else row[i]) * x[i]
            hidden_nets.append(net)
        y = [self.f(self.hidden_kind, net) for net in hidden_nets]
        nets = [sum(w * v for w, v in zip(row, [*y, self.one], strict=True)) for row in self.output]
        if self.job.softmax:
            z = [math.exp(net) / sum(map(math.exp, nets)) for net in nets]
        else:
            z = [self.f(self.output_kind, net) for net in nets]
        return hidden_nets, y, nets, z

    def output_deltas(self, t, nets, z):
        errors, deltas = [], []
        for k in range(len(z)):
            error = z[k] - t[k] if "z minus t" in self.bugs else t[k] - z[k]
            if "2(t-z)" in self.bugs:
                error *= 2
            if "(t-z)/2" in self.bugs:
                error /= 2
            errors.append(error)
            if "f' with cross-entropy" in self.bugs:
                deltas.append(error * z[k] * (1 - z[k]))
            elif self.job.softmax or "no output f'" in self.bugs:
                deltas.append(error)
            else:
                deltas.append(error * self.f_prime(self.output_kind, nets[k]))
        return errors, deltas

    def hidden_delta(self, j, net, deltas, weights):
        total = 0.0
        for k, delta in enumerate(deltas):
            w = weights[j][k] if "w[j][k] backward" in self.bugs else weights[k][j]
            total += delta if "no w in hidden delta" in self.bugs else w * delta
        return total if "no hidden f'" in self.bugs else total * self.f_prime(self.hidden_kind, net)

    def add(self, sums, deltas, inputs):
        for j, delta in enumerate(deltas):
            for i, value in enumerate([*inputs, self.one]):
                if "= for +=" in self.bugs:
                    sums[j][i] = delta * value
                else:
                    sums[j][i] += delta * value

    def update(self, weights, sums, last, patterns):
        eta, alpha = self.job.eta, 0 if "no momentum" in self.bugs else self.job.alpha
        if "mean" in self.bugs or (self.job.mean and "sum" not in self.bugs):
            eta /= patterns
        if "1-alpha" in self.bugs:
            eta *= 1 - alpha
        is_hidden = weights is self.hidden
        if is_hidden and "fixed hidden layer" in self.bugs:
            return
        fixed = "fixed biases" in self.bugs or (is_hidden and "fixed hidden biases" in self.bugs)
        for j, row in enumerate(weights):
            for i in range(len(row) - 1 if fixed else len(row)):
                swapped = is_hidden and "w[i][j] update" in self.bugs and i < len(row) - 1
                last[j][i] = eta * (sums[i][j] if swapped else sums[j][i]) + alpha * last[j][i]
                row[i] += last[j][i]

    def patterns(self):
        X, T = self.job.X, self.job.T
        if "0/1 targets" in self.bugs:
            T = [[1 if t > 0 else 0 for t in row] for row in T]
        if "-1/1 targets" in self.bugs:
            T = [[1 if t > 0 else -1 for t in row] for row in T]
        if "0/1 inputs" in self.bugs:
            X = [[max(x, 0) for x in row] for row in X]
        if "sample deviation" in self.bugs:
            X = [[x * math.sqrt((len(X) - 1) / len(X)) for x in row] for row in X]
        patterns = list(zip(X, T, strict=True))
        return patterns[::-1] if "backwards" in self.bugs else patterns

    def train(self):
        """The weights at the end, as [(W, b), (W, b)]."""
        patterns = self.patterns()
        size = self.job.batch or len(patterns)
        if "online" in self.bugs:
            size = 1
        if "batch" in self.bugs:
            size = len(patterns)
        self.hidden_last, self.output_last = zeros(self.hidden), zeros(self.output)
        self.hidden_sums, self.output_sums = zeros(self.hidden), zeros(self.output)
        for _ in range(self.job.epochs + ("one epoch more" in self.bugs)):
            for first in range(0, len(patterns), size):
                self.learn(patterns[first : first + size])
        W1, W2 = [row[:-1] for row in self.hidden], [row[:-1] for row in self.output]
        if ("w[i][j] everywhere" in self.bugs) != ("printed by column" in self.bugs):
            W1 = by_column(W1)
        return [(W1, [row[-1] for row in self.hidden]), (W2, [row[-1] for row in self.output])]

    def learn(self, batch):
        if "sums kept" not in self.bugs:
            self.hidden_sums, self.output_sums = zeros(self.hidden), zeros(self.output)
        old, passes = copy.deepcopy(self.output), []
        for x, t in batch[:-1] if "range(n-1)" in self.bugs else batch:
            hidden_nets, y, nets, z = self.forward(x)
            errors, deltas = self.output_deltas(t, nets, z)
            self.add(self.output_sums, deltas, y)
            weights = self.output if "output layer first" in self.bugs else old
            if "running output weights" in self.bugs:
                weights = copy.deepcopy(old)
                self.update(weights, self.output_sums, zeros(old), len(batch))
            sent = errors if "error sent back" in self.bugs else deltas
            passes.append((x, hidden_nets, sent, weights))
        self.update(self.output, self.output_sums, self.output_last, len(batch))
        for x, nets, sent, weights in passes:
            deltas = [self.hidden_delta(j, net, sent, weights) for j, net in enumerate(nets)]
            self.add(self.hidden_sums, deltas, x)
        self.update(self.hidden, self.hidden_sums, self.hidden_last, len(batch))
