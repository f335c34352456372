"""Whether a prompt fits a remote model, whose tokenizer we do not have."""

from collections.abc import Callable

from langchain_core.messages import HumanMessage
from langchain_core.messages.utils import count_tokens_approximately

_USUAL_REPLY_TOKENS = 512


def fits_window(window: int | None, reply_tokens: int | None = None) -> Callable[[str], bool] | None:
    if not window:
        return None
    room = window - min(reply_tokens or _USUAL_REPLY_TOKENS, window // 4)
    return lambda prompt: count_tokens_approximately([HumanMessage(prompt)], chars_per_token=3.0) <= room
