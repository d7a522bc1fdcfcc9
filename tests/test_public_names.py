"""What `tabtrust` exports is documented, with examples that run."""

import doctest
import inspect
import re
from dataclasses import fields, is_dataclass
from functools import cached_property
from typing import get_args

import pytest

import tabtrust

PUBLIC = {name: getattr(tabtrust, name) for name in tabtrust.__all__}
FUNCTIONS = [name for name, each in PUBLIC.items() if inspect.isfunction(each)]
EXAMPLES = [name for name in PUBLIC if name in FUNCTIONS or ">>>" in PUBLIC[name].__doc__]


@pytest.mark.usefixtures("folder", "seeded_noise")
@pytest.mark.parametrize("name", EXAMPLES)
def test_the_example_gives_what_it_shows(name):
    parser, names = doctest.DocTestParser(), {"tabtrust": tabtrust}
    example = parser.get_doctest(PUBLIC[name].__doc__, names, name, None, 0)
    outcome = doctest.DocTestRunner().run(example)
    assert outcome.attempted
    assert not outcome.failed


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_argument_is_in_the_docstring(name):
    function = PUBLIC[name]
    for argument in inspect.signature(function).parameters:
        assert f"\n    {argument}: " in function.__doc__


def returned_by(name):
    annotation = inspect.signature(PUBLIC[name]).return_annotation
    if isinstance(annotation, str):
        annotation = getattr(inspect.getmodule(PUBLIC[name]), annotation)
    classes = get_args(annotation) or [annotation]
    return [each for each in classes if each.__module__.startswith("tabtrust.")]


RETURNED = {each.__name__: each for name in FUNCTIONS for each in returned_by(name)}


def attributes_of(kind):
    """Its public fields and properties. `protected` is every result's, and of no use to callers."""
    members = inspect.getmembers(kind, lambda each: isinstance(each, property | cached_property))
    names = [each.name for each in fields(kind)] if is_dataclass(kind) else []
    return {name for name in (*names, *dict(members)) if name[0] != "_"} - {"protected"}


@pytest.mark.parametrize("name", RETURNED)
def test_a_returned_type_is_exported(name):
    assert PUBLIC[name] is RETURNED[name]


@pytest.mark.parametrize("name", RETURNED)
def test_a_returned_type_names_its_attributes(name):
    text = RETURNED[name].__doc__
    named = {*re.findall(r"(?m)^ +(\w+): ", text), *re.findall(r"`(\w+)`", text)}
    assert sorted(attributes_of(RETURNED[name]) - named) == []
