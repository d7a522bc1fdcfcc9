"""The commands. Each takes the options of its public function, and says here what it writes."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, TypeVar

from typer import echo, secho

from tabtrust import options
from tabtrust.addresses import Address
from tabtrust.cli import display
from tabtrust.cli.command import JSON, Command, Done, Job
from tabtrust.errors import InputError
from tabtrust.options import Heading, kinds
from tabtrust.options.option import CommandOption
from tabtrust.report.content import Finding

Body = TypeVar("Body", bound=Callable[..., Done | None])
COMMANDS: dict[str, Command] = {}
"""By name, in the order of the help."""


def command(example: str, stage: str = "", receipt_with: str = "") -> Callable[[Body], Body]:
    """Enter a function as a `Command`."""

    def enter(body: Body) -> Body:
        COMMANDS[body.__name__] = Command(body, example, stage, receipt_with)
        return body

    return enter


def _writes(flag: str, kind: kinds.Kind, help: str, metavar: str = "") -> CommandOption:
    aliases = {"--output": ("-o",), "--excel": ("--output", "-o")}.get(flag, ())
    return CommandOption(flag, kind, help, Heading.OUTPUT, shown_as=metavar, aliases=aliases)


_TABLE_OUT = _writes(
    "--output",
    kinds.NEW_TABLE,
    "The table to write: .csv, .parquet, .xlsx, .jsonl, .arrow or DATABASE#TABLE.",
)
TableOut = Annotated[Path, _TABLE_OUT]
ModelOut = Annotated[Path, _writes("--output", kinds.NEW_MODEL, "The model file to write.")]
Exposed = Annotated[
    Path | None,
    _writes(
        "--exposed",
        kinds.NEW_TABLE,
        "List the most exposed people by row number. Confidential.",
        "FILE.csv",
    ),
]


def _receipt(output: Path) -> Path:
    from tabtrust.privacy.receipt import receipt_path

    return receipt_path(output)


@command("-o tabtrust-demo")
def demo(
    output: Annotated[Path, _writes("--output", kinds.FOLDER, "The folder to write into.")] = Path(
        "tabtrust-demo"
    ),
) -> None:
    """Go through every job on the Adult census table, and end with one page to open."""
    from tabtrust.demo.job import Story

    story = Story(output)
    display.show_parts(story.opening())
    for number, chapter in enumerate(chapters := story.chapters(), 1):
        secho(f"\n== {number} of {len(chapters)}. {chapter.title}\n", bold=True)
        secho("".join(f"$ tabtrust {each}\n" for each in chapter.commands), dim=True)
        with display.progress() as progress:
            told = chapter.run(progress)
        display.show_parts(told)


@command("people.csv -o schema.json")
def schema(
    job: Job,
    /,
    output: Annotated[
        Path, _writes("--output", kinds.NEW_FILE, "The draft to write.", "FILE.json")
    ],
) -> Done:
    """Draft a schema from the real rows, for you to review. Not private."""
    draft = job.run()
    draft.write(output, report=job.report)
    return Done(draft, [output])


@command("people.csv --train train.csv --holdout holdout.csv")
def split(
    job: Job,
    /,
    train: Annotated[Path, _writes("--train", kinds.NEW_TABLE, "The rows for the release.")],
    holdout: Annotated[Path, _writes("--holdout", kinds.NEW_TABLE, "The rows to set aside.")],
) -> Done:
    """Set a holdout aside before synthesis, so that risk can be measured after it."""
    parts = job.run()
    parts.write(train, holdout, report=job.report)
    return Done(parts, [train, holdout])


@command("train.csv --epsilon 1 -o synthetic.csv --model people.model", "Starting", "epsilon")
def synth(
    job: Job,
    /,
    output: Annotated[Path | None, _TABLE_OUT] = None,
    model: Annotated[
        Path | None,
        _writes(
            "--model", kinds.NEW_MODEL, "Also save the model, to draw more rows later.", "FILE"
        ),
    ] = None,
    dry_run: Annotated[
        bool,
        _writes(
            "--dry-run",
            kinds.SWITCH,
            "Say what would be published and survive; spend nothing. With --rows, forecast the "
            "errors for a table of so many unlinked rows.",
        ),
    ] = False,
) -> Done:
    """Make a differentially private synthetic table from a real one.

    To measure its risk afterwards, first set a holdout aside with `tabtrust split`.
    """
    # Only the header is read, which needs no cluster.
    local = {key: each for key, each in job.given.items() if key != "spark"}
    planning = replace(job, name="dry_run", given=local)
    if isinstance(output, Address) and not output.part:
        if "person" not in job.given:
            raise InputError(
                f"{output} would get a whole database. Name its table of people with --person, "
                "or give one table, as in DATABASE#TABLE."
            )
        planning.run().check_output(output)
    if dry_run:
        forecast = planning.run()
        forecast.write_with({}, job.report)
        return Done(forecast)
    if output is None:
        raise InputError("Say where the synthetic table should go, as in -o synthetic.csv.")
    release = job.run()
    release.write(output, model=model, report=job.report, progress=job.progress)
    advice = (
        "`tabtrust evaluate` measures how useful the result is. To measure its risk too, it needs "
        "people whom `tabtrust split` set aside before synthesis."
    )
    return Done(release, [output, _receipt(output), model], advice)


@command("people.model --rows 1000 --where 'age>=65' -o older.csv", "Drawing rows")
def sample(job: Job, /, output: TableOut) -> Done:
    """Draw more rows from a saved model, at no cost in privacy."""
    release = job.run()
    release.write(output, report=job.report, progress=job.progress)
    return Done(release, [output, _receipt(output)])


@command("people.model -o counts.csv")
def marginals(job: Job, /, output: TableOut) -> Done:
    """Write a saved model's noisy counts, with their standard errors."""
    tables = job.run()
    tables.write(output, report=job.report)
    return Done(tables, [output, _receipt(output)])


@command("people.csv --epsilon 1 --by sex,race --mean pay -o tables.csv", "Starting", "epsilon")
def stats(
    job: Job,
    /,
    output: Annotated[Path | None, _TABLE_OUT] = None,
    dry_run: Annotated[
        bool, _writes("--dry-run", kinds.SWITCH, "Say how large the errors will be; spend nothing.")
    ] = False,
) -> Done:
    """Publish differentially private counts, sums, means and medians, with intervals."""
    if dry_run:
        # Only the header is read, which needs no cluster.
        local = {key: each for key, each in job.given.items() if key != "spark"}
        forecast = replace(job, name="stats_dry_run", given=local).run()
        forecast.write_with({}, job.report)
        return Done(forecast)
    if output is None:
        raise InputError("Say where the figures should go, as in -o tables.csv or -o tables.xlsx.")
    result = job.run()
    result.write(output, report=job.report)
    return Done(result, [output, _receipt(output)])


@command("train.csv synthetic.csv --holdout holdout.csv --target hired", "Starting")
def evaluate(job: Job, /, exposed: Exposed = None) -> Done:
    """Measure how useful a released table is and, with a holdout, how risky."""
    if exposed is not None and "holdout" not in job.given:
        raise InputError("--exposed lists who is at risk, so it needs --holdout too.")
    result = job.run()
    result.write_with({exposed: result.risk.exposed_writer(exposed)} if exposed else {}, job.report)
    return Done(result, [exposed])


@command("train.csv synthetic.csv --holdout holdout.csv", "Starting")
def risk(job: Job, /, exposed: Exposed = None) -> Done:
    """Attack a released table, to see whom it exposes. Needs --holdout."""
    result = job.run()
    result.write_with({exposed: result.exposed_writer(exposed)} if exposed else {}, job.report)
    unlisted = result.verdict == "leak" and not exposed
    return Done(result, [exposed], "--exposed FILE lists the people most at risk." * unlisted)


@command("people.csv --groups sex,race --decision hired")
def impact(
    job: Job,
    /,
    excel: Annotated[
        Path | None,
        _writes("--excel", kinds.NEW_FILE, "Also write the tables as a workbook.", "FILE.xlsx"),
    ] = None,
) -> Done:
    """Compare selection rates, pay or prices between groups, with any controls."""
    result, screened = job.run(), "threshold" in job.given
    if screened:
        result.require_no_guess()
    if excel is None:
        result.write_with({}, job.report)
    else:
        result.write_excel(excel, report=job.report)
    advice = "--report FILE.html writes the summary to publish, and --excel FILE.xlsx its tables."
    unpublished = "nyc" in job.given and not (job.report or excel)
    return Done(result, [excel], advice * unpublished, not screened or result.passes)


@command("people.csv --label stayed --score score --groups sex,race", "Starting")
def audit(job: Job, /) -> Done:
    """Measure errors and calibration by group, and find where a score is most wrong."""
    result = job.run()
    result.write_with({}, job.report)
    return Done(result)


@command(
    "people.csv --label stayed --score score --groups sex,race -o repair.model",
    "Fitting the repair",
    "epsilon",
)
def calibrate(job: Job, /, output: ModelOut) -> Done:
    """Fit a repair that makes a model's scores right in every large subgroup."""
    result = job.run()
    job.progress("Testing it on held-out rows", 0.5)
    result.report()
    result.write(output, report=job.report)
    return Done(result, [output, _receipt(output) if "epsilon" in job.given else None])


@command("repair.model people.csv -o scored.csv", "Scoring")
def apply(job: Job, /, output: TableOut) -> Done:
    """Add a model's score to a table, or coarsen the table."""
    result = job.run()
    result.write(output, report=job.report)
    return Done(result, [output])


@command("people.csv --label stayed --max-loss 0.02 -o form.model", "Starting")
def minimize(job: Job, /, output: ModelOut) -> Done:
    """Find how little needs to be collected for a model to do nearly as well."""
    result = job.run()
    result.write(output, report=job.report)
    return Done(result, [output], passes=result.passes)


@command("people.csv --label stayed --id id -o scorecard.model", "Training")
def train(job: Job, /, output: ModelOut) -> Done:
    """Fit a scorecard from which people can be removed exactly."""
    result = job.run()
    result.write(output, report=job.report)
    return Done(result, [output])


@command("scorecard.model requests.csv", "Forgetting")
def forget(job: Job, /) -> Done:
    """Remove people from a scorecard, and rewrite its file."""
    result = job.run()
    return Done(result, [job.given["model"], result.file])


@command("scorecard.model")
def fingerprint(model: options.Scorecard, as_json: Annotated[bool, JSON] = False) -> None:
    """Print a scorecard's fingerprint. Any rows in its file are refitted to confirm it."""
    from tabtrust.rights.scorecard.model import load_scorecard

    found = load_scorecard(model).fingerprint
    echo(json.dumps({"fingerprint": found}) if as_json else found)


@command("scorecard.model -o deployed.model")
def export(model: options.Scorecard, output: ModelOut) -> None:
    """Write a scorecard's weights alone, for deployment."""
    from tabtrust.rights.scorecard.model import load_card

    load_card(model).save(output)
    echo(f"Wrote {output}, which holds no id and no row.")


@command("scorecard.model people.csv --cutoff 0.5 --favourable high -o reasons.csv")
def explain(job: Job, /, output: TableOut) -> Done:
    """Give the principal reasons for each adverse decision."""
    result = job.run()
    result.write(output, report=job.report)
    return Done(result, [output])


@command("project.toml -o dossier")
def dossier(
    job: Job,
    /,
    init: Annotated[
        bool, _writes("--init", kinds.SWITCH, "Write a commented PROJECT.toml to start from.")
    ] = False,
) -> Done | None:
    """Gather a system's evidence in linked pages, and exit 1 if it misses a threshold."""
    if not init:
        with display.progress() as progress:
            result = replace(job, progress=progress).run()
        return Done(result, advice=f"Open {result.page}", passes=result.passes)
    if "output" in job.given or job.report:
        raise InputError(
            "--init writes only a project file. Name it without -o, as in `tabtrust dossier "
            "--init loans.toml`."
        )
    path = replace(job, name="init_dossier").run()
    if JSON.key in job.given:
        echo(json.dumps({"project": str(path)}))
    else:
        text = f"Wrote {path}. Fill in its [data], then run `tabtrust dossier {path}`."
        display.show_parts([Finding(text)])
    return None
