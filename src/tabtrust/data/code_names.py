"""Which columns are named like codes, and which like amounts. Names are public."""

from tabtrust.data.identifiers import name_words


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_CODES = _set(
    "code zip zcta postal plz cep fips geoid tract puma naics sic nace isic isco icd cpt hcpcs drg "
    "ndc sku mcc"
)
_CLASSES = _set(
    "id no nr number key county district municipality commune ward occupation occ industry "
    "school store product item branch station site clinic facility provider agency"
)
_DIAGNOSES = _set("diag diagnosis dx")
_AMOUNTS = _set(
    "amount amt total sum count n num mean median avg average rate share percent pct score index "
    "income inc wage wages salary pay earnings price cost fee fees tuition rent value balance loan "
    "tax sales revenue weight wt wgt pop population size area length distance miles km age "
    "seconds minutes hours days months years time date year of per at since from to in"
)


def named_like_code(name: str) -> bool:
    """Whether numerals in a column of this name stand for classes, and are no amounts.

    >>> [named_like_code(name) for name in ("zipcode", "ICD_1", "lines_of_code", "zip_income")]
    [True, True, False, False]
    """
    last = "".join(name_words(name)[-1:])
    return (last in _CODES or last.endswith("code")) and not named_like_amount(name)


def named_like_class(name: str) -> bool:
    """Whether they may do so, as under `county` or `product_id`."""
    return _ends_in(_CLASSES | _DIAGNOSES, name)


def named_like_diagnosis(name: str) -> bool:
    """Such a column holds codes of three digits, or else the day of the diagnosis."""
    return _ends_in(_DIAGNOSES, name)


def named_like_amount(name: str) -> bool:
    """Whether any word of the name speaks of something counted or measured."""
    return bool(_AMOUNTS.intersection(name_words(name)))


def _ends_in(words: frozenset[str], name: str) -> bool:
    return bool(words.intersection(name_words(name)[-1:])) and not named_like_amount(name)
