"""Benchmarks of `impact`: adjusted gaps beside statsmodels, inferred groups, and speed."""

import numpy as np
import polars as pl
from harness import Bench, command, print_header, print_row

import tabtrust
from tabtrust.fairness.rates import Rate

BOSTON = (
    *("hrat", "obrat", "loanprc", "unem", "male", "married", "dep", "sch", "cosign", "chist"),
    *("pubrec", "mortlat1", "mortlat2", "vr"),
)
CLUB = "annual_income", "debt_to_income", "emp_length", "term", "loan_purpose", "state", "grade"
PROBABILITIES = ["p_white", "p_black", "p_api", "p_native", "p_multiple", "p_hispanic"]
SIMULATIONS, MILLION = 400, 1_000_000


def field(bench: Bench, name: str) -> pl.DataFrame:
    return pl.read_parquet(bench.data / f"field/{name}.parquet")


def row_of(result: tabtrust.Impact, group: str) -> Rate:
    return next(row for row in result.tables[0].rows if row.group == (group,))


def beside_statsmodels(bench: Bench) -> None:
    """The greatest relative difference is over all groups' values and ends of intervals."""
    import statsmodels.formula.api as smf

    print_header("Gaps and odds ratios", "table", "outcome", "group", "before", "after", "off by")
    boston = field(bench, "boston_mortgages").with_columns(
        race=pl.when(black=1).then(pl.lit("Black")).when(hispan=1).then(pl.lit("Hispanic"))
    )
    boston = boston.with_columns(pl.col("race").fill_null("White"))
    club = field(bench, "lending_club").with_columns(
        whole=pl.col("initial_listing_status") == "whole"
    )
    cases = [
        ("boston_mortgages", boston, "decision", "approve", "race", "White", "Black", BOSTON),
        ("boston_mortgages", boston, "amount", "loanamt", "race", "White", "Black", BOSTON),
        (
            "lending_club",
            club,
            "amount",
            "interest_rate",
            "homeownership",
            "MORTGAGE",
            "RENT",
            CLUB,
        ),
        ("lending_club", club, "decision", "whole", "homeownership", "MORTGAGE", "RENT", CLUB[:5]),
    ]
    for name, table, role, outcome, column, base, shown, controls in cases:
        result = tabtrust.impact(
            table, groups=column, reference=base, controls=controls, **{role: outcome}
        )
        rows = table.select(pl.col(outcome).cast(float), column, *controls).drop_nulls().to_pandas()
        term, errors = f"C({column}, Treatment('{base}'))", []
        for terms in [term], [term, *controls]:
            model = (smf.ols if role == "amount" else smf.logit)(
                f"{outcome} ~ {'+'.join(terms)}", rows
            )
            fit = model.fit(cov_type="HC1") if role == "amount" else model.fit(disp=0)
            for row in (each for each in result.tables[0].rows if not each.reference):
                key = f"{term}[T.{row.group[0]}]"
                theirs = np.array([fit.params[key], *fit.conf_int().loc[key]])
                theirs = theirs if role == "amount" else np.exp(theirs)
                ours = row.adjusted if len(terms) > 1 else row.adjustment.unadjusted
                errors.append(abs(np.array([*ours]) / theirs - 1).max())
        row = row_of(result, shown)
        figures = (
            "{:.3f} ({:.3f} to {:.3f})".format(*each)
            for each in (row.adjustment.unadjusted, row.adjusted)
        )
        print_row(name, outcome, shown, *figures, f"{max(errors):.0e}")


def inferred(bench: Bench) -> None:
    """In the simulations, each voter's group is drawn from their own probabilities."""
    voters = field(bench, "nc_pseudo_voters")
    options = {"group_probabilities": PROBABILITIES, "reference": "p_white"}
    row = row_of(tabtrust.impact(voters, decision="turnout", **options), "p_black")
    truth = dict(voters.group_by("race").agg(pl.col("turnout").mean()).rows())
    print_header("Black less White turnout, in points", "recorded", "least squares", "weighting")
    gaps = truth["black"] - truth["white"], row.difference.value, row.inferred.weighted_difference
    print_row(*(f"{100 * each:.2f}" for each in gaps))

    print_header(
        f"Coverage in {SIMULATIONS} simulations", "figure", "p_black", "p_hispanic", "p_api"
    )
    rng, shares = np.random.default_rng(0), voters.select(PROBABILITIES).to_numpy()
    limits = (shares / shares.sum(axis=1, keepdims=True)).cumsum(axis=1)[:, :-1]
    rates, pay = np.array([0.7, 0.55, 0.6, 0.5, 0.6, 0.5]), np.array([0, -3, 1, -4, -1, -2])
    names, covered = ("p_black", "p_hispanic", "p_api"), []
    for _ in range(SIMULATIONS):
        groups = (rng.random((len(limits), 1)) > limits).sum(axis=1)
        years = rng.normal(10, 3, len(groups))
        table = voters.with_columns(
            hired=rng.random(len(groups)) < rates[groups],
            pay=20 + pay[groups] + years + 4 * rng.lognormal(0, 0.7, len(groups)),
            years=years,
        )
        hired = tabtrust.impact(table, decision="hired", **options)
        paid = tabtrust.impact(table, amount="pay", controls="years", **options)
        for name in names:
            at, rate, amount = PROBABILITIES.index(name), row_of(hired, name), row_of(paid, name)
            cases = [
                (rates[at] - rates[0], *[*rate.difference][1:]),
                (rates[at] / rates[0], *rate.ratio_interval),
                (pay[at], *[*amount.difference][1:]),
                (pay[at], *[*amount.adjusted][1:]),
            ]
            covered.append([low <= true <= high for true, low, high in cases])
    figures = "difference of rates", "impact ratio", "difference in pay", "the same, with a control"
    shares = np.reshape(covered, (SIMULATIONS, len(names), -1)).mean(axis=0).T
    for figure, own in zip(figures, shares, strict=True):
        print_row(figure, *(f"{each:.1%}" for each in own))


def applicants(size: int) -> pl.DataFrame:
    """With a few in each small group, so that reports have people to hide."""
    rng = np.random.default_rng(0)
    numbers = {f"x{at}": rng.normal(size=size).round(4) for at in range(8)}
    shares = rng.dirichlet([0.6, 0.2, 0.2, 0.1], size).round(4)
    score = numbers["x0"] + numbers["x1"] + rng.logistic(size=size)
    races = ["White", "Black", "Hispanic", "Asian", "Two or More Races", "Native Hawaiian"]
    return pl.DataFrame(
        {
            "id": rng.integers(size, size=size),
            "sex": rng.choice(["Female", "Male"], size),
            "race": rng.choice(races, size, p=[0.6, 0.15, 0.15, 0.07, 0.02999, 0.00001]),
            "job": np.char.add("job ", rng.integers(40, size=size).astype(str)),
            "branch": np.char.add("b", rng.integers(3000, size=size).astype(str)),
            "day": np.datetime64("2024-01-01") + rng.integers(730, size=size),
            "score": score,
            "salary": np.exp(11 + score / 8 + rng.normal(0, 0.2, size)).round(),
            **{name: score > at - 1 for at, name in enumerate(["screened", "offered", "hired"])},
            **dict(zip(["p0", "p1", "p2", "p3"], shares.T, strict=True)),
            **numbers,
        }
    )


def speed(bench: Bench) -> None:
    """The whole command on a Parquet file, with its page."""
    applicants(MILLION).write_parquet(path := bench.scratch / "applicants.parquet")
    groups, inferred = "--groups sex,race", "--group-probabilities p0,p1,p2,p3"
    controls = "--controls x0,x1,x2,x3,x4,x5,x6,x7,job,branch"
    print_header("A million rows", "options", "time and memory")
    for line in (
        f"{groups} --decision hired",
        f"{groups} --amount salary",
        f"{groups} --amount salary {controls}",
        f"{groups} --decision hired {controls}",
        f"{inferred} --decision hired",
        f"{inferred} --decision hired {controls}",
        f"{groups} --decision hired --by day",
        f"{groups} --amount salary --by job --controls x0,x1,x2",
        f"{groups} --decision hired --by job --controls x0,x1,x2",
        f"{groups} --decision screened,offered,hired --by job --person id --nyc",
        f"{groups} --score score --sweep",
    ):
        report = "--report", bench.scratch / "impact.html"
        print_row(f"`{line}`", command(bench, "impact", path, *line.split(), *report))
