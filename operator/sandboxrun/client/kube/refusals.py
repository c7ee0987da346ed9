"""Rewords the API server's refusal of an invalid object, so that it names each field and its fault in plain words."""

import re

from sandboxrun.common.constants import Object
from sandboxrun.common.patterns import IN_WORDS

MAX_CAUSES = 5
# The field of the server's remark that it skipped the CEL rules.
NO_FIELD = "<nil>"
# For a CEL rule, the server gives the field's type where it seems to give its value.
TYPE_AS_VALUE = r'(?:"(?:object|array|string|integer|number|boolean|)"|null)'
VALUE = r'("(?:[^"\\]|\\.)*"|[^:]*)'
TYPES = {
    "string": "text",
    "integer": "a whole number",
    "integer,string": "a whole number or text",
    "boolean": "true or false",
    "array": "a list",
    "object": "a mapping",
}
# The server's wording of a cause, and ours. The first that matches counts.
REWORDINGS = [
    (r"Required value(?:: .*)?", "is required"),
    (r"Too long: \D*(\d+).*", r"is too long: it may have at most \1 characters"),
    (r"Too many: (\d+): must have at most (\d+) items?", r"has \1 items: it may have at most \2"),
    (r'Duplicate value: .*?"(\w+)":(".*").*', r"has the same \1, \2, as an earlier item"),
    (r"Unsupported value: (.*): supported values: (.*)", r"is \1: use one of \2"),
    (r".* in body should (?:have at least 1 items|be at least 1 chars long)", "must not be empty"),
    (r"Invalid value: (\S+): \S+ in body should be greater than or equal to (\S+)", r"is \1: it must be at least \2"),
    (r"Invalid value: (\S+): \S+ in body should be less than or equal to (\S+)", r"is \1: it must be at most \2"),
    (rf"Invalid value: {TYPE_AS_VALUE}: (.*)", r"\1"),
    (r"Invalid value: ([a-z].*)", r"\1"),
    (rf"Invalid value: {VALUE}: (.*?)(?: \(e\.g\. .*)?", r"cannot have \1: \2"),
]


def explain_refusal(answer: Object, message: str) -> str:
    """`answer` is the server's Status. Its `message` is returned as it is where we have no better words."""
    details = answer.get("details") or {}
    causes = [cause for cause in details.get("causes") or [] if cause.get("field", NO_FIELD) != NO_FIELD]
    if answer.get("reason") == "Invalid" and causes:
        faults = [_sentence(cause["field"], _reword(cause.get("message", ""))) for cause in causes[:MAX_CAUSES]]
        more = [f"There are {len(causes) - MAX_CAUSES} more faults."] if len(causes) > MAX_CAUSES else []
        return " ".join([f"The {details.get('kind', 'request')} is invalid.", *faults, *more])
    # The server cannot decode these objects, so it lists no causes.
    if unknown := re.findall(r'unknown field "([^"]*)"', message):
        return (
            " ".join(f"There is no field {field}." for field in unknown) + " Check the spelling, or upgrade the chart."
        )
    if mistyped := re.search(r"cannot unmarshal \w+ into Go struct field \w*\.(\S+) of type string", message):
        return f"metadata.{mistyped[1]} takes only text."
    return message


def _reword(cause: str) -> str:
    if mistyped := re.search(r" in body must be of type ([\w,]+)", cause):
        return f"must be {TYPES.get(mistyped[1], mistyped[1])}"
    if mismatch := re.fullmatch(rf"Invalid value: {VALUE}: \S+ in body should match '(.*)'", cause):
        return f"is {mismatch[1]}: use {IN_WORDS.get(mismatch[2]) or f'text that matches {mismatch[2]}'}"
    for theirs, ours in REWORDINGS:
        if match := re.fullmatch(theirs, cause, re.DOTALL):
            return match.expand(ours)
    return cause


def _sentence(field: str, fault: str) -> str:
    """A fault that begins with a verb continues the field's name. Any other follows a colon."""
    continues = re.match(r"(is|has|must|can|cannot|needs|comes) ", fault)
    return f"{field}{' ' if continues else ': '}{fault.rstrip('.')}."
