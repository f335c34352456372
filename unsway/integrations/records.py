"""The middleware's records, after a person or other middleware has changed what it cleaned."""

from collections.abc import Collection, Sequence
from typing import Any

from langchain_core.messages import BaseMessage

from unsway.graphs.content_blocks import GAP, texts_of, with_texts
from unsway.graphs.conversation_graph import Records
from unsway.graphs.sacd import ask_approval
from unsway.types import DebiasedMessage


def reviewed(record: DebiasedMessage) -> DebiasedMessage:
    """Pause for a person. What they refuse or rewrite is sent as an ordinary message."""
    original, texts = record["original"], texts_of(record["original"])
    if original == record["debiased"]:
        return record
    reply = ask_approval(GAP.join(texts), GAP.join(texts_of(record["debiased"])), record["findings"])
    if reply is True:
        return record
    chosen = with_texts(original, [reply, *[""] * (len(texts) - 1)]) if reply else original
    return DebiasedMessage(original=original, debiased=chosen, findings=record["findings"])


def follow_edits(records: Records, messages: Sequence[BaseMessage]) -> Records:
    """An edited message is not read again, and the words that were redacted from it leave its record too."""
    followed = dict(records)
    for message in messages:
        record = records.get(str(message.id))
        if record is not None and record["debiased"] != message.content:
            redacted = _words(record["debiased"]) - _words(message.content)
            followed[str(message.id)] = record | {
                "original": _without(record["original"], redacted),
                "findings": _without(record["findings"], redacted),
                "debiased": message.content,
            }
    return followed


def _words(content: Any) -> set[str]:
    return {word.strip(".,;:!?()\"'") for text in texts_of(content) for word in text.split()} - {""}


def _without(value: Any, words: Collection[str]) -> Any:
    if isinstance(value, list):
        return [_without(item, words) for item in value]
    if isinstance(value, dict):
        return value | {key: _without(value[key], words) for key in value.keys() & {"text", "sentence", "replacement"}}
    for word in sorted(words, key=len, reverse=True):
        value = value.replace(word, "*" * len(word))
    return value
