"""`demo`: one story on the Adult table, from a private release to a dossier."""

from collections.abc import Callable, Sequence
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from tabtrust.applying import apply
from tabtrust.datasets import CREDIT, adult
from tabtrust.dossiers.job import compile_dossier
from tabtrust.dossiers.project import Project
from tabtrust.dossiers.runner import JobRunner
from tabtrust.errors import InputError
from tabtrust.evaluation.holdout import split
from tabtrust.fairness.audit.job import audit
from tabtrust.fairness.calibration.job import calibrate
from tabtrust.files import make_folder, text_writer, write_together
from tabtrust.report.content import Finding, Progress, Table
from tabtrust.report.result import Result
from tabtrust.rights.scorecard.forgetting import forget
from tabtrust.rights.scorecard.training import train
from tabtrust.synthesis.job import synth
from tabtrust.synthesis.release import Release

Told = Sequence[Finding | Table]

_FILES = (
    *("project.toml", "adult.csv", "train.csv", "holdout.csv", "synthetic.csv", "adult.model"),
    *(
        "scorecard.model",
        "scored.csv",
        "repair.model",
        "form.model",
        "erased.csv",
        "certificate.txt",
    ),
)
_FEATURES = "education", "occupation", "hours-per-week", "capital-gain"
_PREVIEW_COLUMNS = "age", "education", "occupation", "sex", "hours-per-week", "income"
_PEOPLE_ERASED = 3
_LABEL = "--label income --positive '>50K'"
_SCORING = f"{_LABEL} --score score --cutoff 0.3 --groups sex,race --ignore id"
_RELEASE = "--person id --target income --positive '>50K' --groups sex,race"
_APPLY = "apply scorecard.model holdout.csv --column score -o scored.csv"


class Chapter(NamedTuple):
    """The `commands` do what `run` does."""

    title: str
    commands: Sequence[str]
    run: Callable[[Progress], Told]


class Story:
    """The two slow jobs are run by the dossier's own job runner, which keeps their results."""

    def __init__(self, folder: Path):
        text = resources.files(__package__).joinpath("demo.toml").read_text("utf-8")
        _claim(folder, mark=text.partition(".")[0])
        people, project = adult().with_row_index("id", offset=1), folder / "project.toml"
        write_together({project: text_writer(text), folder / "adult.csv": people.write_csv})
        self._folder, self._jobs = folder, JobRunner(Project.load(project))
        data = self._jobs.project.data
        self._label: dict[str, Any] = {"label": data.label, "positive": data.positive}
        self._scoring: dict[str, Any] = self._label | {
            "score": data.score,
            "cutoff": data.cutoff,
            "groups": data.groups,
            "ignore": ["id"],
        }

    def opening(self) -> Told:
        """What the story is about."""
        story = (
            "Imagine a lender who holds it, and approves those who are likely to earn over "
            f"$50,000. The thresholds are fixed first, in {self._jobs.project.path}. The commands "
            "show how to take each step yourself, in that folder."
        )
        return [Finding(f"The real table is {CREDIT}."), Finding(story)]

    def chapters(self) -> list[Chapter]:
        """To be run in order."""
        return [
            Chapter(
                "Release: a table to share in place of the real one",
                [
                    "split adult.csv --person id --train train.csv --holdout holdout.csv",
                    f"synth train.csv --epsilon 1 {_RELEASE} -o synthetic.csv --model adult.model",
                ],
                self._release,
            ),
            Chapter(
                "Evaluate: does it leak, and is it any use?",
                [f"evaluate train.csv synthetic.csv --holdout holdout.csv {_RELEASE}"],
                self._evaluate,
            ),
            Chapter(
                "Audit: whom does a simple score get wrong?",
                [
                    f"train train.csv {_LABEL} --id id --features {','.join(_FEATURES)} "
                    "-o scorecard.model",
                    _APPLY,
                    f"audit scored.csv {_SCORING}",
                ],
                self._audit,
            ),
            Chapter(
                "Repair: can that be put right?",
                [f"calibrate scored.csv {_SCORING} -o repair.model"],
                self._repair,
            ),
            Chapter(
                "Minimise: how little does the lender need to ask?",
                [
                    f"minimize holdout.csv {_LABEL} --person id --sensitive sex,race "
                    "--max-loss 0.02 -o form.model"
                ],
                self._minimise,
            ),
            Chapter(
                f"Forget: {_PEOPLE_ERASED} people ask to be erased from the model",
                ["forget scorecard.model erased.csv --certificate certificate.txt", _APPLY],
                self._forget,
            ),
            Chapter(
                "Dossier: the evidence against the thresholds",
                ["dossier project.toml -o dossier"],
                self._dossier,
            ),
        ]

    def _release(self, progress: Progress) -> Told:
        folder, keys = self._folder, self._jobs.project.evaluate
        assert keys is not None and keys.holdout is not None
        split(folder / "adult.csv", person=keys.person).write(keys.real, keys.holdout)
        made = synth(
            keys.real,
            epsilon=1,
            person=keys.person,
            rows_per_person=1,
            target=keys.target,
            positive=keys.positive,
            groups=keys.groups,
            progress=progress,
        )
        assert isinstance(made, Release)
        made.write(keys.synthetic, model=keys.model)
        preview = next(made.batches(as_text=True)).select(_PREVIEW_COLUMNS).head(3).fill_null("")
        assert made.model.receipt is not None
        return [
            Finding(f"{made.headline()} {made.model.receipt.promise()}"),
            Table(preview.columns, preview.rows()),
        ]

    def _evaluate(self, progress: Progress) -> Told:
        progress("Attacking the release, and training on it", 0)
        return _leading(self._jobs.release, 12)

    def _audit(self, progress: Progress) -> Told:
        folder = self._folder
        train(folder / "train.csv", id="id", features=_FEATURES, **self._label).write(
            folder / "scorecard.model"
        )
        self._score()
        return _leading(audit(folder / "scored.csv", progress=progress, **self._scoring), 8)

    def _repair(self, progress: Progress) -> Told:
        progress("Fitting the repair", 0)
        result = calibrate(self._folder / "scored.csv", **self._scoring)
        result.write(self._folder / "repair.model")
        return _leading(result, 3)

    def _minimise(self, progress: Progress) -> Told:
        progress("Searching for the shortest form", 0)
        result = self._jobs.minimisation
        assert result is not None
        result.write(self._folder / "form.model")
        return result.report().brief()

    def _forget(self, progress: Progress) -> Told:
        folder = self._folder
        erased = pl.read_csv(
            folder / "train.csv", columns=["id"], n_rows=_PEOPLE_ERASED, glob=False
        )
        write_together({folder / "erased.csv": erased.write_csv})
        # An earlier demo's certificate is of a model that is gone.
        (folder / "certificate.txt").unlink(missing_ok=True)
        done = forget(
            folder / "scorecard.model",
            folder / "erased.csv",
            certificate=folder / "certificate.txt",
        )
        self._score()
        return done.report().brief()

    def _dossier(self, progress: Progress) -> Told:
        self._jobs.progress = progress
        result = compile_dossier(self._jobs, self._folder / "dossier")
        gate = "" if result.passes else "In CI this would exit with 1, and stop the release. "
        return [*result.report().brief(), Finding(f"{gate}Open {result.page}")]

    def _score(self) -> None:
        folder = self._folder
        apply(folder / "scorecard.model", folder / "holdout.csv", column="score").write(
            folder / "scored.csv"
        )


def _leading(result: Result | None, most: int) -> Told:
    """The first findings that have a lead. The dossier has the rest."""
    assert result is not None
    return [each for each in result.report().summary if isinstance(each, Finding) and each.lead][
        :most
    ]


def _claim(folder: Path, mark: str) -> None:
    """Only an earlier demo's files are replaced, and its project file starts with the `mark`."""
    make_folder(folder)
    project, taken = folder / _FILES[0], [name for name in _FILES if (folder / name).exists()]
    if taken and not (project.is_file() and project.read_bytes().startswith(mark.encode())):
        raise InputError(
            f"{folder / taken[0]} would be overwritten. Choose another folder with -o."
        )
