"""Says what is masked in an event's text."""

import re
from functools import lru_cache
from urllib.parse import quote

from tracemill.pipelines.taskmining.column_names import PERSONAL
from tracemill.pipelines.taskmining.privacy_rules.settings import Privacy

MASK = "***"
_EMAIL = r"[\pL\pN._%+'-]+(?:@|%40|%2540)[\pL\pN-]+(?:\.[\pL\pN-]+)*\.\pL{2,}"
# Unbroken runs of 13 to 15 digits are mostly document numbers, which analysts need.
_CARD = r"\d{4}(?: \d{4}){3}|\d{4} \d{6} \d{4,5}|\d{16}|3\d{13,14}|[4-6]\d{18}".replace(" ", r"(?:[\pZ+-]|%20)")
_SOCIAL_SECURITY = r"\d{3}-\d\d-\d{4}"
_URL_ESCAPE = "%[0-9A-Fa-f]{2}"
_SENSITIVE = rf"{_EMAIL}|(\b|_|{_URL_ESCAPE})(?:{_CARD}|{_SOCIAL_SECURITY})(\b|_)"
_LOGON_IN_URL = r"://[^/?#\s]*@"
IDS = ("Id", "SessionId")
NEVER_MASKED = (*PERSONAL, *IDS, "TimestampLocal")

# RE2 cannot look ahead, so a match may use up the underscore before the next number. A second pass finds that one.
SENSITIVE_MASKS = [(_SENSITIVE, rf"\1{MASK}\2")] * 2
BUILT_IN_MASKS = [(_LOGON_IN_URL, "://"), *SENSITIVE_MASKS]
"""RE2 patterns with their rewrites. They are applied in this order, after `redactions`."""
NEEDS_BUILT_IN_MASKS = f"{_LOGON_IN_URL}|{_SENSITIVE}"


def redactions(privacy: Privacy) -> list[tuple[str, str]]:
    """Returns the `redact` setting as RE2 patterns with their rewrites."""
    return [(f"(?i){rule.pattern}", rule.replacement.replace("\\", r"\\")) for rule in privacy.redact]


@lru_cache(100_000)
def other_spellings(name: str, *, machine: bool) -> tuple[str | None, str | None]:
    """Returns a name as a URL shows it, and a machine's name without its domain. Each is None if it is no different."""
    short = without_domain(name)
    in_url = quote(short).lower()
    host = re.sub(r"^(\D[^.]*)\..*", r"\1", short) if machine else short
    return (None if in_url == short else in_url, None if host == short else host)


@lru_cache(100_000)
def without_domain(name: str) -> str:
    """Returns an account's name without its domain, as titles show it."""
    return re.sub(r"^.*\\|@.*$", "", name) or name


@lru_cache(50_000)
def whole_word(name: str) -> re.Pattern[str]:
    begins = rf"(?:(?<![^\W_])|(?<={_URL_ESCAPE}))"
    return re.compile(rf"{begins}(?:{re.escape(name)}|{re.escape(without_domain(name))})(?![^\W_])", re.IGNORECASE)
