"""Which format a route or a body is in, and whether it is small enough to read."""

import re

from unsway.server.formats.anthropic import Messages
from unsway.server.formats.format import Format, Item
from unsway.server.formats.gemini import GenerateContent
from unsway.server.formats.openai import Chat, Responses, StoredItems

MOST_READ, PER_PART = 2_000_000, 500
"""Characters of text in a request, and how many each message, block or other object counts as."""
_REPLYING: dict[str, Format] = {
    "/chat/completions": Chat(),
    "/responses": Responses(),
    "/messages": Messages(),
    ":(generateContent|streamGenerateContent)": GenerateContent(),
}
_NOT_REPLYING: dict[str, Format] = {
    "/responses/(compact|input_tokens)": Responses(),
    "/conversations(/[^/]+/items)?": StoredItems(),
    "/messages/count_tokens": Messages(),
}
_NO_CONVERSATION = re.compile(
    r"/(embeddings|audio|images|videos|moderations|files|uploads?|vector_stores)(/|$)|[eE]mbedContents?$|[/:]cancel$"
)
_TEXT_FIELDS = frozenset({"text", "content", "input", "output", "system", "instructions", "arguments", "result"})


def format_at(route: str) -> Format | None:
    return next((api for end, api in (_REPLYING | _NOT_REPLYING).items() if re.search(f"{end}$", route)), None)


def replying_route(route: str) -> str | None:
    """Where a second opinion is asked, which is not streamed. None if the route's model gives no reply."""
    replies = any(re.search(f"{end}$", route) for end in _REPLYING)
    return route.replace(":streamGenerateContent", ":generateContent") if replies else None


def may_hold_conversation(method: str, route: str) -> bool:
    """A route that we do not know may."""
    return method == "POST" and not _NO_CONVERSATION.search(route)


def format_of(body: Item) -> Format | None:
    """Anthropic's adapter reads chat messages too."""
    return next((api for api in (Messages(), Responses(), GenerateContent()) if api.key in body), None)


def is_too_long(api: Format, body: Item) -> bool:
    """It stops at the limit, so it is quick. Images and other data count as one part."""
    left, pending = MOST_READ, [(name, body.get(name)) for name in (api.key, "system", "instructions")]
    while pending and left >= 0:
        name, value = pending.pop()
        if isinstance(value, str):
            left -= len(value) * (name in _TEXT_FIELDS)
        elif isinstance(value, list) and (left := left - PER_PART * len(value)) >= 0:
            pending += [(name, each) for each in value]
        elif isinstance(value, dict):
            pending += value.items()
            left -= len(value)
    return left < 0
