"""Keeping API keys out of whatever is stored or shown."""

import os
import re
from collections.abc import Callable

from pydantic import SecretStr

_SECRET_NAME = re.compile(r"(?:^|_)(?:API_?KEY|KEY|TOKEN|SECRET|PASSWORD)$", re.I)
_KEY_SHAPED = re.compile(
    r"\b(?:sk-[\w*-]{16,}|hf_\w{20,}|AIza[\w-]{30,})|(?<=Bearer )[\w.-]{16,}|(?<=://)[^/\s:@]+:[^/\s@]+(?=@)"
)
_SHORTEST = 8  # placeholders such as "none" would otherwise blank ordinary words
_seen: set[str] = set()


def secrets_of(model: object) -> list[str]:
    """The model's keys. They are remembered, so that later text is cleared of them too."""
    found = [each.get_secret_value() for each in vars(model).values() if isinstance(each, SecretStr)]
    _seen.update(found)
    return found


def remember_secret(secret: str) -> None:
    _seen.add(secret)


def redactor() -> Callable[[str], str]:
    """`redact` for many texts: it looks the keys up once."""
    known = {*_seen, *(os.environ[name] for name in os.environ if _SECRET_NAME.search(name))}
    secrets = sorted((each for each in known if len(each) >= _SHORTEST), key=len, reverse=True)

    def clear(text: str) -> str:
        for secret in secrets:
            text = text.replace(secret, "[redacted]")
        return _KEY_SHAPED.sub("[redacted]", text)

    return clear


def redact(text: str) -> str:
    return redactor()(text)
