"""Which columns are named like identifiers. Names are public, so this reads no row.

Publishing a person's id is far worse than withholding a code. So whatever is called an id is
taken for one, unless the name also says that it is the id of a category, as `region_id` does.
"""

import re
import unicodedata
from collections.abc import Iterable


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_ID = _set("id ids identifier ident uid uuid guid")
_NUMBER = _set("number num nbr nr no key code ref reference token")
_OF_A_PERSON = _set(
    "pid eid hid mrn ssn nino iban seqn usubjid pseudonym username passport socialsecurity"
)
_CONTACTS = _set("email phone telephone cellphone")
_PEOPLE = _set(
    "person patient subject participant respondent individual customer client user member "
    "employee applicant borrower beneficiary enrollee claimant policyholder cardholder player "
    "account contestant subj mom"
)
"""Alone, each of these names a column of ids. A `child` or a `student` is as often a trait."""
_PERSONAL = _PEOPLE | _set(
    "student pupil candidate child mother father parent spouse staff worker driver owner holder "
    "voter donor tenant resident citizen inmate offender defendant taxpayer subscriber guest "
    "doctor physician teacher personal personnel national insurance security tax nhs medicare "
    "medicaid licence license badge card membership mobile cell tel fax contact household house "
    "family chart pat pt cust emp empl acct mem resp pers indiv hh fam"
)
"""The id of each of these is one person's, or one household's."""
_NUMBERED = _PERSONAL | _set(
    "provider case policy claim loan application contract record invoice order transaction serial"
)
"""Each of these has its own number, as in `loan_no`. A `visit_no` only counts 1, 2, 3."""
_GLUED = _NUMBERED | _set(
    "visit encounter admission stay episode session trip vehicle veh device row unique study sample"
)
"""What may stand before `id` with no separator. Any other such word is English, as `valid` is."""
_NAME_PARTS = _set("first last given middle maiden family sur fore nick f l")
_ADDRESSES = _set("street home postal mailing billing shipping residential ip mac")
_CATEGORIES = _set(
    "type kind category cat class subclass subcategory group status source disposition reason "
    "level grade tier band segment cluster stratum strata cohort arm wave round phase stage "
    "method mode channel outcome result concept label role rank priority version format scheme "
    "region state country county city town district province area zone tract zip postcode "
    "location place territory market ward site center centre clinic hospital facility school "
    "campus branch office store shop plant warehouse station department dept division unit team "
    "league lg company organisation organization org agency vendor supplier merchant carrier "
    "payer insurer product item sku article brand model plan package program programme service "
    "course campaign promotion ad offer job occupation industry sector position specialty "
    "drug medication treatment procedure diagnosis disease condition test question topic genre "
    "movie film book language currency gender sex race ethnicity religion nationality education "
    "marital color colour size year quarter month week day date time period season term shift "
    "data dataset batch protocol project experiment series species plot sch"
)
_ATTRIBUTES = _CATEGORIES | _set(
    "flag verified valid checked provided present missing match count length age expiry issuer"
)
_QUESTIONS = _set("has have is was any valid same n count total")
_SURVEY_VARIABLES = _set("pid7 persnum")
"""Surveys' names for party identification on a scale of seven, and for a place in a household."""
_YES_OR_NO = _set("yes no y n true false t f 1 0 none")
_PLURALS = (("s$", ""), ("es$", ""), ("ies$", "y"))
_DECORATION = _set("hash hashed masked encrypted anon anonymised anonymized raw old new x y")


def named_like_identifier(name: str) -> bool:
    """Whether a column of this name would say who a row is about, or which record it is.

    >>> [named_like_identifier(name) for name in ("PatientID", "mrn", "valid", "region_id")]
    [True, True, False, False]
    """
    return named_like_key(name) or _is_shared(name_words(name))


def named_like_key(name: str) -> bool:
    """Whether it is an identifier that suggests one person's rows when it repeats.

    A surname or an address is an identifier, but many people share one.
    """
    words = name_words(name)
    if not words or words[0] in _QUESTIONS or name.lower() in _SURVEY_VARIABLES:
        return False
    if words in (["nr"], ["seqno"]):
        return True
    if _ID.intersection(words):
        return _is_id_of_no_category(words)
    *before, last = words
    if last in _NUMBER and before:
        return before[-1] in _NUMBERED | _CONTACTS | _OF_A_PERSON
    if last == "name":
        return not before or before[-1] in _PEOPLE | {"full", "student", "candidate", "legal"}
    if last == "address":
        return before[-1:] == ["email"]
    if last in _CONTACTS:
        return not {"by", "via", "of", "number", "num"}.intersection(before)
    return last in _OF_A_PERSON or may_be_flag(name)


def may_be_flag(name: str) -> bool:
    """Whether an identifier's name also suits a column of yes and no, as `member` and `phone` do.

    Such a column is no identifier if it holds only two values.
    """
    words = name_words(name)
    if len(words) == 1 and words[0] in _PEOPLE:
        return True
    return bool(words) and words[-1] in _CONTACTS


def may_be_constant(name: str) -> bool:
    """Whether one or two values could fill an identifier without their being people.

    So they could in a flag, or in the id of a study or a file, but not in a `patient_id`.
    """
    of_people = _PERSONAL | _OF_A_PERSON | _CONTACTS | {"uid"}
    return may_be_flag(name) or of_people.isdisjoint(name_words(name))


def are_yes_or_no(values: Iterable[str]) -> bool:
    """Whether these are all common spellings of yes and no, and so nobody's identifier."""
    return all(re.sub(r"\.0*$", "", value.lower()) in _YES_OR_NO for value in values)


def refers_to_people(name: str, table: str, targets: Iterable[str]) -> bool:
    """Whether a foreign key `name`, into the columns `targets` of `table`, is an identifier."""
    words = name_words(table)
    nouns = {re.sub(plural, singular, word) for word in words[-1:] for plural, singular in _PLURALS}
    if nouns & (_GLUED | {"people", "children"}):
        return True
    of_category = _CATEGORIES & {*nouns, *name_words(name)}
    return not of_category and any(map(named_like_identifier, targets))


def _is_id_of_no_category(words: list[str]) -> bool:
    at = max(index for index, word in enumerate(words) if word in _ID)
    after = [word for word in words[at + 1 :] if word not in _NUMBER]
    if after:
        return after[-1] not in _ATTRIBUTES
    return at == 0 or words[at - 1] not in _CATEGORIES


def _is_shared(words: list[str]) -> bool:
    if not words or words[0] in _QUESTIONS:
        return False
    *before, last = words
    if last == "name":
        return bool(before) and before[-1] in _NAME_PARTS | _NUMBERED
    return last == "address" and bool(before) and before[-1] in _ADDRESSES


def name_words(name: str) -> list[str]:
    """The name's words in lower case, without digits, accents or a last word such as `hash`."""
    plain = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name))
    plain = re.sub(r"(?i)\be[-_ ]mail", "email", plain.replace("#", " no "))
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", plain)
    words = [part for word in re.findall(r"[^\W\d_]+", spaced.lower()) for part in _unglued(word)]
    while len(words) > 1 and words[-1] in _DECORATION:
        words.pop()
    return words


def _unglued(word: str) -> list[str]:
    """`patientid` as `patient` and `id`."""
    for endings, stems in (
        (_ID, _GLUED),
        (_NUMBER, _NUMBERED | _CONTACTS | {"id"}),
        ({"name"}, _NAME_PARTS | _PEOPLE | {"full"}),
        ({"address"}, _ADDRESSES | {"email"}),
    ):
        for ending in endings:
            if word.endswith(ending) and word.removesuffix(ending) in stems:
                return [word.removesuffix(ending), ending]
    return ["id", word[2:]] if word.startswith("id") and word[2:] in _PEOPLE else [word]
