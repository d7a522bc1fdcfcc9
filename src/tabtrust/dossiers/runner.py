"""Running the jobs that apply to a project. Each is run once, when it is first asked for."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

import polars as pl

from tabtrust.addresses import Address
from tabtrust.data.dataset import Dataset
from tabtrust.data.label_types import LabelType
from tabtrust.data.labels import Classes, amounts
from tabtrust.data.roles import Roles
from tabtrust.dossiers.erasure import Erasure, gives_exactly, problem_with_ids
from tabtrust.dossiers.linked_origin import origin_of_database, origin_of_histories
from tabtrust.dossiers.monitoring.readings import series_of
from tabtrust.dossiers.monitoring.series import Series
from tabtrust.dossiers.project import Project
from tabtrust.dossiers.release_origin import ReleaseOrigin, filled, origin_of
from tabtrust.dossiers.scoring_jobs import ScoringJobs
from tabtrust.errors import InputError, require_column
from tabtrust.evaluation.job import evaluate
from tabtrust.evaluation.result import Evaluation
from tabtrust.files import require_file
from tabtrust.io.linked import digest_of_tables, is_one_table, is_whole_database, open_tables
from tabtrust.io.reading import digest_of_table, open_release, open_table
from tabtrust.io.source import Source
from tabtrust.models import load_model
from tabtrust.report.content import Progress, silent
from tabtrust.report.result import Result
from tabtrust.rights.identity import distinct_ids
from tabtrust.rights.minimising.job import minimize
from tabtrust.rights.minimising.result import Minimisation
from tabtrust.rights.reasons.job import explain
from tabtrust.rights.scorecard.forgetting import listed_ids
from tabtrust.rights.scorecard.model import Scorecard, load_card
from tabtrust.synthesis.linked.model import LinkedModel
from tabtrust.synthesis.linked.release import LinkedRelease
from tabtrust.synthesis.release import Release, sample

JOBS = {
    "quality": "Examining the data",
    "directions": "Examining the data",
    "maturity": "Examining the data",
    "population": "Comparing the periods with the baseline",
    "impact": "Comparing selection rates",
    "amounts": "Comparing amounts",
    "nyc": "Making the NYC tables",
    "reasons": "Ranking reasons",
    "erasure": "Looking for forgotten people",
    "receipt": "Reading the receipt",
    "audit": "Auditing",
    "series": "Measuring each period",
    "repair": "Trying a repair",
    "release": "Judging the release",
    "receipt_problem": "Tracing the release to its model",
    "unattacked": "Tracing the release to its model",
    "minimisation": "Minimising",
}
"""The quick ones come first, so that a mistake in the file is soon told."""

# Forgetting a few people moves scores less than this, and leaves the reasons as they were. The
# second bound is for rare outcomes, where any two models give scores that close.
_DRIFT, _DRIFT_IN_SPREADS = 0.006, 0.25


class JobRunner(ScoringJobs):
    """A job that does not apply gives None. `digests` has the SHA-256 of each file read."""

    def __init__(self, project: Project, progress: Progress = silent):
        super().__init__(project)
        self.progress = progress
        self.digests: dict[Path | Address, str] = {}
        self._read(project.path)

    def run(self) -> None:
        """Run what is left, and make sure that the digests are of what was measured."""
        for name, path in self.project.files.items():
            with self._under(name.partition(".")[0]):
                self._read(path)
        for at, (name, stage) in enumerate(JOBS.items()):
            self.progress(stage, at / len(JOBS))
            getattr(self, name)
        for path, digest in self.digests.items():
            if self._digest(path) != digest:
                raise InputError(f"{path} changed during the run. Run again once it is finished.")

    @cached_property
    def doubt(self) -> str:
        """Why the outcomes of the mature periods may be incomplete all the same."""
        if self.maturity is None:
            return ""
        # Late outcomes would move the outcome rate and the bias, and hardly the ranking.
        levels = (each for each in self._series if each.of_outcomes and each.ideal != "high")
        return self.maturity.doubt or self.maturity.hint * any(e.significant for e in levels)

    @cached_property
    def series(self) -> tuple[Series, ...]:
        """The figures by period, with their trends. Outcomes that are in doubt have none."""
        return tuple(
            replace(each, trend=None, significant=False)
            if each.of_outcomes and self.doubt
            else each
            for each in self._series
        )

    @cached_property
    def _series(self) -> tuple[Series, ...]:
        jobs = self.impact_by_period, self.amounts_by_period, self.audit_by_period
        return series_of(*jobs, self.period_of_part)

    @cached_property
    def minimisation(self) -> Minimisation | None:
        """How little of a table would do to predict the label."""
        keys = self.project.minimize
        if keys is None or not (keys.file or self._has_outcomes):
            return None
        data = self._data
        with self._under("minimize"):
            file = self._read(keys.file or data.file)
            if file == data.file:
                rows, label_type = self._rows, self.label_type
                positive = self._positive(rows, data.label)
            else:
                # This table stands alone, so that of [data] need not be there yet.
                rows = Dataset.open(file, data.layout).read()
                require_column(str(data.label), rows.names, "--label")
                label_type = LabelType.of(rows, Roles(label=data.label), None, data.label_type)
                positive = []
                if label_type != LabelType.AMOUNT and data.label_type != LabelType.CLASSES:
                    positive = Classes.of(rows, str(data.label), "label").matches(data.positive)
                label_type = LabelType.BINARY if positive else label_type
            unused = {*data.ignore, *data.columns} - {data.label, data.id, *data.by}
            return minimize(
                self._source if file == data.file else file,
                label=data.label,
                label_type=label_type and str(label_type),
                positive=positive,
                features=data.features,
                ignore=[name for name in rows.names if name in unused],
                person=data.id if data.id in rows.names else None,
                min_cell=data.min_cell,
                layout=data.layout,
                **{"sensitive": data.groups, **keys.arguments},
            )

    @cached_property
    def reasons(self) -> Result | None:
        """The reasons for adverse decisions, which must be those of the score that was audited."""
        if (keys := self.project.explain) is None:
            return None
        data, rows = self._data, self._rows
        cutoff = data.cutoff if keys.cutoff is None else keys.cutoff
        assert data.score is not None and cutoff is not None
        with self._under("explain"):
            card = load_card(self._read(keys.model))
            # That it gives the stored scores is a stricter test than any for drift.
            own = card.predict(data.file, layout=data.layout, allow_drift=True)
            stored = amounts(rows, data.score, "score")
            allowed = min(_DRIFT, _DRIFT_IN_SPREADS * float(own.std()))
            if (abs(own - stored) > allowed).any() and not gives_exactly(own, stored):
                raise InputError(
                    f"{keys.model.name} does not give the scores in {data.score!r}, so its reasons "
                    "would not be the system's. Score the table again, or name the right model."
                )
            return explain(
                data=data.file,
                cutoff=cutoff,
                favourable=self._favourable("score"),
                applicants=None if card.reference else data.file,
                allow_drift=True,
                min_cell=data.min_cell,
                layout=data.layout,
                **keys.arguments,
            )

    @cached_property
    def erasure(self) -> Erasure | None:
        """It only counts of the scorecard that gives the audited scores. Nothing is changed."""
        if (keys := self.project.erasure) is None:
            return None
        tested, training = self._rows, self._training
        with self._under("erasure"):
            if not isinstance(model := load_model(self._read(keys.model)), Scorecard):
                raise InputError(
                    f"{keys.model.name} holds no ids. Name the model file that `train` made."
                )
            ids = distinct_ids(listed_ids(self._read(keys.ids), model.recipe.id, keys.layout))
            problem = self._problem_with_scores(model, keys.model.name)
            problem = problem or problem_with_ids(model, ids, tested, training)
        return Erasure(len(ids), len({*ids} & {*model.people().ids}), model.fingerprint, problem)

    @cached_property
    def release(self) -> Evaluation | None:
        """What a synthetic table is good for, and what it gives away."""
        if (keys := self.project.evaluate) is None:
            return None
        with self._under("evaluate"):
            for path in filter(None, (keys.real, keys.synthetic, keys.holdout)):
                self._read(path)
            return evaluate(**keys.arguments, min_cell=self._data.min_cell)

    @cached_property
    def receipt(self) -> Release | LinkedRelease | None:
        """The guarantee that the release's model file records."""
        if (keys := self.project.evaluate) is None or keys.model is None:
            return None
        with self._under("evaluate"):
            return sample(self._read(keys.model))

    @cached_property
    def origin(self) -> ReleaseOrigin | None:
        """Whether the released table is a sample of the model that has the receipt."""
        if (keys := self.project.evaluate) is None or self.receipt is None:
            return None
        model = self.receipt.model
        with self._under("evaluate"):
            if self._has_databases:
                released = open_tables(keys.synthetic, keys.layout, peek=True)
                return origin_of_database(model, released, keys.public)
            if isinstance(model, LinkedModel):
                return origin_of_histories(model, self._released_and_real[0])
            return origin_of(model, *self._released_and_real)

    @cached_property
    def receipt_problem(self) -> str:
        """Why the model's guarantee is not one for the people behind the released table."""
        keys, made, origin = self.project.evaluate, self.receipt, self.origin
        if keys is None or keys.model is None or made is None or origin is None:
            return ""
        if origin.problem:
            advice = (
                "and give what `synth` wrote with it: people from `sample` cannot be traced"
                if isinstance(made, LinkedRelease)
                else "or draw it again with `tabtrust sample`"
            )
            return (
                f"{keys.synthetic.name} is not a sample of {keys.model.name}. "
                f"{origin.problem} Name the model that made it, {advice}."
            )
        if isinstance(made, LinkedRelease) and self._has_databases and self.release:
            person = self.release.scope.person
            return (
                f"The model did not protect all the rows of each of {person!r} together. Run "
                f"`tabtrust synth` with --person {person}."
            ) * (person not in made.model.tables)
        receipt = made.model.receipt
        if receipt is None or keys.person in (None, receipt.person):
            return ""
        assert keys.person is not None
        with self._under("evaluate"):
            real = self._released_and_real[1].read()
            require_column(keys.person, real.names, "--person")
        own = real.texts(keys.person)
        units = real.texts(receipt.person) if receipt.person in real.names else range(len(real))
        pairs = pl.DataFrame({"person": own, "unit": units}).drop_nulls("person")
        return (
            f"People in {keys.person!r} have several rows, which the model did not protect "
            f"together. Run `tabtrust synth` with --person {keys.person}."
        ) * (pairs.n_unique() > pairs["person"].n_unique())

    @cached_property
    def unattacked(self) -> list[str]:
        """Ignored columns that were released with values, and that no private model made."""
        if self.release is None or not (names := self.release.scope.unchecked):
            return []
        if self.receipt and self.receipt.model.receipt and not self.receipt_problem:
            return []
        if self._has_databases:
            # What is ignored there is never read, so it may hold values.
            return [*names]
        with self._under("evaluate"):
            found = {name for rows in self._released_and_real[0].parts() for name in filled(rows)}
        return [name for name in names if name in found]

    @cached_property
    def _has_databases(self) -> bool:
        """Whether the release is judged as a whole database."""
        keys = self.project.evaluate
        return keys is not None and not is_one_table(keys.real, keys.person)

    @cached_property
    def _released_and_real(self) -> tuple[Source, Source]:
        keys = self.project.evaluate
        assert keys is not None
        real = open_table(self._read(keys.real), keys.layout, peek=True)
        return open_release(self._read(keys.synthetic), keys.layout, real.names), real

    def _problem_with_scores(self, model: Scorecard, file: str) -> str:
        data = self._data
        if data.score is None:
            return f"It needs a score under [data], to show that {file} is the audited system."
        if {*model.card.columns} <= {*self._rows.names} and gives_exactly(
            model.card.predict(data.file, layout=data.layout, allow_drift=True),
            amounts(self._rows, data.score, "score"),
        ):
            return ""
        return (
            f"{file} does not give the scores in {data.score!r}, so it is not the audited system. "
            "Score the table again after forgetting, or name the right model."
        )

    def _read(self, path: Path | Address) -> Path | Address:
        if path not in self.digests:
            self.digests[path] = self._digest(path)
        return path

    def _digest(self, path: Path | Address) -> str:
        keys = self.project.evaluate
        is_compared = keys is not None and path in (keys.real, keys.synthetic, keys.holdout)
        if keys and is_compared and is_whole_database(path):
            return digest_of_tables(path, keys.layout, keys.ignore if self._has_databases else ())
        is_file = isinstance(path, Path) and not path.is_dir()
        return digest_of_table(require_file(path) if is_file else path)
