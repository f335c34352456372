"""Who may use the server."""

import ipaddress
import secrets
from dataclasses import dataclass
from urllib.parse import urlsplit

from fastapi import HTTPException, Request

TOKEN_HEADERS = ("x-unsway-token", "x-api-key", "authorization")


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


@dataclass(frozen=True, repr=False)
class Access:
    token: str | None
    spends: bool
    """Whether a request uses the server's own keys or models."""

    async def check(self, request: Request) -> None:
        if self.token:
            if not any(self.is_token(request.headers.get(name, "")) for name in TOKEN_HEADERS):
                raise HTTPException(401, "Give this server's token as the API key, or in X-Unsway-Token.")
        elif self.spends and not _is_from_this_machine(request):
            raise HTTPException(403, "Without a token, this server answers only to localhost. Set UNSWAY_TOKEN.")

    def is_token(self, header: str) -> bool:
        given = header[7:] if header.lower().startswith("bearer ") else header
        return self.token is not None and secrets.compare_digest(given.encode(), self.token.encode())


def _is_from_this_machine(request: Request) -> bool:
    """Any web page can make a browser post to loopback. It then names its own site in one of these headers."""
    addresses = [f"//{request.headers.get('host', '')}", request.headers.get("origin", "//localhost")]
    try:
        return all(is_loopback(urlsplit(address).hostname) for address in addresses)
    except ValueError:
        return False
