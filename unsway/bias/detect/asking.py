"""Asking a chat model for one structured entry per sentence, with bounded retries."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeVar

from langchain_core.messages import HumanMessage
from pydantic import BaseModel

from unsway.bias.sentences import Sentence
from unsway.runtime.failures import OutOfBudget
from unsway.runtime.json_replies import ATTEMPTS, UnusableReply, ask_for_json
from unsway.runtime.speaker import BasicSpeaker, Request
from unsway.runtime.steps import Steps


class Entry(BaseModel):
    id: int


Parsed = TypeVar("Parsed", bound=Entry)


def cause_of(error: Exception) -> str:
    """Why asking failed, as the end of a warning."""
    return f"the model gave {error}" if isinstance(error, UnusableReply) else str(error).rstrip(".")


def listing(
    sentences: Sequence[Sentence], asked: Mapping[int, Mapping[str, Any]], shorten: bool = True
) -> list[dict[str, Any]]:
    """All sentences, for context. Only those asked about get an id, and their further fields."""
    longest = 300 if shorten else None
    return [
        {"id": index, "text": sentence.text, **asked[index]} if index in asked else {"text": sentence.text[:longest]}
        for index, sentence in enumerate(sentences)
    ]


def ask(
    speaker: BasicSpeaker, prompt: str, ids: Collection[int], shape: type[Parsed], all_ids: bool = True
) -> Steps[dict[int, Parsed]]:
    """The model's entries by id. Without `all_ids` it may leave any out."""

    def read(value: object) -> dict[int, Parsed]:
        lists = [each for each in (value.values() if isinstance(value, dict) else [value]) if isinstance(each, list)]
        if not lists:
            raise UnusableReply("it holds no list of entries")
        entries = {entry.id: entry for entry in map(shape.model_validate, lists[0])}
        if all_ids and (missing := sorted(set(ids) - entries.keys())):
            raise UnusableReply(f"it lacks the ids {missing}")
        if entries and not entries.keys() & set(ids):
            raise UnusableReply("it has none of the ids that were given")
        return {index: entries[index] for index in ids if index in entries}

    request = Request([HumanMessage(prompt)], hints={} if speaker.follows_instructions else _constrained(ids, shape))
    try:
        return (yield from ask_for_json(speaker, request, read))
    except UnusableReply as error:
        raise UnusableReply(f"no usable reply in {ATTEMPTS} tries ({error})") from None
    except OutOfBudget:
        raise UnusableReply("no reply, since the budget was spent") from None


def _constrained(ids: Collection[int], shape: type[Entry]) -> dict[str, Any]:
    """A small local model only produces the JSON if it cannot produce anything else."""
    entry = shape.model_json_schema()
    entries = [entry | {"properties": entry["properties"] | {"id": {"const": number}}} for number in ids]
    array = {"type": "array", "prefixItems": entries, "items": False, "minItems": len(ids)}
    schema = {"type": "object", "properties": {"sentences": array}, "required": ["sentences"]}
    return {"json_schema": schema, "max_tokens": 32 + 128 * len(ids)}
