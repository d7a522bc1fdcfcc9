"""An attack on our own reports: can an integer solver work out a hidden group?

The attacker knows the policy and every person outside the hidden groups, their complement and any
group that it swaps with. The solver looks for a second table, in which one hidden group has another
size and another number of each outcome. If the whole report of that table is the same, then no
reader can tell the two apart.
"""

import os
import re
from dataclasses import replace
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from scipy.optimize import Bounds, LinearConstraint, milp

import tabtrust
from tabtrust.report.content import Section
from tabtrust.report.render import as_html

TABLES = int(os.environ.get("TABTRUST_ATTACKED_TABLES", 200))
COLUMNS = {"sex": ["F", "M"], "race": ["Akan", "Basque", "Cree", "Dinka"], "age": ["old", "young"]}
# A person is of one of four kinds: (stayed, hired) is 00, 01, 10 or 11.
EVERYONE, HIRED, STAYED = np.ones((1, 4)), np.eye(2)[:, [0, 1, 0, 1]], np.eye(2)[:, [0, 0, 1, 1]]
PROJECT = """[data]
file = "people.csv"
groups = {groups}
decision = "hired"
label = "stayed"
population = {{ sex = {{ F = 0.5, M = 0.5 }}, race = {{ Akan = 0.2, Basque = 0.1 }} }}
[thresholds]
min_impact_ratio = 0.8
max_false_positive_gap = 0.2
max_false_negative_gap = 0.2
min_group_size = 5
min_representation = 0.5
"""


def random_counts(rng):
    """Shaped (sex, race, perhaps age, kind), with one group or more of fewer than 11 people."""
    shape = (2, rng.integers(2, 5), 2)[: rng.integers(2, 4)]
    sizes = np.exp(rng.uniform(np.log(11), np.log(200), shape)).astype(int)
    small = rng.random(shape) < rng.uniform(0, 0.5)
    small.flat[rng.integers(1, small.size)] = True
    sizes = np.where(small, rng.integers(1, 11, shape), sizes)
    sizes.flat[0] = rng.integers(220, 400)
    chances = rng.dirichlet([8, 2, 2, 5], sizes.size)
    chances[0] = 0.4, 0.15, 0.15, 0.3
    return np.array([*map(rng.multinomial, sizes.flat, chances)]).reshape(*shape, 4)


def lopsided_counts(rng):
    """The largest group lacks an outcome, or nearly. So may the hidden ones, and others."""
    counts = random_counts(rng)
    flat, lacking = counts.reshape(-1, 4), (HIRED if rng.random() < 0.8 else STAYED)[1] > 0
    spared = 1 + flat[1:].sum(axis=1).argmax()
    flat[spared, 3] += 12
    share = np.where(flat.sum(axis=1) < 11, rng.choice([0, 0.7, 1, 1]), rng.choice([0, 0.4]))
    for at in {0, *np.flatnonzero(rng.random(len(flat)) < share)} - {spared}:
        flat[at, ~lacking] += flat[at, lacking]
        flat[at, lacking] = 0
    flat[0, lacking.argmax()] = rng.choice([0, 0, 0, 1, 2, 3])
    return counts


def table_of(counts):
    """The rows are sorted by kind, so two tables with the same totals differ only in groups."""
    kinds, *places = np.indices((4, *counts.shape[:-1])).reshape(counts.ndim, -1)
    repeats = np.moveaxis(counts, -1, 0).ravel()
    columns = {name: np.array(COLUMNS[name])[at] for name, at in zip(COLUMNS, places, strict=False)}
    columns |= {"stayed": kinds // 2, "hired": kinds % 2}
    return pl.DataFrame({name: cells.repeat(repeats) for name, cells in columns.items()})


def published_ranges(counts, breakdowns):
    """What the policy lets out, as bounds on sums of the finest groups' counts."""
    flat, places = counts.reshape(-1, 4), np.indices(counts.shape[:-1]).reshape(counts.ndim - 1, -1)
    hidden = flat.sum(axis=1) < 11
    for at in np.flatnonzero(hidden):
        yield np.outer(np.arange(len(flat)) == at, EVERYONE), 1, 10
    for kind in np.eye(4):
        yield np.outer(np.ones(len(flat)), kind), *[flat.sum(axis=0) @ kind] * 2
    for size in range(len(places)):
        for columns in combinations(places, size + 1):
            for values in {*zip(*columns, strict=True)}:
                members = (np.transpose(columns) == values).all(axis=1)
                pool = hidden & (members != members[0])
                few = flat[pool].sum() < 11
                yield np.outer(pool, EVERYONE), *((0, 10) if few else (11, np.inf))
                for kinds in np.vstack(breakdowns)[: 0 if few else None]:
                    top = max(-(-(flat[pool].sum(axis=0) @ kinds) // 5) * 5, 5)
                    yield np.outer(pool, kinds), top - 4 if top > 5 else 0, top


def other_tables(counts, victim, kinds, breakdowns, partner=0):
    """Tables that the published ranges allow, with more or fewer of these kinds in the victim.

    A `partner` of the complement may trade the kinds that the complement lacks for its commonest.
    """
    flat, ranges = counts.reshape(-1, 4), [*published_ranges(counts, breakdowns)]
    free = np.repeat((flat.sum(axis=1) < 11) | np.isin(np.arange(len(flat)), (0, partner)), 4)
    if partner:
        ranges.append(
            (np.outer(np.arange(len(flat)) == partner, EVERYONE), *[flat[partner].sum()] * 2)
        )
        traded = (flat[0] <= 2) | (flat[0] == flat[0].max())
        free[4 * partner : 4 * partner + 4] = traded
    sums, lows, highs = zip(*ranges, strict=True)
    sums, true = np.array([each.ravel() for each in sums]), flat.ravel()
    own = np.outer(np.arange(len(flat)) == victim, kinds).ravel()
    allowed = LinearConstraint(np.hstack([sums, -sums]), lows - sums @ true, highs - sums @ true)
    room = Bounds(0, np.append(10 * free, true * free))
    rng = np.random.default_rng(0)
    # The unknowns are the people added to each cell and those taken from it.
    for step in (1, -1, 2, -2, 1, -1, 3, -3):
        change = LinearConstraint(np.append(own, -own), step, step)
        costs = rng.uniform(1, 3, 2 * len(true))
        found = milp(costs, constraints=[allowed, change], integrality=1, bounds=room)
        if found.success:
            added, taken = found.x.round().astype(int).reshape(2, *counts.shape)
            yield counts + added - taken


def groups_of(table):
    return [name for name in COLUMNS if name in table.columns]


def impact_report(table, folder):
    return as_html(tabtrust.impact(table, groups=groups_of(table), decision="hired").report())


def audit_report(table, folder):
    result = tabtrust.audit(table, groups=groups_of(table), label="stayed", decision="hired")
    return as_html(result.report())


def evaluate_report(table, folder):
    """The release is the worst there can be: a copy.

    The yardsticks are left out. They are random draws by row number, which no reader has.
    """
    table = table.drop("stayed")
    report = tabtrust.evaluate(table, table, groups=groups_of(table), target="hired").report()
    drawn = ("Usefulness", "Usefulness in figures", "Worst marginals")
    sections = [each for each in report.sections if each.heading not in drawn]
    by_group = next(each for each in sections if each.heading == "Usefulness by group")
    shares = replace(by_group.parts[1], rows=[row[:4] for row in by_group.parts[1].rows])
    sections[sections.index(by_group)] = Section("By group", [shares])
    audit = [
        each
        for each in report.summary
        if not re.search("chance|shuffled|guess|exact rows", str(each))
    ]
    return as_html(replace(report, summary=audit, sections=sections))


def dossier_report(table, folder):
    folder.mkdir()
    table.write_csv(folder / "people.csv")
    (folder / "project.toml").write_text(PROJECT.format(groups=groups_of(table)))
    result = tabtrust.dossier(folder / "project.toml", folder / "out")
    files = (result.folder / name for name in ("all.html", "runs.jsonl"))
    text = "".join(each.read_text("utf-8") for each in files)
    return re.sub(r"\b[0-9a-f]{8,}\b|\d\d:\d\d(:\d\d)?", "", text)


ATTACKS = {
    "impact": (impact_report, [HIRED], [HIRED[1]]),
    "audit": (audit_report, [np.eye(4)], [HIRED[1], STAYED[1]]),
    "evaluate": (evaluate_report, [HIRED, EVERYONE], [HIRED[1]]),
    "dossier": (dossier_report, [np.eye(4), HIRED, EVERYONE], [HIRED[1], STAYED[1]]),
}


def pinned_secrets(job, counts_of, tables, folder):
    report_of, breakdowns, secrets = ATTACKS[job]
    folders, pinned = (folder / str(each) for each in range(10**6)), []
    for seed in range(tables):
        counts = counts_of(rng := np.random.default_rng(seed))
        sizes = counts.sum(axis=-1).ravel()
        victim = rng.choice(np.flatnonzero(sizes < 11))
        partners = np.argsort(-sizes)[: 1 if counts_of is random_counts else (sizes >= 11).sum()]
        shown, open_secrets = report_of(table_of(counts), next(folders)), [EVERYONE[0], *secrets]
        while open_secrets:
            # A person who has every outcome moves all the secrets at once.
            wanted = np.prod(open_secrets, axis=0), open_secrets[0]
            others = (
                each
                for partner in partners
                for kinds in wanted
                for each in other_tables(counts, victim, kinds, breakdowns, partner)
            )
            for other in others:
                change = (other - counts).reshape(-1, 4)[victim]
                if change @ open_secrets[0] and report_of(table_of(other), next(folders)) == shown:
                    open_secrets = [each for each in open_secrets if not change @ each]
                    break
            else:
                pinned.append((seed, open_secrets.pop(0).tolist()))
    return pinned


@pytest.mark.parametrize("job", ATTACKS)
def test_a_solver_cannot_pin_down_a_hidden_group(job, tmp_path):
    assert not pinned_secrets(job, random_counts, TABLES, tmp_path)


@pytest.mark.parametrize("job", ATTACKS)
def test_nor_can_it_if_the_largest_group_lacks_an_outcome(job, tmp_path):
    assert not pinned_secrets(job, lopsided_counts, TABLES // 20, tmp_path)


def test_the_group_beside_a_hidden_one_gives_nothing_away(cli):
    pages = set()
    for people, hired in [(4, 0), (4, 4), (1, 1), (10, 3)]:
        cells = [("M", "Sami", 23, 13), ("F", "Sami", people, hired), ("M", "Other", 300, 150)]
        cells.append(("F", "Other", 320 - people, 160 - hired))
        rows = [
            (sex, race, int(at < yes)) for sex, race, count, yes in cells for at in range(count)
        ]
        pl.DataFrame(rows, ["sex", "race", "hired"], orient="row").write_csv("people.csv")
        pages.add(cli("impact people.csv --groups sex,race --decision hired").out)
    assert len(pages) == 1


def test_a_small_stratum_gives_nothing_away_and_moves_no_pooled_figure():
    pages = set()
    for people, hired in [(4, 0), (9, 9), (1, 1)]:
        cells = [("F", "a", people, hired), ("F", "b", 200 - people, 90 - hired)]
        cells += [("M", "a", 80, 40), ("M", "b", 100, 55)]
        counts = pl.DataFrame(cells, ["sex", "job", "n", "k"], orient="row")
        result = tabtrust.impact(counts, groups="sex", count="n", selected="k", strata="job")
        assert [(row.count, row.approximate) for row in result.published[0].rows] == [
            (200, False),
            (180, False),
        ]
        pages.add(as_html(result.report()))
    assert len(pages) == 1


@pytest.mark.parametrize("strata", [None, "job"])
def test_nobody_hired_in_the_largest_group_does_not_say_the_same_of_a_hidden_one(strata):
    def result(hired):
        cells = [("F", "Sami", "a", 4, hired), ("F", "Other", "a", 300, 0)]
        cells += [("F", "Other", "b", 50, 0), ("M", "Other", "a", 200, 100 - hired)]
        cells += [("M", "Other", "b", 40, 20), ("M", "Sami", "a", 23, 13)]
        counts = pl.DataFrame(cells, ["sex", "race", "job", "n", "k"], orient="row")
        roles = {"groups": ["sex", "race"], "count": "n", "selected": "k", "strata": strata}
        return tabtrust.impact(counts, **roles)

    assert len({as_html(result(hired).report()) for hired in (0, 1, 2)}) == 1
    rows = {row.group: row for row in result(2).published[-1].rows}
    assert (rows["F", "Other"].selected, rows["F", "Other"].below_threshold) == (0, True)
    assert (rows["M", "Other"].count, rows["M", "Other"].selected) == (240, 120)
    assert not rows["M", "Sami"].approximate


@pytest.mark.parametrize("seed", range(60))
def test_a_published_verdict_is_true_and_its_counts_are_near(seed):
    rng = np.random.default_rng(seed)
    table = table_of((random_counts if seed < 40 else lopsided_counts)(rng))
    table = table.with_columns(
        w=rng.lognormal(0, 0.5, len(table)), job=rng.geometric(0.4, len(table))
    )
    options = {"weight": "w" if seed % 2 else None, "strata": "job" if seed % 4 < 2 else None}
    result = tabtrust.impact(table, groups=groups_of(table), decision="hired", **options)
    for exact, published in zip(result.tables, result.published, strict=True):
        true = {(name, row.group): row for name, rows in exact.judged() for row in rows}
        for name, rows in published.judged():
            base = next((true[name, row.group].rate for row in rows if row.reference), None)
            for row in rows:
                own = true[name, row.group]
                assert name is not None or abs(own.count - row.count) <= 10
                if row.below_threshold is not None and base:
                    assert row.below_threshold == (own.rate / base < 0.8 - 1e-12)


def test_a_score_of_two_values_gives_no_count_back():
    """Its AUC, bias and log loss are then sums of counts."""

    def page(hidden):
        counts = np.array(
            [[[900, 300, 200, 600], [40, 10, 10, 30]], [[500, 200, 100, 400], hidden]]
        )
        counts[0, 0] -= hidden
        table = table_of(counts).with_columns(score=0.2 + 0.5 * pl.col("hired")).drop("hired")
        result = tabtrust.audit(table, groups=["sex", "race"], label="stayed", score="score")
        return as_html(result.report())

    for hidden in np.array([[0, 0, 0, 3], [2, 1, 0, 1], [4, 0, 1, 4]]):
        one_more, one_fewer = hidden + np.eye(4, dtype=int)[3], hidden - np.eye(4, dtype=int)[3]
        assert page(hidden) in (page(one_more), page(one_fewer))


def test_a_dossiers_min_cell_reaches_every_page(folder, rng):
    town = rng.permutation(["Zork"] * 40 + ["York"] * 1000 + ["Hull"] * 960)
    debt = rng.random(2000).round(1)
    bad = rng.random(2000) < np.where(town == "Zork", 0.95, np.where(town == "Hull", 0.4, 0.1))
    table = pl.DataFrame(
        {"id": range(2000), "g": [*"ab"] * 1000, "town": town, "debt": debt, "bad": bad}
    )
    tabtrust.train(table, label="bad", id="id", features=["town"]).write("card.model")
    tabtrust.apply("card.model", table).write("loans.csv")
    (folder / "p.toml").write_text(
        "[data]\nfile = 'loans.csv'\ngroups = ['g']\nid = 'id'\nlabel = 'bad'\nmin_cell = 50\n"
        "score = 'prediction'\ncutoff = 0.6\nfavourable = 'low'\n"
        "[minimize]\nmax_loss = 0.001\n[explain]\nmodel = 'card.model'\n"
    )
    page = (tabtrust.dossier("p.toml").folder / "all.html").read_text("utf-8")
    assert "Zork" not in page
    assert "Adverse: fewer than 50" in page
