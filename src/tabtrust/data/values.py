"""What the text of a label or a group means: no answer, or the same as another text."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from itertools import combinations

import polars as pl

from tabtrust.parsing.forms import MISSING_WORDS

YES, NO = {"1", "true", "yes", "y", "t"}, {"0", "false", "no", "n", "f"}

_UNKNOWN = (
    r"unk|unknown(?: invalid)?|n ?a|nan|null|blank|missing|no (?:answer|response|data)"
    r"|un(?:disclosed|specified|declared|identified|recorded|reported)"
    r"|(?:not|non) (?:declared|specified|disclosed|provided|answered|available|reported|stated"
    r"|known|applicable|identified|indicated|given|recorded|collected|asked)(?: .*)?"
    r"|do ?n ?o?t know(?: not sure)?|unable to (?:obtain|determine|answer)|free form text only"
)
_WITHHELD = (
    r"(?:i )?(?:(?:do ?n ?o?t|did ?n ?o?t|(?:would )?rather not|prefers? not|cho?oses? not"
    r"|declined?|declines|refused?)(?: wish| want)?(?: to)?"
    r" (?:answer|say|disclose|(?:self )?identify|respond|specify|state|provide|report)(?: .*)?"
    r"|declined?|refused?|withheld|opt(?:ed)? out)"
)
# Registers say "Race Not Available", "Information not provided" or "Patient Refused".
_SUBJECT = r"(?:(?:race|sex|gender|ethnicity|age|information|patient|applicant|other) )?"
_UNANSWERED = re.compile(rf"{_SUBJECT}(?:{_UNKNOWN}|{_WITHHELD})(?: (?:{_UNKNOWN}|{_WITHHELD}))?")
_INITIALS = {"m": "male", "f": "female", "y": "yes", "n": "no"}


def words_of(text: str) -> str:
    """Lower-case words, without punctuation or "or"."""
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).casefold())
    return " ".join(word for word in words if word != "or")


def missing_labels(texts: pl.Series, positive: Iterable[str] = ()) -> pl.Series:
    """Whether each label or decision says nothing. "Declined" is a decision, and says much.

    So is "None", unless the `positive` values are a plain yes or no.
    """
    plain = {each.casefold().removesuffix(".0") for each in positive} <= YES | NO
    marks = [each for each in MISSING_WORDS if plain or each != "None"]
    words = texts.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"[\W_]+", " ")
    words = words.str.replace_all(" or ", " ", literal=True).str.strip_chars()
    return texts.is_in(marks) | words.str.contains(f"^(?:{_UNKNOWN})$")


def is_missing_group(text: str, column: str = "") -> bool:
    """Whether a group's value is unknown or withheld.

    "None" is a group, as of religion. NA is one among places, and U is none among sexes.
    """
    if text == "NA" and re.search("(?i)region|countr|continent|market|territor", column):
        return False
    if text == "U" and re.search("(?i)sex|gender|race|ethnic", column):
        return True
    return (text in MISSING_WORDS and text != "None") or bool(_UNANSWERED.fullmatch(words_of(text)))


def unfinished(decisions: Iterable[str]) -> list[str]:
    """The values that say that no decision was made."""
    words = r"(?i)withdr[ae]w|pending|incomplete|cancel|in (?:progress|review)|on hold"
    return [each for each in decisions if re.search(words, each)]


def near_spellings(values: Iterable[str]) -> list[tuple[str, str]]:
    """The pairs that have one skeleton."""
    texts, alike = pl.Series(values=[*values], dtype=pl.String), defaultdict(list)
    for text, skeleton in zip(texts, skeletons(texts), strict=True):
        alike[skeleton].append(text)
    return [pair for each in alike.values() for pair in combinations(each, 2)]


def skeletons(texts: pl.Series) -> pl.Series:
    """Each text without its case, accents, spacing or closing mark, and with M as Male.

    Signs and digits stay as they are: <30 is not >30, A+ is not A-, and 1 2 is not 12.
    """
    plain = texts.str.normalize("NFKD").str.to_lowercase()
    for pattern, kept in (
        (r"[\u0300-\u036f'\x22]", ""),
        (r"(\S)[.,;:!\s]+$", "${1}"),
        (r"(\p{L})[\s_\-\u2010-\u2015]+(\p{L})", "${1}${2}"),
        (r"(\D)\s+", "${1}"),
        (r"\s+(\D)", "${1}"),
    ):
        plain = plain.str.replace_all(pattern, kept)
    return plain.replace(_INITIALS)
