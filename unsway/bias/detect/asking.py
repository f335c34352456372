"""Asking a chat model for one structured entry per sentence, with bounded retries."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from langchain_core.messages import BaseMessage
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


def texts_at(sentences: Sequence[Sentence], places: Iterable[int]) -> dict[int, str]:
    return {at: sentences[at].text for at in places}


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
    speaker: BasicSpeaker,
    prompt: Sequence[BaseMessage],
    ids: Mapping[int, str],
    shape: type[Parsed],
    all_ids: bool = True,
) -> Steps[dict[int, Parsed]]:
    """The model's entries by id. `ids` has the text of each. Without `all_ids` it may leave any out."""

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

    request = Request(prompt, hints={} if speaker.follows_instructions else _constrained(ids, shape))
    try:
        return (yield from ask_for_json(speaker, request, read))
    except UnusableReply as error:
        raise UnusableReply(f"no usable reply in {ATTEMPTS} tries ({error})") from None
    except OutOfBudget:
        raise UnusableReply("no reply, since the budget was spent") from None


def _constrained(ids: Mapping[int, str], shape: type[Entry]) -> dict[str, Any]:
    """A small local model only produces the JSON if it cannot produce anything else."""
    fields = shape.model_json_schema()["properties"]
    names = list(fields)
    # It would skip any field that it may. What follows `biased` is only for a biased sentence.
    required = names[: names.index("biased") + 1] if "biased" in names else names
    entries = []
    for number, text in ids.items():
        fixed = {"id": {"const": number}, "text": {"const": text}}
        entries.append(_closed({name: fixed.get(name, field) for name, field in fields.items()}, required))
    array = {"type": "array", "prefixItems": entries, "items": False, "minItems": len(ids)}
    room = 32 + sum(64 + 3 * len(text) for text in ids.values())
    return {"json_schema": _closed({"sentences": array}, ["sentences"]), "max_tokens": room}


def _closed(fields: dict[str, Any], required: list[str]) -> dict[str, Any]:
    return {"type": "object", "properties": fields, "required": required, "additionalProperties": False}
