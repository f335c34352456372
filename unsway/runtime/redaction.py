"""Keeping API keys and passwords out of whatever is stored or shown."""

import os
import re
from collections.abc import Callable

from pydantic import SecretStr

_SECRET_NAME = re.compile(r"(?:^|_)(?:API_?KEY|SECRET(?:_KEY)?|(?:PG)?PASSWORD)$", re.I)
_MAYBE_SECRET_NAME = re.compile(r"(?:^|_)(?:KEY|TOKEN)$", re.I)  # HISTORY_KEY=messages is none
_WORDS = re.compile(r"[a-z]{1,13}(?:_[a-z]{1,13})*")
_KEY_SHAPED = re.compile(
    r"\b(?:sk-[\w*-]{16,}|(?:hf|gsk|r8)_\w{20,}|(?:xai|pplx)-\w{30,}|AIza[\w-]{30,})"
    r"|(?<=Bearer )[\w.-]{16,}|(?<=://)[^/\s:@]+:[^/\s]+(?=@)"
    r"|(?<=[?&]password=)[^\s&]+"
)
_SHORTEST = 8  # placeholders such as "none" would otherwise blank ordinary words
_seen: set[str] = set()


def secrets_of(model: object) -> list[str]:
    """The model's keys. They are remembered, so that later text is cleared of them too."""
    found = [value.get_secret_value() for value in vars(model).values() if isinstance(value, SecretStr)]
    _seen.update(found)
    return found


def remember_secret(secret: str) -> None:
    _seen.add(secret)


def redactor() -> Callable[[str], str]:
    """`redact` for many texts: it looks the keys up once."""
    known = {*_seen, *(value for name, value in os.environ.items() if _holds_secret(name, value))}
    secrets = sorted((secret for secret in known if len(secret) >= _SHORTEST), key=len, reverse=True)

    def clear(text: str) -> str:
        for secret in secrets:
            text = text.replace(secret, "[redacted]")
        return _KEY_SHAPED.sub("[redacted]", text)

    return clear


def redact(text: str) -> str:
    return redactor()(text)


def _holds_secret(name: str, value: str) -> bool:
    return bool(_SECRET_NAME.search(name) or (_MAYBE_SECRET_NAME.search(name) and not _WORDS.fullmatch(value)))
