"""The options that several jobs share. An option of one job is declared in that job's signature.

A public function's signature is the one declaration of its options. The range checks, the
docstring's arguments, the command's flags and help, and the project file's keys follow from it.
"""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Annotated, Any

from tabtrust.options import kinds
from tabtrust.options.option import CommandOption, Doc, Heading, Option, Parameter, Range
from tabtrust.options.signatures import public

__all__ = ["Doc", "Heading", "Option", "Range", "kinds", "public"]

_FilePath = str | PathLike[str]
_TABLE = "A table: CSV, Parquet, Excel, JSON Lines, Arrow, SPSS, Stata, SAS or DATABASE#TABLE."
_REAL = "The rows that the release was made from."
_SPARK = CommandOption(
    "--spark",
    kinds.TEXT,
    "Do the work on Spark, as in --spark 'local[4]'.",
    shown_as="MASTER",
    part_of="OnSpark",
)
ON_SPARK = (Parameter(_SPARK),)
"""The `parts` of a table that a job can work on with Spark."""

# Tables and models

Data = Annotated[Any, Option("DATA", kinds.FILE, _TABLE, in_memory=True)]
LargeData = Annotated[Any, Option("DATA", kinds.FILE, _TABLE, in_memory=True, parts=ON_SPARK)]
Real = Annotated[Any, Option("REAL", kinds.FILE, _REAL, in_memory=True)]
LargeReal = Annotated[
    Any, Option("REAL", kinds.FILE, _REAL, example="train.csv", in_memory=True, parts=ON_SPARK)
]
Holdout = Annotated[
    Any,
    Option(
        "--holdout",
        kinds.FILE,
        "Real people whom the release never saw; see `tabtrust split`.",
        example="holdout.csv",
        in_memory=True,
    ),
]
Synthesizer = Annotated[
    Any, Option("MODEL", kinds.FILE, "A model saved by `synth`.", in_memory=True)
]
Scorecard = Annotated[Any, Option("MODEL", kinds.FILE, "A model made by `train`.", in_memory=True)]
Project = Annotated[
    _FilePath, Option("[PROJECT.toml]", kinds.FILE, "A system, its data and its thresholds.")
]

# Columns, and what they mean


def _column(flag: str, help: str, example: str) -> Option:
    return Option(flag, kinds.COLUMN, help, Heading.COLUMNS, example=example)


def _columns(flag: str, help: str, *example: str) -> Option:
    return Option(flag, kinds.COLUMNS, help, Heading.COLUMNS, example=example)


Label = Annotated[Any, _column("--label", "The outcome that really followed.", "stayed")]
Score = Annotated[Any, _column("--score", "A column of scores.", "score")]
LabelType = Annotated[
    str | None,
    Option(
        "--label-type",
        kinds.TEXT,
        "What the label is, if its values leave that unclear.",
        Heading.COLUMNS,
        shown_as="binary|amount|classes",
        example="amount",
    ),
]
Decision = Annotated[Any, _column("--decision", "A column of yes-or-no decisions.", "hired")]
Decisions = Annotated[
    Any,
    _column(
        "--decision", "A column of yes-or-no decisions, or a funnel's stages as A,B,C.", "hired"
    ),
]
Count = Annotated[Any, _column("--count", "How many people each row stands for.", "people")]
Weight = Annotated[Any, _column("--weight", "A column of sampling weights.", "survey_weight")]
_PERSON = _column("--person", "The column that says which rows are one person's.", "applicant_id")
Person = Annotated[str | None, _PERSON]
PersonOrArray = Annotated[Any, _PERSON]
PersonOrTable = Annotated[
    str | None,
    _column(
        "--person",
        "The column that says which rows are one person's. In a database, the table of people.",
        "patient",
    ),
]
Order = Annotated[
    Sequence[str] | str,
    _columns(
        "--order",
        "The date or number that puts a person's rows in order. In a database, TABLE.COL.",
        "date",
    ),
]
Public = Annotated[
    Sequence[str],
    _columns("--public", "A database's tables that are about no person.", "products"),
]
Keys = Annotated[
    _FilePath | Mapping[str, Any] | None,
    Option(
        "--schema",
        kinds.FILE,
        "A datapackage.json with the keys that a database does not declare.",
        Heading.COLUMNS,
        example="datapackage.json",
    ),
]
Target = Annotated[
    str | None,
    _column(
        "--target", "What a model is to predict. With --groups, the decision to audit.", "hired"
    ),
]
Outcome = Annotated[
    str | None, _column("--outcome", "With --groups: what really followed the decision.", "stayed")
]
Groups = Annotated[
    Any, _columns("--groups", "Columns whose groups get figures of their own.", "sex", "race")
]
GroupProbabilities = Annotated[
    Any,
    _columns(
        "--group-probabilities",
        "Where groups are inferred, as by BISG: a column of probabilities for each.",
        "p_white",
        "p_black",
    ),
]
By = Annotated[
    Any, _columns("--by", "Also give the figures for each job, product or month.", "job", "month")
]
Features = Annotated[
    Any, _columns("--features", "The columns to use, if not all others.", "income", "debt")
]
Ignore = Annotated[Sequence[str], _columns("--ignore", "Columns to leave out.", "notes")]
Codes = Annotated[
    Sequence[str],
    _columns("--codes", "Columns of digits that are categories, not amounts.", "postcode"),
]
Consent = Annotated[
    str | None, _column("--consent", "The last day on which each row may be used.", "consent_until")
]
RowIsPerson = Annotated[
    bool,
    Option(
        "--row-is-person",
        kinds.SWITCH,
        "Each row is another person, even if an id repeats.",
        Heading.COLUMNS,
    ),
]
Positive = Annotated[
    Any,
    Option(
        "--positive",
        kinds.VALUES,
        "A value that means yes, unless it is 1, true or yes. There may be several.",
        Heading.COLUMNS,
        example=["Hired"],
    ),
]
Cutoff = Annotated[
    float | None,
    Option(
        "--cutoff", kinds.NUMBER, "A score of this or more is a yes.", Heading.COLUMNS, example=0.5
    ),
]
Favourable = Annotated[
    str | Mapping[str, str] | None,
    Option(
        "--favourable",
        kinds.ENDS,
        "Which end of the score or decision is good for the person. It may say of which column, "
        "as in score=low, decision=yes or label=no.",
        Heading.COLUMNS,
        example="high",
    ),
]
Cuts = Annotated[
    Mapping[str, Sequence[Any]] | None,
    Option(
        "--cut",
        kinds.CUTS,
        "Where a group column's ranges start.",
        Heading.COLUMNS,
        argument="cuts",
        example={"age": [40, 60]},
    ),
]
Reference = Annotated[
    Any,
    Option(
        "--reference",
        kinds.GROUP_VALUES,
        "Compare with this group, not with the highest.",
        example={"race": "White"},
    ),
]
Analysis = Annotated[
    Sequence[str] | str,
    Option(
        "--analysis",
        kinds.FORMULAS,
        "A regression, as in 'y ~ a + C(b)', 'poisson: y ~ a' or 'cox: time, event ~ a'. There "
        "may be several.",
        example=["income ~ age + sex"],
    ),
]
Predicates = Annotated[
    Mapping[str, Callable[[Any], Any]] | None,
    Doc("Further groups, by name. Each is a function from the table to a mask."),
]

# Settings

Rows = Annotated[
    int | None,
    Option(
        "--rows",
        kinds.WHOLE,
        "How many rows to draw. The default is a noisy count of the real ones.",
        Heading.OUTPUT,
    ),
]
SEEDS = Range(0, 2**64 - 1)
Seed = Annotated[
    int | None,
    Option("--seed", kinds.WHOLE, "The same seed gives the same rows.", allowed=SEEDS),
]
MIN_CELL = Option(
    "--min-cell",
    kinds.WHOLE,
    "Hide values and cells of fewer people. 1 shows all.",
    Heading.PRIVACY,
    allowed=Range(1, 10**6),
)
MinCell = Annotated[int, MIN_CELL]
BinWidth = Annotated[
    float,
    Option(
        "--bin-width",
        kinds.NUMBER,
        "The width of a bin of scores: the lambda of multicalibration.",
        allowed=Range(0.01, 1),
        shown_as="W",
    ),
]
Gamma = Annotated[
    float,
    Option(
        "--gamma",
        kinds.NUMBER,
        "The smallest share of people that multicalibration covers as a group.",
        allowed=Range(0, 1),
        shown_as="SHARE",
    ),
]
AllowDrift = Annotated[
    bool,
    Option("--allow-drift", kinds.SWITCH, "Go on if the table is unlike the training rows."),
]
SkipUnknown = Annotated[
    bool, Option("--skip-unknown", kinds.SWITCH, "Go on if some ids are not in the model.")
]
REPLACE = Option(
    "--replace", kinds.SWITCH, "Replace the table in a database, if it exists.", Heading.OUTPUT
)
REPORT = Option(
    "--report",
    kinds.NEW_FILE,
    "Also write the full report as one page.",
    Heading.OUTPUT,
    shown_as="FILE.html",
)
Report = Annotated[_FilePath | None, REPORT]
Progress = Annotated[
    Callable[[str, float], None],
    Doc("Called now and then with the stage and the share of the work done."),
]

# Differential privacy


def _of_privacy(flag: str, help: str, metavar: str, **more: Any) -> Option:
    return Option(flag, kinds.NUMBER, help, Heading.PRIVACY, shown_as=metavar, **more)


EPSILON = _of_privacy(
    "--epsilon", "The privacy loss allowed. Smaller is more private; 1 is common.", "E"
)
Epsilon = Annotated[float, EPSILON]
Delta = Annotated[float, _of_privacy("--delta", "The chance that the guarantee may fail.", "D")]
Schema = Annotated[
    _FilePath | Mapping[str, Any] | None,
    Option(
        "--schema",
        kinds.FILE,
        "What is public about the columns, and any rules.",
        Heading.PRIVACY,
    ),
]
RowsPerPerson = Annotated[
    int,
    Option(
        "--rows-per-person",
        kinds.WHOLE,
        "The most rows to use of each person. Noise grows in proportion.",
        Heading.PRIVACY,
    ),
]
LEDGER = Option(
    "--ledger",
    kinds.NEW_FILE,
    "A file that adds up the privacy spent on this data set.",
    Heading.PRIVACY,
    parts=[
        Parameter(_of_privacy(f"--ledger-{name}", help, metavar, argument=name, part_of="Ledger"))
        for name, help, metavar in (
            ("cap", "The most epsilon that a new ledger allows in all.", "E"),
            ("delta", "A new ledger's delta, if not that of this run.", "D"),
        )
    ],
)

# New York City's Local Law 144


def _of_nyc(flag: str, kind: kinds.Kind, help: str, **more: Any) -> Parameter:
    return Parameter(Option(flag, kind, help, Heading.NYC, part_of="NYC", **more))


NYC = Option(
    "--nyc",
    kinds.SWITCH,
    "Make the tables of NYC Local Law 144.",
    Heading.NYC,
    parts=[
        _of_nyc("--auditor", kinds.TEXT, "Who made the audit."),
        _of_nyc("--employer", kinds.TEXT, "The employer or agency that uses the tool."),
        _of_nyc("--tool", kinds.TEXT, "The tool's name and version."),
        _of_nyc("--audit-date", kinds.TEXT, "The date of the audit."),
        _of_nyc("--first-used", kinds.TEXT, "The date on which the tool was first used."),
        _of_nyc("--source", kinds.TEXT, "Where the data came from."),
        _of_nyc("--explanation", kinds.TEXT, "An explanation of the data."),
        _of_nyc(
            "--map",
            kinds.SPELLINGS,
            "The category that a spelling stands for.",
            argument="mapping",
            example={"Prefer not to say": "Unknown"},
        ),
    ],
)
