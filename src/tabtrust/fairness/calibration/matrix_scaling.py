"""Recalibrating several classes' probabilities together (Kull et al. 2019).

The new logits are linear in the logarithms of the old probabilities. A common temperature is free.
What each class adds to it has a normal prior, whose variance is fitted to the rows, so this is
temperature scaling, vector scaling or a full matrix as far as they bear out.
"""

from dataclasses import dataclass

import numpy as np

from tabtrust.arrays import Floats, Ints
from tabtrust.io.archive import Arrays
from tabtrust.learners.newton import shrunk_newton

_MOST_MIXED = 16
"""With more classes, no class reads another's probability: the terms grow with the square."""
_MOST_WORK = 2 * 10**9
"""In rows times terms squared, about a tenth of a second. A larger table is thinned."""
_SMALLEST = 1e-12
"""No probability is taken to be smaller."""
_TEMPERATURE, _INTERCEPT, _SLOPE, _MIXED = range(4)


@dataclass(frozen=True, eq=False)
class MatrixScaling:
    """`matrix` is shaped (classes + 1, classes), and its last line holds the intercepts.

    Probabilities are first raised to the `floor`.
    """

    matrix: Floats
    floor: float

    @classmethod
    def fit(cls, scores: Floats, classes: Ints, weight: Floats) -> "MatrixScaling":
        """`scores` are shaped (rows, classes)."""
        count = scores.shape[1]
        floor = _floor(scores, classes)
        inputs, outputs = np.indices((count + 1, count)).reshape(2, -1)
        kinds = np.select([inputs == count, inputs == outputs], [_INTERCEPT, _SLOPE], _MIXED)
        used = (kinds != _MIXED) | (count <= _MOST_MIXED)
        inputs, outputs, kinds = inputs[used], outputs[used], kinds[used]
        rows = slice(None, None, len(classes) * len(kinds) ** 2 // _MOST_WORK + 1)
        logs, weight = _logs(scores[rows], floor), weight[rows] / (weight**2).mean()
        # Centred, so that a slope does not pull its intercept along.
        centres = np.append(logs[:, :-1].mean(axis=0), 0)
        logs -= centres
        hits, terms = classes[rows, None] == np.arange(count), logs[:, inputs]
        # The last coefficient is the temperature, which scales each logarithm and its centre.
        temperature = np.select([kinds == _SLOPE, kinds == _INTERCEPT], [1, centres[outputs]])
        chain = np.c_[np.eye(len(kinds)), temperature]

        def matrix_of(coefficients: Floats) -> Floats:
            matrix = np.zeros((count + 1, count))
            matrix[inputs, outputs] = chain @ coefficients
            return matrix

        def log_loss(coefficients: Floats) -> float:
            chances = _softmax(logs @ matrix_of(coefficients))[hits]
            return -float(weight @ np.log(chances.clip(min=1e-300)))

        def derivatives(coefficients: Floats) -> tuple[Floats, Floats]:
            shares = _softmax(logs @ matrix_of(coefficients))
            gradient = (logs.T @ (weight[:, None] * (hits - shares)))[inputs, outputs]
            own = terms * (shares * np.sqrt(weight[:, None]))[:, outputs]
            hessian = -(own.T @ own)
            for at in range(count):
                block = np.flatnonzero(outputs == at)
                read = terms[:, block]
                hessian[np.ix_(block, block)] += (read.T * (weight * shares[:, at])) @ read
            return gradient @ chain, chain.T @ hessian @ chain

        unchanged = np.append(np.zeros(len(kinds)), 1)
        start = min(unchanged, 0 * unchanged, key=log_loss)
        matrix = matrix_of(
            shrunk_newton(log_loss, derivatives, start, np.append(kinds, _TEMPERATURE))
        )
        matrix[-1] -= centres @ matrix
        return cls(matrix, floor)

    @classmethod
    def from_parts(cls, arrays: Arrays) -> "MatrixScaling":
        """The inverse of `parts`."""
        matrix, (floor,) = arrays["matrix"].astype(np.float64), arrays["floor"].tolist()
        if not 0 < floor < 1:
            raise ValueError("not a probability")
        return cls(matrix.reshape(-1, int(len(matrix) ** 0.5)), floor)

    @property
    def classes(self) -> int:
        """How many there are."""
        return len(self.matrix) - 1

    def __call__(self, scores: Floats) -> Floats:
        """The new probabilities."""
        return _softmax(_logs(scores, self.floor) @ self.matrix)

    def parts(self) -> Arrays:
        """For a model file."""
        return {"matrix": self.matrix, "floor": np.array([self.floor])}


def _floor(scores: Floats, classes: Ints) -> float:
    """For a forest's or a rounded score of 0: how often such a class came true, by Laplace."""
    zeros = scores < _SMALLEST
    if not zeros.any():
        return _SMALLEST
    rate = (zeros[np.arange(len(classes)), classes].sum() + 1) / (zeros.sum() + 2)
    return float(max(min(rate, scores[~zeros].min() / 2), _SMALLEST))


def _logs(scores: Floats, floor: float) -> Floats:
    """With a last column of ones."""
    return np.column_stack([np.log(scores.clip(min=floor)), np.ones(len(scores))])


def _softmax(logits: Floats) -> Floats:
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    shares: Floats = powers / powers.sum(axis=1, keepdims=True)
    return shares
