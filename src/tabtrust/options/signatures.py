"""What follows from a public function's signature: its checks, its docstring and its options."""

import inspect
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import wraps
from types import SimpleNamespace
from typing import Any, ParamSpec, TypeVar, get_args, get_origin

from tabtrust.errors import InputError
from tabtrust.options.option import Doc, Option, Parameter

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")


def public(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Check the kind and range of each argument in every call, and list them in the docstring."""
    signature, parameters = inspect.signature(function), parameters_of(function)
    mappings = [name for name, each in signature.parameters.items() if _is_mapping(each.annotation)]

    @wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned:
        given = (bound := signature.bind_partial(*args, **kwargs)).arguments
        for name, value in given.items():
            # A numpy scalar would reach the result, and neither JSON nor a page takes one.
            if type(value).__module__ == "numpy" and value.shape == ():
                given[name] = value.item()
            if name in mappings and value is not None and not hasattr(value, "items"):
                raise InputError(f"`{name}` takes a dict, not a {type(value).__name__}.")
        check(parameters, given)
        return function(*bound.args, **bound.kwargs)

    call.__doc__ = documented(function, "Args")
    return call


def _is_mapping(annotation: Any) -> bool:
    """Whether it is `Annotated[Mapping[...] | None, ...]`."""
    members = get_args(getattr(annotation, "__origin__", None))
    return [get_origin(each) or each for each in members] == [Mapping, type(None)]


def with_arguments_of(
    sibling: Callable[Arguments, Any],
) -> Callable[[Callable[[SimpleNamespace], Returned]], Callable[Arguments, Returned]]:
    """Give a function the signature of a `sibling`. It receives the arguments as one object."""
    signature = inspect.signature(sibling)

    def decorate(function: Callable[[SimpleNamespace], Returned]) -> Callable[Arguments, Returned]:
        @wraps(function)
        def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned:
            (bound := signature.bind(*args, **kwargs)).apply_defaults()
            return function(SimpleNamespace(**bound.arguments))

        returned = function.__annotations__["return"]
        call.__annotations__ = sibling.__annotations__ | {"return": returned}
        vars(call)["__signature__"] = signature.replace(return_annotation=returned)
        return call

    return decorate


def check(parameters: Sequence[Parameter], values: Mapping[str, Any]) -> None:
    """Refuse a value that its option does not allow. None is allowed where it is the default."""
    for each in parameters:
        value = values.get(each.option.name, each.default)
        if value is not each.default:
            each.option.check(value, each.default)


def documented(function: Callable[..., Any], heading: str) -> str:
    """The docstring, with the help of each argument put in above its example."""
    lines = [
        textwrap.fill(
            f"{name}: {declaration(each.annotation, name).doc}",
            96,
            initial_indent="    ",
            subsequent_indent="        ",
        )
        for name, each in inspect.signature(function).parameters.items()
    ]
    text, mark, example = inspect.cleandoc(function.__doc__ or "").partition("\n\nExample:")
    return "\n".join([f"{text}\n\n{heading}:", *lines]) + mark + example


def declaration(annotation: Any, name: str) -> Option | Doc:
    """What the annotation of the argument `name` says of it."""
    found = getattr(annotation, "__metadata__", [None])[-1]
    if not isinstance(found, Option | Doc):
        raise TypeError(f"Annotate the argument {name!r} with an Option or a Doc.")
    if isinstance(found, Option) and found.name != name:
        raise TypeError(f"The option {found.flag} needs argument={name!r}, or another flag.")
    return found


def parameters_of(function: Callable[..., Any]) -> list[Parameter]:
    """The options of a function or a dataclass, in their order. One before a `/` is none."""
    return [
        Parameter(found, ... if each.default is each.empty else each.default)
        for name, each in inspect.signature(function).parameters.items()
        if each.kind is not each.POSITIONAL_ONLY
        and isinstance(found := declaration(each.annotation, name), Option)
    ]


def flattened(parameters: Sequence[Parameter]) -> dict[str, Parameter]:
    """By key: what the command line and the project file take for these arguments."""

    def each_of(parameter: Parameter) -> Iterator[Parameter]:
        yield from [parameter] * bool(parameter.option.flag)
        yield from parameter.option.parts

    return {each.option.key: each for parameter in parameters for each in each_of(parameter)}


def arguments_for(
    parameters: Sequence[Parameter], given: Mapping[str, Any], class_named: Callable[[str], Any]
) -> dict[str, Any]:
    """The arguments of a call, from the values that are `given` by key.

    `class_named` finds a class such as `Layout`, to build from its parts.
    """
    arguments = {}
    for option in (each.option for each in parameters):
        if parts := [each.option for each in option.parts if each.option.key in given]:
            arguments[option.name] = _built(option, parts, given, class_named(parts[0].part_of))
        elif option.key in given:
            value = given[option.key]
            arguments[option.name] = not value if option.is_negated else value
    return arguments


def _built(option: Option, parts: Sequence[Option], given: Mapping[str, Any], whole: Any) -> Any:
    if option.flag and option.key not in given:
        raise InputError(f"{parts[0].flag} goes with {option.flag}. Give that too.")
    own = [given[option.key]] if option.flag and option.kind.type is not bool else []
    named = {each.name: given[each.key] for each in parts}
    return whole(*own, **named)
