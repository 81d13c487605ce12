"""The linear preprocessing of a member's features: centring, whitening and scaling."""

from typing import Self

import numpy as np
from msgspec import Struct

from backpass.common.checks import Floats
from backpass.model.linear import gram
from backpass.model.tasks import Task
from backpass.network import Network

RIDGE = 0.01  # of the mean variance; directions weaker than this are not fully amplified
WIDEST_TO_WHITEN = 1_000
SAMPLE = 50_000


class InputTransform(Struct, frozen=True, eq=False):
    """The features centred, perhaps whitened, and scaled: (x − mean) R ⊙ gains.

    It is linear, so a finished member has it folded into its first layer.
    """

    mean: Floats
    gains: Floats
    whitening: Floats | None = None

    @classmethod
    def learn(
        cls,
        features: Floats,
        scales: Floats,
        gains: Floats,
        whiten: bool,
        random: np.random.Generator,
    ) -> Self:
        rows = (
            random.integers(len(features), size=SAMPLE) if len(features) > SAMPLE else slice(None)
        )
        sample = features[rows].astype(float)
        mean = sample.mean(0)
        if not whiten or len(mean) > WIDEST_TO_WHITEN or not np.ptp(sample, axis=0).any():
            return cls(mean, scales * gains)
        # Whitening amplifies the small differences between correlated columns, as in a spectrum.
        # ZCA (the symmetric square root) keeps each whitened feature close to the original.
        sample -= mean
        sample *= scales
        variances, axes = np.linalg.eigh(gram(sample) / len(sample))
        stretch = (variances.clip(0) + RIDGE * variances.mean()) ** -0.5
        # Rounded, so that the last bits, which vary with BLAS's threads, do not steer training.
        return cls(mean, gains, scales[:, None] * ((axes * stretch) @ axes.T).round(4))

    def __call__(self, features: Floats, dtype: str, threads: int | None = 1) -> Floats:
        if self.whitening is None:
            X = np.subtract(features, self.mean, dtype=dtype)
            X *= self.gains.astype(dtype)
            return np.asarray(X)
        R = self.whitening * self.gains
        layer = (R.T.astype(dtype), (-self.mean @ R).astype(dtype))
        return Network([layer], output="identity").predict(features, threads)

    def folded(self, network: Network, task: Task | None = None) -> Network:
        """The same function of the features themselves, in float64 and in the task's units."""
        layers = [(W.astype(float), b.astype(float)) for W, b in network.layers]
        W, b = layers[0]
        W = W * self.gains
        if self.whitening is not None:
            W = np.einsum("jk,ik->ji", W, self.whitening)
        layers[0] = W, b - np.einsum("ji,i->j", W, self.mean)
        if task:
            (W, b), (centre, scale) = layers[-1], task.scaling
            layers[-1] = scale[:, None] * W, scale * b + centre
        return Network(layers, network.hidden, network.output)

    def unfolded(self, member: Network, task: Task, dtype: str) -> Network:
        """The inverse of `folded`, for training a finished member further."""
        layers, (centre, scale) = member.layers, task.scaling
        W, b = layers[-1]
        layers[-1] = W / scale[:, None], (b - centre) / scale
        W, b = layers[0]
        b = b + np.einsum("ji,i->j", W, self.mean)
        if self.whitening is not None:
            W = np.linalg.solve(self.whitening, W.T).T
        layers[0] = W / self.gains, b
        typed = [(W.astype(dtype), b.astype(dtype)) for W, b in layers]
        return Network(typed, member.hidden, member.output)
