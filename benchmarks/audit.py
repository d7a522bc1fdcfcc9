"""A statistical audit: can an attacker tell two neighbouring tables apart better than rho allows?

Each trial runs the whole of `tabtrust.synth`, with real noise, on one of the two. The attacker
sees every Gaussian measurement and guesses by their likelihood ratio. With upper bounds a and b on
the two error rates, the separation Phi^-1(1 - a) + Phi^-1(1 - b) must not exceed sqrt(2 rho).
A build with half the noise is audited too, and must fail: otherwise a pass would show nothing.

    python benchmarks/audit.py [--runs N] [--method auto|aim|mst]
"""

import argparse
import math
import sys
from contextlib import contextmanager, suppress
from functools import partial
from unittest.mock import patch

import numpy as np
import polars as pl
from scipy.stats import beta, norm

import tabtrust
from tabtrust.privacy import mechanisms, noise

EPSILON = 10
CONFIDENCE = 0.999
"""Of each of the two Clopper-Pearson bounds."""
MOST_CONTROL_RUNS = 1_000

WITHOUT = pl.DataFrame(
    {
        "town": ["York", "Hull", "Hull"] * 60,
        "smoker": ["yes", "no"] * 90,
        "children": [0, 1, 2, 0, 2, 2] * 30,
    }
)
WITH = pl.concat([WITHOUT, pl.DataFrame({"town": ["York"], "smoker": ["no"], "children": [1]})])


class ReplayOverError(Exception):
    """Every recorded answer has been given; what is left of the run measures nothing."""


@contextmanager
def intercepted(handle):
    """Send each call of a mechanism to `handle`, with its name and the mechanism itself."""
    names = "gaussian", "exponential", "thresholded"
    taps = {name: partial(handle, name, getattr(mechanisms, name)) for name in names}
    with patch.multiple(mechanisms, **taps):
        yield


def log_likelihood(name, inputs, answer):
    """Of the noisy counts in one answer, up to a constant, if `inputs` were the truth."""
    if name == "exponential":
        return 0.0
    if name == "gaussian":
        errors = answer.counts - inputs[0]
    else:
        truth = dict(zip(inputs[0], inputs[1], strict=True))
        named = [truth.get(value, 0) for value in (*answer.values, None)]
        errors = np.append(answer.counts, answer.missing) - named
    return -float(errors @ errors) / (2 * answer.sigma**2)


def trial(real, rival, method):
    """The log likelihood ratio of `real` to `rival`, after one run on `real`.

    Later questions depend on earlier answers, so the rival's true counts are found by running it
    with the same answers.
    """
    answers, terms = [], []

    def record(name, mechanism, budget, request, *inputs):
        answer = mechanism(budget, request, *inputs)
        answers.append((request, budget.steps[-1], answer))
        terms.append(log_likelihood(name, inputs, answer))
        return answer

    def replay(name, _, budget, request, *inputs):
        asked, step, answer = answers.pop(0)
        if request != asked:
            sys.exit(f"FAIL: given the same answers, the neighbours ask {asked} and {request}.")
        budget.charge(inputs[2 if name == "thresholded" else 1], step)
        terms.append(-log_likelihood(name, inputs, answer))
        if not answers:
            raise ReplayOverError
        return answer

    for table, handle in ((real, record), (rival, replay)):
        with intercepted(handle), suppress(ReplayOverError):
            tabtrust.synth(table, epsilon=EPSILON, method=method)
    return math.fsum(terms)


def upper_bound(errors, runs):
    return beta.ppf(CONFIDENCE, errors + 1, runs - errors) if errors < runs else 1.0


def passes(build, runs, method):
    """Audit the code as it now stands, and print one line on it."""
    false_alarms = sum(trial(WITHOUT, WITH, method) < 0 for _ in range(runs))
    misses = sum(trial(WITH, WITHOUT, method) <= 0 for _ in range(runs))
    seen = norm.isf([false_alarms / runs, misses / runs]).sum()
    proven = norm.isf([upper_bound(false_alarms, runs), upper_bound(misses, runs)]).sum()
    limit = math.sqrt(2 * tabtrust.dry_run(WITHOUT, epsilon=EPSILON).receipt.rho)
    print(
        f"{build}: {false_alarms:,} and {misses:,} wrong guesses in {runs:,} runs a side; "
        f"separation {seen:.3f}, at least {proven:.3f}, against a limit of {limit:.3f}: "
        f"{'passes' if proven <= limit else 'fails'}",
        flush=True,
    )
    return proven <= limit


def half_noise():
    add_gaussian = noise.add_gaussian
    return patch.object(
        noise, "add_gaussian", lambda counts, scale: add_gaussian(counts, scale / 2)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=10_000, help="runs on each of the two tables")
    parser.add_argument("--method", choices=("auto", "aim", "mst"), default="auto")
    options = parser.parse_args()
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    sound = passes(options.method, options.runs, options.method)
    with half_noise():
        control_runs = min(options.runs, MOST_CONTROL_RUNS)
        fooled = passes(f"{options.method} with half the noise", control_runs, options.method)
    if not sound:
        sys.exit("FAIL: the neighbours are easier to tell apart than the receipt allows.")
    if fooled:
        sys.exit("INCONCLUSIVE: even half the noise went unnoticed. Give more --runs.")
    print("The audit passed, and caught the build with half the noise.")


if __name__ == "__main__":
    main()
