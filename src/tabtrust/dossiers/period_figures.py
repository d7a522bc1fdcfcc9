"""The figures of monitoring: of the latest or the worst period, of stability, and of trends."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from tabtrust.dossiers.group_figures import GROUP_FIGURES, OF_OUTCOMES, JudgedTables
from tabtrust.dossiers.measures import LATEST, base_of, is_beyond, is_floor
from tabtrust.dossiers.monitoring.population import Shift
from tabtrust.dossiers.monitoring.stability import CUSTOMARY_LIMIT
from tabtrust.dossiers.monitoring.trend import FEWEST_PERIODS
from tabtrust.dossiers.runner import JobRunner
from tabtrust.dossiers.worst import Figure
from tabtrust.report.words import counted, listed

_FEWEST_IN_A_PERIOD = 100
"""Unless groups_of_at_least says otherwise. Among fewer, a rate can be off by over 10 points."""
_NO_PERIOD = Figure(lacks="It needs period under [data].")


def with_maturity(jobs: JobRunner, key: str, figure: Figure) -> Figure:
    """No threshold passes on outcomes that may be incomplete."""
    if jobs.maturity is None or base_of(key) not in OF_OUTCOMES:
        return figure
    if not jobs.maturity.mature.any():
        return Figure(lacks="No period is mature.")
    if jobs.doubt and figure.exists:
        return replace(figure, lacks="The outcomes may be incomplete.")
    return figure


def of(jobs: JobRunner, key: str) -> Figure:
    """For a key of the latest period, or of each."""
    base, periods, maturity = base_of(key), jobs.periods, jobs.maturity
    if base not in GROUP_FIGURES:
        return psi(jobs, key)
    if periods is None or jobs.project.data.period is None:
        return _NO_PERIOD
    if not (overall := GROUP_FIGURES[base](JudgedTables.of(jobs))).exists:
        return overall
    due, lost = np.ones(len(periods), dtype=bool), np.zeros(len(periods), dtype=bool)
    if maturity and base in OF_OUTCOMES:
        due, lost = maturity.mature, maturity.lost
    found = {
        at: GROUP_FIGURES[base](JudgedTables.of(jobs, at)) for at in np.flatnonzero(due).tolist()
    }
    limit = jobs.project.thresholds.limits[key]
    fewest = jobs.project.thresholds.groups_of_at_least or _FEWEST_IN_A_PERIOD
    for at, each in found.items():
        is_clear = each.interval and all(is_beyond(key, end, limit) for end in each.interval)
        if periods.people[at] < fewest and not is_clear:
            found[at] = Figure(lacks=f"It has under {fewest:,} people; see groups_of_at_least.")
    whole = [at for at, each in found.items() if each.exists and not each.lacks]
    if key.startswith(LATEST):
        # The last period has often only begun, and then must not hide the one before it.
        kept = [*found][-1 if [*found][-1] in whole else -2 :]
        found, lost = {at: found[at] for at in kept}, lost & False
    figure = _worst_period(jobs, key, found)
    short = np.isin(np.arange(len(periods)), [at for at in found if at not in whole])
    lacks = f"Outcomes are missing in {periods.span(lost)}." * bool(lost.any())
    if short.sum() == len(found):
        reason = found[max(found)].lacks or "It has too few people."
        return replace(figure, lacks=f"No period could be judged in full. {reason}")
    sides = {is_beyond(key, end, limit) for end in figure.interval or ()}
    is_near = len(sides) > 1 and figure.value is not None and is_beyond(key, figure.value, limit)
    remarks = (
        f"There are too few people to judge all of {periods.span(short)}." * bool(short.any()),
        "Chance alone could cause this miss." * is_near,
    )
    return replace(figure, lacks=lacks, remark=" ".join(filter(None, remarks)))


def psi(jobs: JobRunner, key: str) -> Figure:
    """The largest net PSI. Where chance alone could pass the limit, it must be beyond chance."""
    if jobs.periods is None or (population := jobs.population) is None:
        return Figure(lacks="It needs period under [data], or baseline_file under [monitor].")
    data, count = jobs.project.data, len(jobs.periods)
    of_score, names = base_of(key) == "max_score_psi", [*jobs.periods.names, population.recent]
    shifts = population.scores if of_score else population.inputs
    absent = [n for n in population.lacking if (n in (data.score, *data.class_scores)) == of_score]
    lacks = f"The baseline table lacks {listed(absent)}." * bool(absent)
    if not shifts:
        needed = "a score under [data]" if of_score else "an input column"
        return Figure(lacks=lacks or f"It needs {needed}, and a period outside the baseline.")
    limit = jobs.project.thresholds.limits.get(key, CUSTOMARY_LIMIT)
    if key.startswith(LATEST):
        shifts = (*_latest(shifts, count, limit),)
    counting = [each for each in shifts if each.significant or each.by_chance <= limit]
    firm = {each.column for each in counting}
    if not counting or (blind := sorted({each.column for each in shifts} - firm)):
        columns = f" in {listed(blind)}" if counting else ""
        lacks = lacks or f"There are too few people to show a PSI of {limit:g}{columns}."
    if not counting:
        return Figure(lacks=lacks)
    largest = max(counting, key=lambda each: each.stability.net.value)
    value, low, high = largest.stability.net
    where = f"{largest.column}, in {names[largest.period]}"
    short = np.isin(np.arange(count), [e.period for e in shifts if e.by_chance > limit])
    remark = f"In {jobs.periods.span(short)}, only a larger shift could be told from chance."
    return Figure(value, (low, high), where, lacks=lacks, remark=remark * bool(short.any()))


def adverse_trends(jobs: JobRunner) -> Figure:
    """How many figures worsen beyond chance."""
    if jobs.project.data.period is None:
        return _NO_PERIOD
    judged = [each for each in jobs.series if each.ideal is not None]
    if not any(each.trend for each in judged):
        return Figure(lacks=f"It needs {counted(FEWEST_PERIODS, 'period')} with figures.")
    worse = [each.name for each in judged if each.worsens]
    data = jobs.project.data
    is_scored = bool(data.label and (data.score or data.class_scores))
    untested = is_scored and not any(each.trend for each in judged if each.of_outcomes)
    lacks = (
        f"Accuracy needs figures for {FEWEST_PERIODS} periods that are surely mature." * untested
    )
    return Figure(len(worse), where=listed(worse, 2), lacks=lacks)


def _latest(shifts: Sequence[Shift], count: int, limit: float) -> list[Shift]:
    """Those of the last period and, where that is short, of the recent ones together."""
    last = max(each.period for each in shifts if each.period < count)
    own = [each for each in shifts if each.period == last]
    short = {each.column for each in own if each.by_chance > limit}
    return own + [each for each in shifts if each.period == count and each.column in short]


def _worst_period(jobs: JobRunner, key: str, found: Mapping[int, Figure]) -> Figure:
    """Another run has other periods, so no span is kept to compare the two by."""
    assert jobs.periods is not None
    pick, left_out = min if is_floor(key) else max, sum(each.left_out for each in found.values())
    values = {at: each.value for at, each in found.items() if each.value is not None}
    ends = [each.bounds for each in found.values() if each.bounds]
    ends += [(value, value) for at, value in values.items() if not found[at].bounds] * bool(ends)
    bounds = (pick(low for low, _ in ends), pick(high for _, high in ends)) if ends else None
    if not values:
        return Figure(bounds=bounds, left_out=left_out)
    at = pick(values, key=values.__getitem__)
    where = f"{found[at].where}, in {jobs.periods.names[at]}"
    bounds = None if bounds == (values[at],) * 2 else bounds
    return Figure(values[at], found[at].interval, where, bounds, left_out)
