"""What a chat model's reply says of itself: how it ended, what it cost, and which part is not thinking."""

import re
from collections.abc import Iterable
from functools import reduce
from typing import Literal, cast

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, UsageMetadata

from unsway.types import Usage

WARNING = "unsway_warning"
"""A key of `response_metadata` whose text joins the run's `warnings`."""

USAGE = "unsway_usage"
"""A key of `response_metadata` that holds the usage of all the calls behind a reply."""

ANSWER = "unsway_answer"
"""A key of `response_metadata` for a known answer, or None for a known abstention. The text is then not read."""

Ending = Literal["complete", "cut", "refused", "broken"]

_ENDINGS: dict[Ending, str] = {
    "broken": "error abort aborted cancelled failed network_error insufficient_system_resource malformed_function_call",
    "refused": """refusal content_filter content_filtered guardrail_intervened safety recitation blocklist
        prohibited_content spii image_safety language sensitive error_toxic""",
    "cut": "length max_tokens max_output_tokens model_length context_exceeded model_context_window_exceeded",
    "complete": "stop tool_call",
}
_ENDING_OF = {reason: ending for ending, reasons in _ENDINGS.items() for reason in reasons.split()}
_REASON_FIELDS = ("normalized_finish_reason", "finish_reason", "stop_reason", "done_reason", "stopReason")

_TAG = r"(?:\w+:)?(?:think|thinking|reasoning|thought)"
_OPENS = rf"<{_TAG}>|\[THINK\]|◁think▷|<\|begin_of_thought\|>|<\|START_THINKING\|>"
_CLOSES = rf"</{_TAG}>|\[/THINK\]|◁/think▷|<\|end_of_thought\|>|<\|END_THINKING\|>"
# gpt-oss writes in channels. A server that drops its control tokens leaves their names run together.
_FINAL_CHANNEL = re.compile(r"<\|channel\|>\s*final\s*<\|message\|>|assistantfinal")
_OTHER_CHANNEL = re.compile(r"<\|channel\|>\s*(?:analysis|commentary)|^analysis(?=[A-Z])")
_CLOSING_ANSWER = re.compile(r"(?:^|(?<=[.!?] ))[*#\s]*(?:final )?answer\**\s*:.*", re.I)


def ending_of(reply: BaseMessage) -> Ending:
    """LangChain's normalised reason decides. Where it is missing or "other", the provider's own does."""
    metadata = reply.response_metadata
    if reply.additional_kwargs.get("refusal") or (metadata.get("prompt_feedback") or {}).get("block_reason"):
        return "refused"
    reasons = [metadata.get(field) for field in _REASON_FIELDS]
    reasons += [(metadata.get("incomplete_details") or {}).get("reason"), metadata.get("status")]  # the Responses API
    names = [str(reason).rpartition(".")[2].lower() for reason in reasons]
    known = [_ENDING_OF[name] for name in names if name in _ENDING_OF]
    return "cut" if "pause_turn" in names else known[0] if known else "complete"


def has_broken_off(reply: BaseMessage, model: BaseChatModel) -> bool:
    """Whether the server failed halfway. Ollama's client returns a stream that ended early as if it were whole."""
    return ending_of(reply) == "broken" or (
        model._llm_type == "chat-ollama" and not reply.response_metadata.get("done")
    )


def usage_of(reply: AIMessage) -> Usage:
    if USAGE in reply.response_metadata:
        return cast(Usage, reply.response_metadata[USAGE])
    counted = reply.usage_metadata or {"input_tokens": 0, "output_tokens": 0}
    return Usage(input_tokens=counted["input_tokens"], output_tokens=counted["output_tokens"], calls=1)


def billed(error: Exception, usage: Usage) -> Exception:
    """The error, with what its call has cost all the same."""
    vars(error)[USAGE] = usage
    return error


def usage_metadata_of(usage: Usage) -> UsageMetadata:
    return tokens_used(usage["input_tokens"], usage["output_tokens"])


def tokens_used(read: int, written: int) -> UsageMetadata:
    return UsageMetadata(input_tokens=read, output_tokens=written, total_tokens=read + written)


def add_usage(first: Usage, second: Usage) -> Usage:
    return Usage(
        input_tokens=first["input_tokens"] + second["input_tokens"],
        output_tokens=first["output_tokens"] + second["output_tokens"],
        calls=first["calls"] + second["calls"],
    )


def total_usage(replies: Iterable[AIMessage]) -> Usage:
    return reduce(add_usage, map(usage_of, replies), Usage(input_tokens=0, output_tokens=0, calls=0))


def visible_text(reply: BaseMessage) -> str:
    """The reply without the model's thinking, whether that came as blocks, between tags or in a channel."""
    *earlier_channels, text = _FINAL_CHANNEL.split(str(reply.text))
    if earlier_channels:
        return re.sub(r"<\|(?:end|return)\|>", "", text).strip()
    if _OTHER_CHANNEL.search(text):
        return ""
    text = re.sub(rf"(?:{_OPENS})(?:(?!{_OPENS}).)*?(?:{_CLOSES})", "", text, flags=re.S | re.I)
    *unopened, text = re.split(_CLOSES, text, flags=re.I)
    text, *unclosed = re.split(_OPENS, text, flags=re.I)
    if text.strip() or not (unopened or unclosed):
        return text.strip()
    # With a tag missing, only a closing answer line is known not to be thinking.
    stated = _CLOSING_ANSWER.search((unclosed or unopened)[-1].strip().rpartition("\n")[2])
    return stated[0].strip() if stated else ""
