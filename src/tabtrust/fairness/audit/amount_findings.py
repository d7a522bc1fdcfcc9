"""What the audit of an amount found, in sentences."""

from collections.abc import Iterator

from tabtrust.aggregates.proportions import LEVEL, Estimate, critical_value, ratio_score
from tabtrust.aggregates.suppression import marked
from tabtrust.data.binning import in_a_sentence
from tabtrust.data.groups import first_few
from tabtrust.fairness.audit import comparisons
from tabtrust.fairness.audit.amounts import due_coverage
from tabtrust.fairness.audit.comparisons import Difference
from tabtrust.fairness.audit.figures import AuditFigures, InferredMetrics
from tabtrust.fairness.audit.metric_tables import of_group, spelt
from tabtrust.fairness.audit.metrics import ComparedBand, GroupMetrics
from tabtrust.fairness.audit.parity import MetricTable
from tabtrust.report.content import Finding
from tabtrust.report.words import counted, listed, people, percent

# All chosen by hand.
_SHARE_OF_THE_MEAN, _SHARE_OF_THE_ERROR = 0.05, 0.1
"""A gap matters if it is over either share."""
_ALIKE = 2.0
"""Groups are alike if the gap's whole interval lies within so many times the gap that matters."""
_LARGER_ERRORS = 0.25
"""The share of everyone's MAE by which two groups' must differ to be mentioned."""
_LESS_COVERED = 0.02


def reading(result: AuditFigures) -> Iterator[Finding]:
    """How well the score does for everyone."""
    settings, metrics = result.reading, result.overall.metrics

    def figure(name: str, with_interval: bool = False) -> str:
        return spelt(result, name, metrics[name], with_interval)

    count, mean = people(result.overall.count), figure("mean_outcome")
    text = f"For {count}, the mean {settings.outcome} is {mean}."
    if settings.on_scale:
        text += (
            f" The score predicts {figure('mean_score')}. It is off by {figure('mae')} for the "
            f"average person (MAE), and R squared is {figure('r_squared')}."
        )
    if settings.interval:
        text += (
            f" The intervals cover {figure('coverage')} of outcomes, and are "
            f"{figure('width')} wide on average."
        )
    if settings.left_out:
        text += f" Left out, for a missing value or a weight of 0: {people(settings.left_out)}."
    yield Finding(text)
    if result.published.capped:
        text = (
            "An outcome that is far from the rest of its group would show in the figures, so here "
            "it is taken to be nearer. Check it for a typing error. --json uses it in full."
        )
        yield Finding(text, True, "Outlying amounts are capped.")
    bias = metrics["bias"]
    if not settings.on_scale:
        yield Finding(
            f"Its mean is {figure('mean_score')}, so its errors are left out, and groups are only "
            "compared at equal scores. If it should be a prediction, undo any logarithm or change "
            "of unit.",
            True,
            f"{settings.score} is not on the scale of {settings.outcome}.",
        )
    elif bias.low * bias.high > 0 and abs(bias.value) > margin(result):
        text = f"Score less outcome is {figure('bias', True)}."
        if metrics["actual_to_expected"].defined:
            text += f" Actual over expected is {figure('actual_to_expected', True)}."
        yield Finding(
            text, True, f"The score is too {'high' if bias.value > 0 else 'low'} overall."
        )
    if settings.on_scale and metrics["r_squared"].high < 0:
        text = (
            "The mean outcome would have a lower squared error. Check that it predicts this label."
        )
        yield Finding(text, True, "The score does worse than a constant.")


def margin(result: AuditFigures) -> float:
    """The gap in outcomes that matters."""
    metrics = result.overall.metrics
    of_the_mean = _SHARE_OF_THE_MEAN * abs(metrics["mean_outcome"].value)
    if not result.reading.on_scale:
        return of_the_mean
    of_the_error = _SHARE_OF_THE_ERROR * metrics["mae"].value
    return min(of_the_mean, of_the_error) if metrics["actual_to_expected"].defined else of_the_error


def by_column(result: AuditFigures, table: MetricTable, tables: int = 1) -> Iterator[Finding]:
    """Whether a score means the same in each group, and errs as much; one of so many `tables`."""
    compared, column = comparisons.pairs(result, table), listed(table.columns)
    if not compared:
        yield Finding(
            "No two groups are large enough.", lead=f"Calibration by {column} is unclear."
        )
        return
    gaps, most = [_at_equal_scores(*each) for each in compared], margin(result)
    if worst := comparisons.clearest(gaps, len(gaps) * tables, most):
        text = _gap_in_words(result, table, worst)
        text += " So the same score means different things for them."
        yield Finding(text, True, f"The score is not equally calibrated by {column}.")
    else:
        alike = [max(-each.gap.low, each.gap.high) <= _ALIKE * most for each in gaps]
        lead = f"Calibration by {column} is unclear."
        text = "That could be chance, but a gap that matters is not ruled out."
        if alike[0]:
            scope = "for {} and {}".format(*comparisons.names(table, gaps[0]))
            lead = f"The score is similarly calibrated {f'by {column}' if all(alike) else scope}."
            text = "Other groups have too few people to tell." * (not all(alike))
        yield Finding(f"{_gap_in_words(result, table, gaps[0])} {text}".strip(), lead=lead)
    if result.reading.on_scale:
        errors = (Difference.of("mae", *each) for each in compared)
        least = _LARGER_ERRORS * result.overall.metrics["mae"].value
        if worst := comparisons.clearest(errors, len(compared) * tables, least):
            means = (
                of_group(result, "mean_outcome", row, False) for row in (worst.first, worst.second)
            )
            text = "MAE is {}, whose mean outcomes are {} and {}."
            lead = f"Errors differ in size by {column}."
            yield Finding(text.format(comparisons.both(result, table, worst), *means), lead=lead)
    if result.reading.interval:
        yield from _coverage(result, table, tables)


def uncovered(result: AuditFigures) -> Iterator[Finding]:
    """The subgroups that the intervals miss more often."""
    if (search := result.published.uncovered) is None:
        return
    overall = percent(result.overall.metrics["coverage"].value)
    if not search.subgroups:
        due = percent(due_coverage(result.overall.metrics["coverage"].value))
        text = f"None is under {due} by more than chance allows. For everyone they cover {overall}."
        yield Finding(text, lead="The search found no subgroup that the intervals cover less.")
        return
    lead = f"The intervals cover less in {counted(len(search.subgroups), 'subgroup')}."
    more = " There are more; these are the strongest." * search.cut_short
    yield Finding(f"For everyone they cover {overall}.{more}", True, lead)
    for each in search.subgroups:
        figures = (
            marked(own, each.approximate) for own in (percent(each.observed), people(each.count))
        )
        yield Finding("covered {}, {}.".format(*figures), lead=f"{each.rule}:")


def _at_equal_scores(one: GroupMetrics, other: GroupMetrics) -> Difference:
    """Each group is held to everyone's curve, which dilutes the gap where their scores differ.

    Each band of scores therefore counts by how many of both groups it has.
    """
    plain = Difference.of("excess", one, other)
    if isinstance(one, InferredMetrics):
        return plain
    first, second = plain.first, plain.second
    theirs = {band.band: band for band in second.curve if isinstance(band, ComparedBand)}
    shared = [
        (
            1 / (1 / (band.share * first.share) + 1 / (theirs[band.band].share * second.share)),
            band.excess - theirs[band.band].excess,
        )
        for band in first.curve
        if isinstance(band, ComparedBand) and band.band in theirs
    ]
    if not shared:
        return Difference("excess", first, second, Estimate())
    total = sum(weight for weight, _ in shared)
    gap = sum(weight * each for weight, each in shared) / total
    overlap = total * (1 / first.share + 1 / second.share)
    # A band with few of one group may rest on one large outcome, so bands only undo the dilution.
    factor = min(max(gap / plain.gap.value, 1), 1 / overlap) if plain.gap.value else 1
    return Difference("excess", first, second, Estimate(*(factor * each for each in plain.gap)))


def _gap_in_words(result: AuditFigures, table: MetricTable, found: Difference) -> str:
    first, second = comparisons.names(table, found)
    if not found.gap.defined:
        return f"{first} and {second} have no scores in common."
    gap = marked(
        spelt(result, "excess", found.gap), found.first.approximate or found.second.approximate
    )
    return (
        f"Among people with the same score, {result.reading.outcome} is {gap} higher for {first} "
        f"than for {second}."
    )


def _coverage(result: AuditFigures, table: MetricTable, tables: int) -> Iterator[Finding]:
    """Each group against the rest of its table."""
    rates = [row.metrics["coverage"] for row in table.rows]
    sizes = [row.sizes.get("effective", row.sizes.get("coverage", 0.0)) for row in table.rows]
    hits = [rate.value * size if size else 0.0 for rate, size in zip(rates, sizes, strict=True)]
    overall = result.overall.metrics["coverage"].value
    needed, short = critical_value(LEVEL / len(rates) / tables), []
    for row, rate, own, size in zip(table.rows, rates, hits, sizes, strict=True):
        others, rest = sum(hits) - own, sum(sizes) - size
        if min(size, rest) < 1 or rate.value > others / rest - _LESS_COVERED:
            continue
        if rate.high >= due_coverage(overall) < overall:
            continue
        # The half is Yates's correction, without which a small group's few misses look too sure.
        if ratio_score(own + 0.5, size, others, rest, 1) < -needed:
            name = in_a_sentence(table.columns, row.group)
            text = f"{of_group(result, 'coverage', row)} for {name}"
            text += f", against {percent(others / rest)} for the rest"
            short.append((rate.high, text))
    column = listed(table.columns)
    if short:
        text = first_few([each for _, each in sorted(short)])
        yield Finding(
            f"They cover {text}.", True, f"The intervals do not cover equally by {column}."
        )
    else:
        lead = f"Coverage by {column}:"
        yield Finding("No group falls 2 points short, beyond chance.", lead=lead)
