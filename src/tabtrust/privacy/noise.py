"""The only source of privacy noise: OpenDP's exact integer samplers, which take no seed."""

import numpy as np
from opendp.domains import atom_domain, vector_domain
from opendp.measurements import make_gaussian, make_noisy_max
from opendp.measures import zero_concentrated_divergence
from opendp.metrics import l2_distance, linf_distance
from opendp.mod import enable_features

from tabtrust.arrays import Ints
from tabtrust.kernels import in_threads, slices

_MIN_THREADED_COUNTS = 2_000
"""Fewer counts than this are noised on one thread."""


def add_gaussian(counts: Ints, scale: float) -> Ints:
    """Add discrete Gaussian noise to each count."""
    enable_features("contrib")

    def noised(part: slice) -> Ints:
        mechanism = make_gaussian(vector_domain(atom_domain(T="i64")), l2_distance(T="i64"), scale)
        return np.array(mechanism(np.array(counts[part], dtype=np.int64)), dtype=np.int64)

    return np.concatenate(
        in_threads(noised, slices(len(counts), len(counts) > _MIN_THREADED_COUNTS))
    )


def noisy_argmax(scores: Ints, scale: float) -> int:
    """Pick an index with probability proportional to exp(score / scale)."""
    enable_features("contrib")
    space = vector_domain(atom_domain(T="i64")), linf_distance(T="i64")
    mechanism = make_noisy_max(*space, zero_concentrated_divergence(), scale)
    return int(mechanism(np.array(scores, dtype=np.int64)))
