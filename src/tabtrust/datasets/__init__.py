"""The table that ships with tabtrust, for the demo and the examples."""

from importlib import resources

import polars as pl

CREDIT = (
    "Adult, by Barry Becker and Ronny Kohavi (1996), UCI Machine Learning Repository, CC BY 4.0"
)


def adult() -> pl.DataFrame:
    """48,842 people from the 1994 US census, in 15 columns. See `CREDIT`.

    Example:
        >>> tabtrust.adult().shape
        (48842, 15)
    """
    return pl.read_parquet(resources.files(__package__).joinpath("adult.parquet").read_bytes())
