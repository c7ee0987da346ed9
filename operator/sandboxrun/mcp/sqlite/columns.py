"""Finds the one way of writing numbers or dates that fits every value of a column.

A value alone cannot tell: 1,200 and 01/02/2024 each have two readings. So no value is converted unless its whole column
has a single one.
"""

import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import lru_cache, partial

Reader = Callable[[str], "str | None"]
# With a leading zero, or too long for 64 bits, digits are an identifier.
PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})?(\.[0-9]+)?(?<=[0-9])([eE][-+]?[0-9]{1,2})?")
NUMBER_LIKE = re.compile(r"\W{0,2}\d[\d.,\s]*\W?")
# Digits with a unit that is not known here, and dates whose form is not.
MEASURE_OR_DATE = re.compile(r"(\D{1,4}\s)?\d[\d.,]*\s?\D{0,4}|\d\d?[/-]\d\d?[/-]\d{2,4}")
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d( \d\d:\d\d(:\d\d)?)?")
IP_ADDRESS = re.compile(r"((1?\d?\d|2[0-4]\d|25[0-5])(\.|$)){4}")
UNIT = r"[A-Z]{0,2}\$|[€£¥₹₩₽₺₪%]|kr\.?|zł|Kč|USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|NZD|INR|BRL|MXN|SEK|NOK|DKK|PLN|CZK|ZAR"
AMOUNT = re.compile(rf"(-?)\s*({UNIT})?\s*(-?)([0-9][0-9.,'\u2019\s]*?(?:[eE][-+]?[0-9]{{1,2}})?)\s*({UNIT})?\s*(-?)")
# What spreadsheets and people write for a missing number or date.
MISSING = {"-", "--", "\u2013", "\u2014", "#n/a", "n/a", "n.a.", "na", "nan", "null", "none", "#div/0!", "#value!"}
POINT, COMMA = "decimal point", "decimal comma"
DATES = (
    *("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d.%m.%y", "%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d-%m-%Y"),
    *("%m-%d-%Y", "%d-%b-%Y", "%d-%b-%y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
)
TIMES = (" %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")


class Typed(str):
    """A number that a workbook stores as a number. It has one reading, whatever its neighbours look like."""


def _amount(text: str) -> "tuple[bool, str, str] | None":
    """Whether it is negative, its unit, and its digits with their marks. Accountants put a loss in brackets."""
    text = unicodedata.normalize("NFKC", text) if re.search("[\uff10-\uff19]", text) else text
    bare, in_brackets = re.subn(r"^([^()\d]*)\(([^()]*)\)$", r"\1\2", text) if text.endswith(")") else (text, 0)
    if not (match := AMOUNT.fullmatch(bare.replace("\u2212", "-"))):
        return None
    signs = in_brackets + len(match[1] + match[3] + match[6])
    return (signs == 1, match[2] or match[5] or "", match[4]) if signs < 2 and not (match[2] and match[5]) else None


def _read_number(decimal: str, group: str, text: str) -> "str | None":
    if not (amount := _amount(text)) or IP_ADDRESS.fullmatch(text):
        return None
    is_negative, _, digits = amount
    whole, mark, fraction = digits.partition(decimal)
    groups = re.split(rf"[{group}'\u2019\s]", whole)
    # In India, the groups before the last have two digits.
    sizes = "".join(str(min(len(each), 9)) for each in groups)
    if len(groups) > 1 and (whole.startswith("0") or not re.fullmatch("[123]3+|[12]2+3", sizes)):
        return None
    plain = "-" * is_negative + "".join(groups) + "." * bool(mark) + fraction
    return plain if PLAIN_NUMBER.fullmatch(plain) else None


@lru_cache(maxsize=2**14)
def _read_date(form: str, text: str) -> "str | None":
    """SQLite's date functions, and sorting, need the ISO form."""
    # Without its zeros, 1.2.10 is a version.
    if form == "%d.%m.%y" and not re.match(r"\d\d\.\d\d\.", text):
        return None
    for time in TIMES if ":" in text else ("",):
        with suppress(ValueError):
            moment = datetime.strptime(text, form + time)  # noqa: DTZ007 - the text has no zone
            return moment.isoformat(" ") if time else moment.date().isoformat()
    return None


NUMBERS: "dict[str, Reader]" = {POINT: partial(_read_number, ".", ","), COMMA: partial(_read_number, ",", ".")}


class Column:
    """Takes a column's values one by one, and then says how to read them."""

    def __init__(self, name: str) -> None:
        self.name, self.has_values, self.is_numeric = name, False, False
        self.convert: Reader = lambda text: text
        self._readers = NUMBERS | {form: partial(_read_date, form) for form in DATES}
        self._units: set[str] = set()
        self._is_plain, self._is_iso, self._is_number_like = True, True, False
        # Examples: of a value that is no plain number, of one that two readers read differently, and of a gap.
        self._odd = self._disputed = self._missing = ""

    def add(self, text: str) -> None:
        if not text:
            return
        if text.lower().strip("$€£ ") in MISSING:
            self._missing = text
            return
        self.has_values = True
        is_plain = bool(PLAIN_NUMBER.fullmatch(text))
        if isinstance(text, Typed) or (is_plain and "." not in text):
            self._is_number_like = True
            if self._readers.keys() - NUMBERS.keys():
                self._readers = {form: read for form, read in self._readers.items() if form in NUMBERS}
            return
        self._is_iso = self._is_iso and bool(ISO_DATE.fullmatch(text))
        self._is_plain &= is_plain
        self._is_number_like = self._is_number_like or bool(
            NUMBER_LIKE.fullmatch(text) or MEASURE_OR_DATE.fullmatch(text) or _amount(text)
        )
        readings = {form: read(text) for form, read in self._readers.items()}
        readings |= {POINT: text} if is_plain and POINT in readings else {}
        had_readers = bool(self._readers)
        self._readers = {form: read for form, read in self._readers.items() if readings[form] is not None}
        if not is_plain and (not self._odd or (had_readers and not self._readers)):
            self._odd = text[:40]
        if len({readings[form] for form in self._readers}) > 1:
            self._disputed = self._disputed or text[:40]
        if not is_plain and self._readers.keys() & NUMBERS.keys() and (amount := _amount(text)):
            self._units |= {amount[1]} - {""}

    @property
    def decimal_mark(self) -> "str | None":
        """The mark that this column's numbers prove, if they prove one."""
        return next(iter(self._readers)) if len(self._readers) == 1 and self._readers.keys() <= NUMBERS.keys() else None

    def settle(self, proven_mark: "str | None", likely_mark: "str | None") -> "str | None":
        """Chooses `convert`, and returns what a query might get wrong. The marks are those of the whole file."""
        name, forms = self.name[:40], list(self._readers)
        if not self.has_values:
            self.is_numeric = not self._missing
            return None
        if not forms or len(self._units) > 1:
            odd = " and ".join(sorted(self._units)[:2]) if forms else repr(self._odd)
            return f"{name} has {odd}, so it is text: clean it before arithmetic" if self._is_number_like else None
        is_disputed = len(forms) > 1 and bool(self._disputed)
        if forms[0] not in NUMBERS:
            if is_disputed:
                return f"{name} has {self._disputed!r}, whose day and month could be either way round, so it is text"
            return self._settle_dates(forms[0])
        mark = (proven_mark or (POINT if self._is_plain else likely_mark)) if is_disputed else forms[0]
        if not mark:
            return f"{name} has {self._disputed!r}, whose comma may mark decimals or thousands, so it is text"
        return self._settle_numbers(mark, is_guess=is_disputed and not proven_mark and mark != likely_mark)

    def _settle_dates(self, form: str) -> "str | None":
        self.convert = lambda text: text if ISO_DATE.fullmatch(text) else self._readers[form](text)
        if self._is_iso:
            return f"{self.name[:40]}: {self._missing!r} became NULL" if self._missing else None
        return f"{self.name[:40]}: dates such as {self._odd!r} became {self.convert(self._odd)!r}"

    def _settle_numbers(self, mark: str, *, is_guess: bool) -> "str | None":
        read, self.is_numeric = self._readers[mark], True
        self.convert = lambda text: (
            str(text) if isinstance(text, Typed) or (mark == POINT and PLAIN_NUMBER.fullmatch(text)) else read(text)
        )
        example = self._disputed if is_guess or (mark == COMMA and self._is_plain) else self._odd
        remarks = [f"{example!r} was read as {Decimal(self.convert(example) or 0)}"] if example else []
        remarks += ["its point may mark thousands instead"] if is_guess else []
        remarks += [f"{self._missing!r} became NULL"] if self._missing else []
        return f"{self.name[:40]}: {', and '.join(remarks)}" if remarks else None
