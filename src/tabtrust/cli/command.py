"""What is checked on every command line, before the command runs."""

from collections import Counter
from typing import Any

from typer.core import TyperCommand, TyperOption

from tabtrust.errors import InputError


class Command(TyperCommand):
    """Refuses a second value for an option that takes one, and a misleading name for a model."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # The parser would keep the last value, and say nothing of the others.
        values, _, order = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(order).items():
            if not isinstance(option, TyperOption) or option.multiple or option.is_flag:
                continue
            if times > 1:
                raise InputError(
                    f"{option.opts[0]} takes one value, but was given {times} times. Give it once."
                )
            # Writing would refuse the name too, but only after the budget has been spent.
            if option.metavar == "MODEL" or "--model" in option.opts:
                from tabtrust.files import check_model_name

                check_model_name(values[str(option.name)])
        return super().parse_args(ctx, args)
