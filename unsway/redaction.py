"""Keeping API keys out of whatever is stored or shown."""

import os
import re
from collections.abc import Iterable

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


def redact(text: str, secrets: Iterable[str] = ()) -> str:
    known = {*secrets, *_seen, *(os.environ[name] for name in os.environ if _SECRET_NAME.search(name))}
    for secret in sorted(known, key=len, reverse=True):
        if len(secret) >= _SHORTEST:
            text = text.replace(secret, "[redacted]")
    return _KEY_SHAPED.sub("[redacted]", text)
