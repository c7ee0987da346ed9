"""The regular expressions of the API's text fields, each with the words that a refusal gives for it."""

OBJECT_NAME = r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"
SHORT_NAME = r"^[A-Za-z0-9][-+._A-Za-z0-9]*$"
VARIABLE_NAME = r"^[-._A-Za-z][-._A-Za-z0-9]*$"
IMAGE_NAME = r"^[A-Za-z0-9][-._/:@A-Za-z0-9]*$"
KEY_NAME = r"^[-._A-Za-z0-9]+$"
MODULE_NAME = r"^[_A-Za-z][_A-Za-z0-9]*([.][_A-Za-z][_A-Za-z0-9]*)*$"
USER = r"^[_A-Za-z0-9][-._$A-Za-z0-9]*(:[_A-Za-z0-9][-._$A-Za-z0-9]*)?$"

IN_WORDS = {
    OBJECT_NAME: "lower-case letters, digits, '-' and '.', with a letter or digit at each end",
    SHORT_NAME: "letters, digits, '-', '+', '.' and '_', beginning with a letter or digit",
    VARIABLE_NAME: "letters, digits, '-', '.' and '_', not beginning with a digit",
    IMAGE_NAME: "an image's name, such as python:3.13 or registry.example/team/tool:1",
    KEY_NAME: "letters, digits, '-', '.' and '_'",
    MODULE_NAME: "a Python module's name, such as numpy or scipy.stats",
    USER: "a user's name or number, such as postgres or 1000:1000",
}
