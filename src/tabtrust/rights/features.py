"""The columns that a model learns from."""

from collections.abc import Sequence

from tabtrust.errors import InputError, column_names
from tabtrust.fairness.records import Records


def feature_names(
    records: Records, features: Sequence[str] | None, ignore: Sequence[str], taken: Sequence[str]
) -> list[str]:
    """Those in `features`, or else all, but for those to `ignore` and those `taken` by a role."""
    given = records.several("features", column_names(features, "--features"))
    barred = records.same_as([*taken, *records.several("ignore", column_names(ignore, "--ignore"))])
    names = [name for name in (records.names if features is None else given) if name not in barred]
    if not names:
        raise InputError("No column is left to learn from. Check --features and --ignore.")
    return names
