"""Rewords messages that tell which setting to write, for someone who has only the builder's fields."""

import re

_FIELDS = {
    " Then add it to `types`.": "",
    "add the column to `types`": "tick “Number” in its heading",
    "`decimal`": "“Decimal mark”",
    "`delimiter`": "“Separator”",
    "`encoding`": "“Encoding”",
    "`header_line`": "“Line of the header”",
    "`sheet`": "“Sheet”",
}


def naming_fields(message: str) -> str:
    """Returns a message about reading a file, with the builder's fields in place of the settings."""
    return re.sub("|".join(map(re.escape, _FIELDS)), lambda found: _FIELDS[found[0]], message)


def without_settings(caution: str) -> str:
    """Leaves out the sentences that tell which setting to write."""
    sentences = re.split(r"(?<=\.) (?=[A-Z])", caution)
    text = " ".join(sentence for sentence in sentences if "`" not in sentence) or caution
    return text[:1].upper() + text[1:]
