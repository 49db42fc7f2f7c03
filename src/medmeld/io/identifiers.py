"""The one rule by which text loses a patient's identifiers, for every output that is not DICOM."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Any

_KEYWORDS = "PatientID", "AccessionNumber", "PatientName", "PatientBirthDate"
_LEAST_LETTERS = 2  # An initial, or a single digit, is nobody in particular.
_LEAST_LETTERS_INSIDE_A_WORD = 5  # A shorter name or ID would be found inside words by chance.
_BETWEEN = r"[\W_]{0,2}"
_GERMAN_SPELLINGS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ß": "ss"})
# A word ends where letters end, and where a capital follows a small letter or starts a word after other capitals.
_CHANGE_OF_CASE = r"(?-i:(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]))"
_LETTER = r"[^\W\d_]"


def without_identifiers(text: str, headers: Iterable[Mapping[str, Any]]) -> str:
    """`text` with "(patient)" for the ID, accession number, any part of the name, and the date of birth."""
    pattern = _pattern(frozenset(tuple(str(header.get(key, "")) for key in _KEYWORDS) for header in headers))
    composed = unicodedata.normalize("NFC", text)
    return pattern.sub("(patient)", composed) if pattern and pattern.search(composed) else text


@lru_cache(maxsize=16)
def _pattern(patients: frozenset[tuple[str, ...]]) -> re.Pattern[str] | None:
    choices = set[str]()
    for *numbers, name, born in patients:
        choices.update(_number(each) for each in numbers if sum(map(str.isalnum, each)) >= _LEAST_LETTERS)
        choices.update(_names(name), _dates(born))
    return re.compile("|".join(sorted(choices, key=lambda each: (-len(each), each))), re.I) if choices else None


def _number(identifier: str) -> str:
    """An ID, with any punctuation between its parts."""
    parts = re.findall(rf"\d+|{_LETTER}+", identifier)
    if sum(map(len, parts)) < _LEAST_LETTERS_INSIDE_A_WORD or not any(map(str.isdigit, parts)):
        return rf"(?<![^\W_]){_BETWEEN.join(parts)}(?![^\W_])"
    return r"(?<!\d)" * parts[0].isdigit() + _BETWEEN.join(parts) + r"(?!\d)" * parts[-1].isdigit()


def _names(name: str) -> Iterator[str]:
    for word in re.findall(r"[^\W_]+", unicodedata.normalize("NFC", name).lower()):
        plain = "".join(letter for letter in unicodedata.normalize("NFKD", word) if not unicodedata.combining(letter))
        # Chinese and Japanese are written without spaces, and one character can be a whole name.
        if unicodedata.east_asian_width(word[0]) == "W":
            yield word
        elif not word.isalpha():
            yield from [_number(word)] * (len(word) >= _LEAST_LETTERS)
        elif len(word) >= _LEAST_LETTERS:
            for spelling in {word, plain, word.translate(_GERMAN_SPELLINGS)}:
                yield rf"(?:(?<!{_LETTER})|{_CHANGE_OF_CASE}){re.escape(spelling)}(?:(?!{_LETTER})|{_CHANGE_OF_CASE})"


def _dates(born: str) -> Iterator[str]:
    """In any of the three usual orders, with the month as a number or a name."""
    with suppress(ValueError):
        date = datetime.strptime(born, "%Y%m%d")
        year, month = f"(?:{date.year // 100})?{date:%y}", f"(?:0?{date.month}|{date:%b}[a-z]*)"
        day = f"0?{date.day}(?:st|nd|rd|th)?"
        for order in ((year, month, day), (day, month, year), (month, day, year)):
            yield rf"(?<!\d){_BETWEEN.join(order)}(?!\d)"
