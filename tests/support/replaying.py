"""Run a private job on some data, then on its neighbour with the same noisy answers.

If the mechanisms are the only way out for private rows, the second run cannot be told from the
first: it asks the same questions, writes the same bytes and gives the same warnings.
"""

import json
import tempfile
import traceback
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from exact_tails import chance_of_exposure

import tabtrust
from tabtrust.privacy import mechanisms, noise


class LeakError(AssertionError):
    """The two runs differ by more than the budget paid for."""


@dataclass(frozen=True)
class Call:
    """`public` must be equal in both runs. `scales` are those that reached the noise source.

    `askers` are the functions that led to the call, each as "module.function".
    """

    public: dict
    private: object
    answer: object
    scales: list
    askers: frozenset


@dataclass(frozen=True)
class Transcript:
    settings: dict
    calls: list
    outputs: dict


def record(data, **settings):
    first = _run(data, settings, None)
    # A warning that both runs give is no leak, but the suite's own filters should still see it.
    for warning in first.outputs["warnings"]:
        warnings.warn_explicit(*warning)
    return first


def replay(first, neighbour):
    """Raise `LeakError` unless the neighbour's run matches the recorded one."""
    second = _run(neighbour, first.settings, first.calls)
    _require(len(first.calls) == len(second.calls), "the calls differ in number")
    for name, content in first.outputs.items():
        _require(content == second.outputs.get(name), f"the outputs differ: {name}")
    return second


def distance(first, second):
    """How far apart the private inputs of two matching calls are, in their mechanism's norm."""
    if first.public["mechanism"] == "thresholded":
        keys = first.private.keys() | second.private.keys()
        gaps = [first.private.get(key, 0) - second.private.get(key, 0) for key in keys]
        return float(np.linalg.norm(gaps))
    order = np.inf if first.public["mechanism"] == "exponential" else 2
    return float(np.linalg.norm(first.private - second.private, order))


def moved_in(asker, first, second):
    """How far the neighbour moved any question of `asker`, as a share of its sensitivity."""
    pairs = [
        pair for pair in zip(first.calls, second.calls, strict=True) if asker in pair[0].askers
    ]
    assert pairs, f"{asker} asked nothing"
    return max(distance(*pair) / pair[0].public["sensitivity"] for pair in pairs)


def _run(data, settings, earlier):
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        # The garbage collector gives these whenever it runs, for files that other tests left open.
        warnings.simplefilter("ignore", ResourceWarning)
        tap = _Tap(patch, earlier)
        # Midnight may fall between the two runs.
        patch.setattr("tabtrust.synthesis.record.today", lambda: "2027-01-01")
        outputs = _outputs(data, settings, tap)
    # Threads warn in any order.
    warned = [(str(each.message), each.category, each.filename, each.lineno) for each in caught]
    return Transcript(settings, tap.calls, outputs | {"warnings": sorted(warned, key=str)})


def _outputs(data, settings, tap):
    if "label" in settings:
        return _files(tabtrust.calibrate(data, **settings), "out.model")
    progress = []
    if "by" in settings or settings.get("job") == "stats":
        settings = {key: each for key, each in settings.items() if key != "job"}
        result = tabtrust.stats(data, progress=lambda *told: progress.append(told), **settings)
        return _files(result, "out.csv") | {"progress": progress}
    try:
        release = tabtrust.synth(data, progress=lambda *told: progress.append(told), **settings)
    except tabtrust.InputError as error:
        if not tap.calls:
            raise
        return {"stop": str(error), "progress": progress}
    is_database = isinstance(data, dict)
    frames = release.tables.values() if is_database else release.batches()
    typed = [(each.schema, each.rows()) for each in frames]
    files = _files(release, "out" if is_database else "out.csv", "model")
    return files | {"typed rows": typed, "progress": progress}


def _files(result, output, *others):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        result.write(
            folder / output,
            report=folder / "report.html",
            **{each: folder / each for each in others},
        )
        files = {path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    return files | {"json": json.dumps(result.to_dict())}


class _Tap:
    """Notes each call of a mechanism and, given `earlier` calls, answers as they were answered."""

    def __init__(self, patch, earlier):
        self.calls, self._earlier, self._scales = [], earlier, []
        for name in ("gaussian", "exponential", "thresholded"):
            patch.setattr(mechanisms, name, self._tapped(name, getattr(mechanisms, name)))
        for name in ("add_gaussian", "noisy_argmax"):
            patch.setattr(noise, name, self._noting_scale(getattr(noise, name)))

    def _noting_scale(self, draw):
        def noted(values, scale):
            self._scales.append(scale)
            return draw(values, scale)

        return noted

    def _tapped(self, name, mechanism):
        def tapped(budget, request, *inputs):
            self._scales, paid = [], len(budget.steps)
            answer = mechanism(budget, request, *inputs)
            public, private = getattr(self, f"_{name}")(*inputs)
            public |= {"mechanism": name, "request": request, "steps": budget.steps[paid:]}
            call = Call(public, private, answer, self._scales, _askers())
            self.calls.append(call)
            if self._earlier is None:
                return answer
            _require(len(self.calls) <= len(self._earlier), "the calls differ in number")
            recorded = self._earlier[len(self.calls) - 1]
            _compare(recorded, call)
            return recorded.answer

        return tapped

    def _gaussian(self, counts, sensitivity):
        return {"sensitivity": sensitivity, "size": len(counts)}, counts.copy()

    def _thresholded(self, values, counts, rows_per_person, rarest):
        _require(values.is_unique().all(), "a value is offered twice")
        return {"sensitivity": rows_per_person, "rarest": rarest}, dict(
            zip(values, counts.tolist(), strict=True)
        )

    def _exponential(self, scores, sensitivity, log_prior, admissible):
        # The mechanism asks in a private order, so the two runs ask in opposite ones.
        indices = range(len(scores))[:: 1 if self._earlier is None else -1]
        public = {"admissible": set(filter(admissible, indices)), "prior": log_prior.tobytes()}
        return public | {"sensitivity": sensitivity, "size": len(scores)}, scores.copy()


def _askers():
    frames = (frame for frame, _ in traceback.walk_stack(None))
    return frozenset(
        f"{frame.f_globals['__name__'].rpartition('.')[2]}.{frame.f_code.co_name}"
        for frame in frames
        if frame.f_globals.get("__name__", "").startswith("tabtrust.")
    )


def _compare(first, second):
    request, sensitivity = first.public["request"], first.public["sensitivity"]
    for part, value in first.public.items():
        _require(value == second.public.get(part), f"the calls differ in {part}: {request}")
    moved = distance(first, second)
    _require(moved <= sensitivity, f"the input moved {moved}, beyond its sensitivity: {request}")
    (step,) = first.public["steps"]
    for scale in (*first.scales, *second.scales):
        cost = (sensitivity / scale) ** 2 / 2
        _require(cost <= step.rho * (1 + 1e-12), f"too little noise for the charge: {request}")
    if first.public["mechanism"] == "thresholded":
        chance = chance_of_exposure(first.scales[0], first.answer.threshold, sensitivity)
        _require(chance <= step.delta, f"the threshold is too low: {request}")


def _require(holds, fault):
    if not holds:
        raise LeakError(fault)
