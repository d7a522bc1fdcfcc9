"""What differs between two runs of a dossier."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

from tabtrust.dossiers.chance import beyond_chance
from tabtrust.dossiers.log import Run
from tabtrust.dossiers.measures import MEASURES, is_beyond
from tabtrust.dossiers.statements import STATEMENTS

VERDICTS = "better", "worse"
_MOVES = "tightened", "loosened"
_NONE, _RISK, _BASELINE = "(none)", "max_release_risk", "monitor.baseline_file"
_RESCUE = "changed, and the same data then met a missed threshold"
_OF_THE_TEST = (
    *("data.groups", "data.cut", "data.population", "data.min_cell", "data.weight", "data.count"),
    *("data.label", "data.positive", "data.favourable", "data.features", "data.ignore", "data.id"),
    *("data.label_type", "data.group_probabilities", "data.by", "data.period", "audit.interval"),
)


@dataclass(frozen=True)
class RunChange:
    """In words. A `post_hoc` one changed the test after a threshold was not met."""

    kind: Literal["threshold", "result", "input", "figure", "setting", "statement"]
    what: str
    before: str
    after: str
    remark: str = ""
    post_hoc: bool = False


def between(old: Run, new: Run) -> list[RunChange]:
    """Thresholds first, since moving one changes what all the rest means."""
    return [
        *_thresholds(old, new),
        *_results(old, new),
        *_inputs(old, new),
        *_figures(old, new),
        *_settings(old, new),
        *_statements(old, new),
    ]


def post_hoc_changes(runs: Sequence[Run]) -> list[tuple[Run, RunChange]]:
    """Over the whole log, so that running once more does not wash one out."""
    return [
        (new, each) for old, new in pairwise(runs) for each in between(old, new) if each.post_hoc
    ]


def _differing(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    for key in {**new, **old}:
        if old.get(key) != new.get(key):
            yield key, old.get(key), new.get(key)


def _of_thresholds(run: Run, field: str) -> dict[str, Any]:
    return {key: each[field] for key, each in run.thresholds.items()}


def _thresholds(old: Run, new: Run) -> Iterator[RunChange]:
    unmet = {key for key, status in _of_thresholds(old, "status").items() if status != "met"}
    for key, was, now in _differing(_of_thresholds(old, "limit"), _of_thresholds(new, "limit")):
        measure = MEASURES[key]
        eased = now is None or (was is not None and is_beyond(key, now, was))
        remark = "added" if was is None else "removed" if now is None else _MOVES[eased]
        post_hoc = eased and (key in unmet or is_beyond(key, new.figures.get(key, was), was))
        if post_hoc:
            remark += (
                f" after it was {old.thresholds[key]['status']}"
                if key in unmet
                else " as it was about to be missed"
            )
        limits = (_NONE if each is None else measure.spelt_limit(each) for each in (was, now))
        yield RunChange("threshold", measure.title, next(limits), next(limits), remark, post_hoc)
    for key, was, now in _differing(old.scope, new.scope):
        fewer = now is False or (key == "groups_of_at_least" and (now or 0) > (was or 0))
        post_hoc = fewer and bool(unmet)
        remark = (
            f"{'narrowed' if fewer else 'widened'}{' after a threshold was not met' * post_hoc}"
        )
        yield RunChange("threshold", key, _spelt(was), _spelt(now), remark, post_hoc)


def _results(old: Run, new: Run) -> Iterator[RunChange]:
    for key, was, now in _differing(_of_thresholds(old, "status"), _of_thresholds(new, "status")):
        if was and now:
            yield RunChange("result", MEASURES[key].title, was, now)
    if old.tier != new.tier:
        yield RunChange("result", "Likely tier", old.tier, new.tier)


def _inputs(old: Run, new: Run) -> Iterator[RunChange]:
    for key, *sides in _differing(old.inputs, new.inputs):
        was, now = (
            f"{each['file']} {(each['sha256'] or '')[:8]}" if each else _NONE for each in sides
        )
        renamed = all(sides) and sides[0]["sha256"] and sides[0]["sha256"] == sides[1]["sha256"]
        yield RunChange("input", key, was, now, "the same content" if renamed else "")


def _figures(old: Run, new: Run) -> Iterator[RunChange]:
    if old.people != new.people:
        yield RunChange("figure", "People", f"{old.people:,}", f"{new.people:,}")
    moves = {key: now - old.figures[key] for key, now in new.figures.items() if key in old.figures}
    beyond = beyond_chance(moves, old.margins or {}, new.margins or {})
    for key, was, now in _differing(old.figures, new.figures):
        measure = MEASURES[key]
        before, after = (
            _NONE if each is None else measure.spelt(each, other)
            for each, other in ((was, now), (now, was))
        )
        if key not in beyond:
            remark = "not tested against chance" * (key in moves)
        else:
            remark = VERDICTS[is_beyond(key, now, was)] if beyond[key] else "within chance"
        yield RunChange("figure", measure.title, before, after, remark)


def _settings(old: Run, new: Run) -> Iterator[RunChange]:
    """Changing who is compared with whom can pass a threshold as surely as moving it."""
    statuses = _differing(_of_thresholds(old, "status"), _of_thresholds(new, "status"))
    rescued = {key for key, was, now in statuses if (was, now) == ("missed", "met")}
    # Where only a looser limit passed a figure, that is told on its own.
    limits = _of_thresholds(old, "limit")
    rescued -= {
        key for key in rescued if is_beyond(key, new.figures.get(key, limits[key]), limits[key])
    }
    of_system = bool(rescued - {_RISK}) and _is_unchanged("data.file", old, new)
    of_release = _RISK in rescued and _is_unchanged("evaluate.synthetic", old, new)
    if of_system and not _is_unchanged(_BASELINE, old, new):
        was, now = (_spelt(run.inputs.get(_BASELINE, {}).get("file")) for run in (old, new))
        yield RunChange("setting", _BASELINE, was, now, _RESCUE, True)
    versions = ({**run.settings, "tabtrust": run.tabtrust} for run in (old, new))
    for key, was, now in _differing(*versions):
        of_the_test = key.startswith(("impact.", "monitor.")) or key in _OF_THE_TEST
        post_hoc = of_system if of_the_test else of_release and key.startswith("evaluate.")
        remark = _RESCUE * post_hoc
        yield RunChange("setting", key, _spelt(was), _spelt(now), remark, post_hoc)


def _is_unchanged(file: str, old: Run, new: Run) -> bool:
    """By its content, whatever its name."""
    return _digest(file, old) == _digest(file, new)


def _digest(file: str, run: Run) -> str | None:
    return run.inputs.get(file, {}).get("sha256")


def _statements(old: Run, new: Run) -> Iterator[RunChange]:
    for key, was, now in _differing(old.statements, new.statements):
        after = "reworded" if was and now else "supplied" if now else "missing"
        yield RunChange("statement", STATEMENTS[key].lead, "supplied" if was else "missing", after)


def _spelt(value: Any) -> str:
    if value is None:
        return _NONE
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
