"""From the spellings of applicant-tracking systems to the EEO-1 categories.

A spelling is understood whole or not at all. Searching for a word would make every
"White (Not Hispanic or Latino)" Hispanic.
"""

import re
import unicodedata

from tabtrust.data.values import is_missing_group, words_of

UNKNOWN = "Unknown"
SEXES = "Male", "Female"
HISPANIC, NOT_HISPANIC = "Hispanic or Latino", "Not Hispanic or Latino"
SEVERAL = "Two or More Races"

_LATIN = r"(?:hispanic|latin(?:o|a|x|e|oa|ao|o a|a o|o a x))"
_HISPANIC = rf"{_LATIN}(?: {_LATIN})*(?: (?:of )?spanish)?(?: origin)?(?: (?:of )?any race)?"
_NOT_HISPANIC = rf"(?:not|non) ?(?:of )?{_HISPANIC}"
_DENIAL = (
    r"\b(?:not|non)\W*(?:of )?hispanic(?:(?:\W+(?:or|and|of))*\W+(?:latin\w*|spanish|origin))*"
)
_PATTERNS = {
    HISPANIC: _HISPANIC,
    "White": "white|caucasian|white caucasian|caucasian white",
    "Black or African American": (
        "black(?: african american| of african descent)?|african american(?: black)?"
    ),
    "Native Hawaiian or Pacific Islander": (
        "(?:native )?hawaiian(?: (?:oth(?:er)? )?pac(?:ific)? island(?:er)?)?|(?:other )?pacific "
        "islander|nho?pi"
    ),
    "Asian": "(?:east |south |south ?east )?asian(?: american)?",
    "Native American or Alaska Native": (
        "(?:native american|american indian)(?: alaskan?(?: native)?| native alaskan)?"
        "|alaskan? native|aian"
    ),
    SEVERAL: (
        "(?:two|2)(?: more)? races?|(?:two|2) more|(?:multi|bi) ?racial"
        "|(?:mixed|multiple|multi)(?: races?)?"
    ),
}
RACES = tuple(_PATTERNS)
_SEXES = {"Male": "m|male|man|men", "Female": "f|female|woman|women"}
_OTHER_SEXES = "x|non ?binary|gender ?queer|gender non ?conforming"
# In a column of sex or race, these can only be ways of giving no answer.
_UNANSWERED = (
    r"(?:i )?(?:(?:do ?n ?o?t|did ?n ?o?t|would rather not|rather not|prefers? not"
    r"|cho?oses? not|opt(?:ed)? out|declined?|declines|refused?)(?: .*)?)|u|none|"
)


def sex(text: str) -> str | None:
    """One of `SEXES`, or `UNKNOWN`; None if the spelling is not understood."""
    words = _words(text)
    unknown = _unanswered(words) or re.fullmatch(_OTHER_SEXES, words)
    return UNKNOWN if unknown else _find(_SEXES, words)


def race(text: str) -> str | None:
    """One of `RACES`, or `UNKNOWN`. A list is Hispanic if any part is, and else several races."""
    if (whole := _one_race(text)) is not None:
        return whole
    # "Not Hispanic, Latino" is no list, and "Asian & Pacific Islander" is one old category.
    text = re.sub(_DENIAL, "", text.casefold())
    if re.search(r"asian\W+(?:and\W+)?pacific", text):
        return None
    parts = {_one_race(part) for part in re.split(r"[;|,]| and | & |\+", text)}
    known = parts - {UNKNOWN}
    if None in parts or not known:
        return None
    return HISPANIC if HISPANIC in known else known.pop() if len(known) == 1 else SEVERAL


def ethnicity(text: str) -> str | None:
    """What a separate Hispanic column says: `HISPANIC`, `NOT_HISPANIC` or `UNKNOWN`."""
    answers = {
        HISPANIC: f"y|yes|true|1|(?:yes )?{_HISPANIC}",
        NOT_HISPANIC: f"n|no|false|0|(?:no )?{_NOT_HISPANIC}",
    }
    return _find(answers, words := _words(text)) or (UNKNOWN if _unanswered(words) else None)


def _unanswered(words: str) -> bool:
    return bool(re.fullmatch(_UNANSWERED, words)) or is_missing_group(words)


def _one_race(text: str) -> str | None:
    words = " ".join(
        re.sub(rf"\b{_NOT_HISPANIC}\b", "", _words(re.sub(_DENIAL, "", text.casefold()))).split()
    )
    if _unanswered(words) and not re.search("[;|]", text):
        return UNKNOWN
    return _find(_PATTERNS, words.removesuffix(" alone"))


def _words(text: str) -> str:
    """Lower-case words, without "or", or the code and the country that some systems add."""
    text = unicodedata.normalize("NFKC", text).casefold()
    text = re.sub(r"^[0-9]{1,2} ?[-.:=] ?(?=[a-z])", "", text)
    text = re.sub(r"\((?:united states(?: of america)?|usa?)\)", "", text)
    return words_of(text)


def _find(patterns: dict[str, str], words: str) -> str | None:
    return next((name for name, pattern in patterns.items() if re.fullmatch(pattern, words)), None)
