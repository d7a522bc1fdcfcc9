"""Reading a public function's options from its source, without importing its module.

Importing a job loads numpy, polars and numba, which takes several times as long as a command's
help. Each name in the signature is followed to the statement that binds it, and only that is run.
So a class from such a module goes in quotes there, as in `Annotated["Ledger | None", ...]`.
"""

import ast
import sys
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from tabtrust.options.option import Option, Parameter
from tabtrust.options.signatures import declaration, parameters_of


def declared_by(module: str, function: str) -> list[Parameter]:
    """The options of a public function, whether or not its `module` is loaded."""
    if loaded := getattr(sys.modules.get(module), function, None):
        return parameters_of(loaded)
    return [*_Unloaded(module).parameters(function)]


class _Unloaded(dict[str, Any]):
    """The names of a module, each of which is evaluated when it is first asked for."""

    def __init__(self, module: str):
        self._module = module
        spec: Any = find_spec(module)
        self._statements = ast.parse(spec.loader.get_source(module)).body

    def parameters(self, function: str) -> Iterator[Parameter]:
        (found,) = (
            each.args
            for each in self._statements
            if isinstance(each, ast.FunctionDef) and each.name == function
        )
        required = [None] * (len(found.args) - len(found.defaults))
        defaults = [*required, *found.defaults, *found.kw_defaults]
        for argument, default in zip([*found.args, *found.kwonlyargs], defaults, strict=True):
            option = declaration(self._value(argument.annotation), argument.arg)
            if isinstance(option, Option):
                yield Parameter(option, self._value(default))

    def __missing__(self, name: str) -> Any:
        for statement in self._statements:
            match statement:
                case ast.Assign([ast.Name(bound)], value) if bound == name:
                    return self.setdefault(name, self._value(value))
                case ast.ImportFrom(str(home), names):
                    for each in (each for each in names if name == (each.asname or each.name)):
                        if home.startswith("tabtrust.") and home not in sys.modules:
                            return self.setdefault(name, _Unloaded(home)[each.name])
                        return getattr(__import__(home, fromlist=[each.name]), each.name)
                case ast.ClassDef(bound) | ast.FunctionDef(bound) if bound == name:
                    return getattr(import_module(self._module), name)
                case ast.AnnAssign(ast.Name(bound), _, value) if bound == name:
                    return self.setdefault(name, self._value(value))
        raise KeyError(name)

    def _value(self, node: ast.expr | None) -> Any:
        if node is None:
            return ...
        return eval(compile(ast.Expression(node), self._module, "eval"), {}, self)
