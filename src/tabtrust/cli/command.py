"""Making a command from a public function: its flags, and the checks before it runs."""

import inspect
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

import tabtrust
from tabtrust import options
from tabtrust.addresses import Address, address_of, table_output
from tabtrust.cli import display
from tabtrust.cli.help import write_help
from tabtrust.errors import InputError
from tabtrust.options import kinds
from tabtrust.options.option import CommandOption, Heading, Option, Parameter
from tabtrust.options.signatures import arguments_for, flattened, parameters_of
from tabtrust.options.unloaded import declared_by
from tabtrust.report.content import Progress, silent
from tabtrust.report.result import Result, check_report_name

_public = partial(getattr, tabtrust)
_LINKING = ("synth", "split")
"""The commands that write a whole database if they read one."""
JSON = CommandOption(
    "--json",
    kinds.SWITCH,
    "Print one JSON object instead of the summary.",
    Heading.OUTPUT,
    argument="as_json",
)


@dataclass(frozen=True)
class Job:
    """A call of the public function `name`. `given` has the command line's values, by key."""

    name: str
    parameters: Sequence[Parameter]
    given: Mapping[str, Any]
    progress: Progress = silent

    @property
    def report(self) -> Path | None:
        """The page to write, if any."""
        return self.given.get("report")

    def run(self) -> Any:
        """Call the function, and give its result."""
        function = _public(self.name)
        arguments = arguments_for(self.parameters, self.given, _public)
        if "progress" in inspect.signature(function).parameters:
            arguments["progress"] = self.progress
        return function(**arguments)


@dataclass(frozen=True)
class Done:
    """The `result` to show, the files `written` apart from the report, and any closing `advice`."""

    result: Result
    written: Sequence[Path | None] = ()
    advice: str = ""
    passes: bool = True


@dataclass(frozen=True)
class Command:
    """The options of a public function, and those of the `body`, which writes its result.

    A body with the name of a public function is given a `Job` that calls it. `stage` is the first
    label of the progress bar, if there is one. If the option `receipt_with` is given, the output
    gets a receipt beside it.
    """

    body: Callable[..., Done | None]
    example: str
    stage: str = ""
    receipt_with: str = ""

    @property
    def name(self) -> str:
        return self.body.__name__

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        """Every option, by key."""
        always = [Parameter(options.REPORT), Parameter(JSON, False)] if self._of_function else []
        own = parameters_of(self.body)
        if any(each.option.kind is kinds.NEW_TABLE for each in own):
            own.append(Parameter(options.REPLACE, False))
        return flattened([*self._of_function, *own, *always])

    def parser(self) -> Any:
        """For typer. It passes on only what is given, so that the function's defaults hold."""

        def call(**values: Any) -> None:
            self._run({key: each for key, each in values.items() if each is not None})

        parameters = [_for_typer(each.option) for each in self.parameters.values()]
        vars(call)["__signature__"] = inspect.Signature(parameters)
        call.__annotations__ = {each.name: each.annotation for each in parameters}
        app = typer.Typer(add_completion=False, rich_markup_mode=None)
        app.command(self.name, cls=_Parser, context_settings={"obj": self})(call)
        return typer.main.get_command(app)

    @cached_property
    def _of_function(self) -> list[Parameter]:
        takes_job = "job" in inspect.signature(self.body).parameters
        return declared_by(tabtrust._HOMES[self.name], self.name) if takes_job else []

    def _run(self, texts: Mapping[str, Any]) -> None:
        for key, each in self.parameters.items():
            if each.is_required and key not in texts:
                raise InputError(
                    f"{each.option.flag} is missing. {each.option.help} "
                    f"`tabtrust {self.name} --help` has an example."
                )
        given = {key: self.parameters[key].option.parse(text) for key, text in texts.items()}
        for key, value in given.items():
            if self.parameters[key].option.kind is kinds.FILE:
                given[key] = address_of(value) or Path(value)
        for key in (key for key in given if self.parameters[key].option.kind is kinds.NEW_TABLE):
            given[key] = self._output(key, given)
        self._check_outputs(given)
        own = arguments_for(parameters_of(self.body), given, _public)
        if not self._of_function:
            self.body(**own)
            return
        with display.progress() if self.stage else nullcontext(silent) as progress:
            progress(self.stage, 0)
            done = self.body(job := Job(self.name, self._of_function, given, progress), **own)
        if done is not None:
            display.show(done.result, JSON.key in given, [*done.written, job.report], done.advice)
            if not done.passes:
                raise typer.Exit(1)

    def _output(self, key: str, given: Mapping[str, Any]) -> Path | Address:
        """A table, or all the tables of a database."""
        from tabtrust.io.linked import database_output, is_database_output, is_one_table

        path, may_replace = given[key], options.REPLACE.key in given
        # Only a model knows what it holds, and it refuses an output of the other kind.
        is_whole = self.name == "sample" and is_database_output(path)
        # With no --person, the job's own message lists the tables.
        if self.name in _LINKING and ("person" in given or is_database_output(path)):
            is_whole = not is_one_table(given["data"], given.get("person"))
        return (database_output if is_whole else table_output)(path, may_replace)

    def _check_outputs(self, given: Mapping[str, Any]) -> None:
        """Refuse outputs that could not be written, before any work is done or budget spent."""
        kind_of = {key: self.parameters[key].option.kind for key in given}
        outputs = {key: given[key] for key, kind in kind_of.items() if kind.writes}
        # A job that makes a folder checks its outputs itself, as they may lie in that folder.
        if not outputs or any(
            each.option.kind is kinds.FOLDER for each in self.parameters.values()
        ):
            return
        from tabtrust.files import check_model_name, check_outputs, paths_among
        from tabtrust.io.catalogue import Catalogue
        from tabtrust.io.databases.connecting import identify
        from tabtrust.io.linked import check_tables_output
        from tabtrust.io.writing import check_format
        from tabtrust.privacy.ledger import spare_ledgers
        from tabtrust.privacy.receipt import receipt_path

        for key in (key for key in outputs if kind_of[key] is kinds.NEW_MODEL):
            check_model_name(given[key])
        if self.receipt_with in given and "output" in given:
            outputs["receipt"] = receipt_path(given["output"])
        inputs = [given[key] for key, kind in kind_of.items() if kind is kinds.FILE]
        identify([each for each in (*inputs, *outputs.values()) if isinstance(each, Address)])
        check_outputs(outputs.values(), paths_among(*inputs))
        spare_ledgers(path for key, path in outputs.items() if key != options.LEDGER.key)
        for key in (key for key, kind in kind_of.items() if kind is kinds.NEW_TABLE):
            if not isinstance(output := given[key], Address) or output.part:
                check_format(output)
            elif self.name in _LINKING:
                # The job knows which tables there will be, and checks those.
                check_tables_output(output, Catalogue({}), {}, paths_among(*inputs))
        check_report_name(given.get(options.REPORT.key))


def _for_typer(option: Option) -> inspect.Parameter:
    held: Any = option.kind.type if option.kind.type in (bool, int, float, Path) else str
    # A `Path` would drop slashes from a URL or a query.
    held = str if option.kind in (kinds.FILE, kinds.NEW_TABLE) else held
    held = held if option.kind.parse is None else list[str]
    declared = (
        typer.Argument(metavar=option.flag)
        if option.is_positional
        else typer.Option(option.flag, *option.aliases)
    )
    return inspect.Parameter(
        option.key,
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[held | None, declared],
    )


class _Parser(TyperCommand):
    """Has the grouped help, and refuses a second value for an option that takes one."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        command: Command = ctx.obj
        about = inspect.getdoc(command.body) or ""
        write_help(formatter, command.name, command.example, about, [*command.parameters.values()])

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # The parser would keep the last value, and say nothing of the others.
        _, _, order = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(order).items():
            single = isinstance(option, TyperOption) and not (option.multiple or option.is_flag)
            if single and times > 1:
                raise InputError(
                    f"{option.opts[0]} takes one value, but was given {times} times. Give it once."
                )
        return super().parse_args(ctx, args)
