"""Which protected trait a column is named for. No row is looked at."""

import re
import unicodedata

BARRED = ("sex", "race", "ethnicity", "religion", "national origin", "disability")
"""No model reads a column that is named for one of these, unless the user lets it in."""

RESTRICTED = ("age", "marital status", "public assistance")
"""The law allows these in some decisions and not in others. A model may read them, and says so."""

# Words that say whose trait it is, or how it is coded, and so leave the meaning as it was.
_WHOSE = (
    "(?:is|has|was|non|not|co|self|derived|reported|imp|imputed|applicant|app|borrower|customer"
    "|cust|client|patient|employee|candidate|student|person|respondent|member|user|head|spouse"
    "|mother|father|child|driver|victim|defendant|birth|legal|p)"
)
_HOW = (
    "(?:flag|flg|ind|indicator|dummy|bin|binary|yn|yes|no|true|false|code|cd|cat|category|group"
    "|grp|status|type|desc|label|var|id|alone|only|nh|pct|percent|share|prop|prob|pop|population)"
)
_FILLER = f"(?:{_WHOSE}|{_HOW})"


def _anywhere(words: str) -> str:
    """As a whole word, or run together with a filler, as in applicantsex. Not as in Essex."""
    return rf"\b{_WHOSE}?(?:{words}){_HOW}?\b"


def _last(words: str) -> str:
    """As what the name is about: applicant_white, but not white_blood_cells."""
    return rf"\b{_WHOSE}?(?:{words})(?: ?{_FILLER}| [a-z])*$"


def _alone(words: str) -> str:
    """With nothing but fillers: is_disabled, but not alerts_disabled."""
    return rf"^(?:{_FILLER} ?)*(?:{words})(?: ?{_FILLER})*$"


# The terse names are those of the US Census's ACS, of NHANES and of HMDA.
_NAMES = {
    "sex": (
        "gender|gndr|female|pregnan|geschlecht|sexual ?orientation|sexuality|lgbt",
        _anywhere("sex(?! offen)|sexe|sexo|males?|wom[ae]n|gendr|riagendr|non ?binary"),
        _alone("m[ae]n|fem|boy|girl|gay|lesbian|genero"),
    ),
    "race": (
        "caucasian|african ?american|american ?indian|native ?american|pacific ?islander",
        "alaskan? ?native|hawaiian|racial|skin ?(?:colou?r|tone)|(?:of|non) colou?r$",
        _anywhere("race|raceeth|racehisp|raza|amind|hipac|aian|nhpi|aapi|bipoc|bame"),
        _last("blacks?|whites?|asians?|indian|african|minority|indigenous|aboriginal"),
        _alone("colou?r|native|rac p|rac(?:blk|wht|asn|aian|nh|pi|sor)|ridreth"),
    ),
    "ethnicity": (
        "ethnic|hispan",
        _anywhere("hisp|latin[oax]|eth|ethn|etnia|ancestry|caste|tribe"),
        _alone("roma|arab|anc p"),
    ),
    "religion": (
        "relig",
        _anywhere("muslim|jewish|christian|catholic|protestant|hindu|sikh|buddhist|atheist"),
        _alone("faith|creed|denomination"),
    ),
    "national origin": (
        "nationalit|nativity|citizenship|native ?country|national ?origin|immigra",
        "native ?language|first ?language|mother ?tongue",
        "(?:country|place) ?(?:of ?)?(?:birth|origin)|birth ?(?:country|place)",
        r"foreign ?(?:born|worker|national)|foreigner|\bborn (?:in|abroad)\b",
        _anywhere("origin(?! (?:airport|station|port|city|channel|fee))"),
        _alone("(?:us )?citizen|migrant|foreign|cit|pobp"),
    ),
    "disability": (
        "disabilit|handicap|wheelchair|veteran disabled|disabled veteran",
        _alone("disab|disabled|deaf|blind|dis|dear|deye|drem|dphy|dout|ddrs|dvet"),
    ),
    "age": (
        "date ?of ?birth|year ?of ?birth|birth ?(?:date|day|year|yr)|senior ?citizen",
        _anywhere("x?age(?:p|ph|yrs?|years|band|range|[gl]te?)?|dob|yob"),
    ),
    "marital status": (
        "marital|married|marriage|divorced|widowed|civil ?status",
        _alone("mar|msp"),
    ),
    "public assistance": ("public ?assistance",),
}
_PATTERNS = {trait: re.compile("|".join(patterns)) for trait, patterns in _NAMES.items()}


def trait_named(name: str) -> str | None:
    """The one of `BARRED` or `RESTRICTED` that a column's name stands for, if any.

    Together they are the bases of a decision that may be prohibited.
    """
    plain = "".join(
        each for each in unicodedata.normalize("NFKD", name) if not unicodedata.combining(each)
    )
    spaced = re.sub("(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", plain)
    words = " ".join(re.findall(r"[^\W\d_]+", spaced.lower()))
    return next((trait for trait, pattern in _PATTERNS.items() if pattern.search(words)), None)
