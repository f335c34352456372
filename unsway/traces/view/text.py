"""Users' and models' text on a page. It can be formatted, and can never be a tag, a link or an image."""

import re
from functools import lru_cache

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markupsafe import Markup

_LONGEST_FORMATTED = 50_000
_MARKDOWN = MarkdownIt("js-default", {"breaks": True, "maxNesting": 20}).disable(
    ["image", "link", "autolink", "reference", "escape", "entity"]
)
_NO_EMPHASIS = re.compile(r"_+|(?<=[A-Za-z0-9)])\*+(?=[A-Za-z0-9(])")


def _keep_as_written(state: StateInline, silent: bool) -> bool:
    """The marks in __init__.py and 2*3*4 are part of the text."""
    if found := _NO_EMPHASIS.match(state.src, state.pos, state.posMax):
        state.pending += "" if silent else found[0]
        state.pos = found.end()
    return bool(found)


_MARKDOWN.inline.ruler.before("emphasis", "keep_as_written", _keep_as_written)


@lru_cache(maxsize=1024)
def markdown(text: str) -> Markup:
    return Markup("<pre>{}</pre>").format(text) if len(text) > _LONGEST_FORMATTED else Markup(_MARKDOWN.render(text))


def without_markdown(text: str) -> str:
    return markdown(text).striptags()
