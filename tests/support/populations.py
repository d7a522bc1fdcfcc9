"""Members, strangers and a holdout from one population, and releases that leak them."""

from functools import cache

import polars as pl

import tabtrust


@cache
def adult():
    return tabtrust.adult()


def thirds(rows=2000, seed=0, table=None):
    mixed = (adult() if table is None else table).sample(3 * rows, shuffle=True, seed=seed)
    return [mixed[at * rows : (at + 1) * rows] for at in range(3)]


def leaking(real, strangers, share):
    copied = round(share * real.height)
    return pl.concat([real[:copied], strangers[copied:]])


def values(result):
    return {name: each.risk.value for name, each in result.risks.items()}
