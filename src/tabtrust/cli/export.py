"""`tabtrust export` and `tabtrust fingerprint`"""

import json

import typer

from tabtrust.cli import options


def export(model: options.Scorecard, output: options.ModelOut) -> None:
    """Write a scorecard's weights alone, for deployment."""
    from tabtrust.rights.scorecard.model import load_card

    options.check(tables=[], report=None, inputs=[model], others=[output])
    load_card(model).save(output)
    typer.echo(f"Wrote {output}, which holds no id and no row.")


def fingerprint(model: options.Card, as_json: options.Json = False) -> None:
    """Print a scorecard's fingerprint. Any rows in its file are refitted to confirm it."""
    from tabtrust.rights.scorecard.model import load_scorecard

    found = load_scorecard(model).fingerprint
    typer.echo(json.dumps({"fingerprint": found}) if as_json else found)
