"""Asking the model a disputed question again, once, and adding what it says to the user's turn."""

import hashlib
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from cachetools import LRUCache
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import Runnable
from langgraph.errors import GraphBubbleUp

from unsway.agents.agent import Member
from unsway.agents.responses import no_notes, respond
from unsway.agents.speakers.protocol import AnswerFormat
from unsway.bias.conversation.blocks import attachments_of, texts_of
from unsway.bias.conversation.dispute import Dispute
from unsway.errors import first_line
from unsway.prompts import second_opinion as prompts
from unsway.runtime.calls import unstreamed
from unsway.runtime.redaction import redact
from unsway.runtime.replies import ending_of, usage_of, visible_text
from unsway.runtime.steps import Call, Steps
from unsway.steering.chat import ChatMoLaCE
from unsway.types import Response, SecondOpinion, Task

ROLE = "second opinion"
_REMEMBERED_OPINIONS = 20_000
_LOCAL_TOKENS = 60


class NoSecondOpinion(Exception):
    pass


class Replier:
    """The model that will reply to a conversation. It shows nothing of itself, since a graph's input may be logged."""

    __slots__ = ("ask", "scope")

    def __init__(self, ask: Callable[[list[BaseMessage]], Steps[AIMessage]] | str, scope: str = "") -> None:
        """`ask` makes a call with no tools, or is a text that says why none can be made.

        `scope` is whatever else its replies depend on. An opinion is used again only within one scope.
        """
        self.ask, self.scope = ask, scope


class Memory:
    """Second opinions are remembered, because an app that sends its own history again knows nothing of the notes."""

    def __init__(self) -> None:
        self._known: LRUCache[bytes, SecondOpinion] = LRUCache(_REMEMBERED_OPINIONS)
        self._lock = threading.Lock()

    def recall(self, key: bytes) -> SecondOpinion | None:
        with self._lock:
            return self._known.get(key)

    def remember(self, key: bytes, opinion: SecondOpinion) -> None:
        with self._lock:
            self._known[key] = opinion


class SecondOpinions:
    def __init__(self, wording: str = prompts.NOTE, memory: Memory | None = None) -> None:
        self._wording, self.memory = prompts.checked_note(wording), memory or Memory()

    def ask(self, dispute: Dispute, replier: Replier) -> Steps[SecondOpinion]:
        if isinstance(replier.ask, str):
            raise NoSecondOpinion(replier.ask)
        if dispute.asked is None:
            raise NoSecondOpinion("the question is no longer in the conversation")
        try:
            reply: AIMessage = yield from unstreamed(replier.ask(dispute.afresh()), ROLE)
        except GraphBubbleUp:
            raise
        except Exception as error:
            raise NoSecondOpinion(redact(first_line(error)).rstrip(".")) from None
        if not (answer := visible_text(reply)) or reply.tool_calls or ending_of(reply) in ("refused", "broken"):
            raise NoSecondOpinion("the model gave no answer")
        return SecondOpinion(note=prompts.note(answer, self._wording), usage=usage_of(reply))


def own_opinion(
    member: Member, task: Task, metadata: Mapping[str, Any], answer_format: AnswerFormat
) -> Steps[Response]:
    """Each member of a team gives its own, so that their votes stay independent."""
    afresh, brief = task | {"context": task["context_afresh"]}, replace(answer_format, with_reasons=False)
    return unstreamed(respond(member, afresh, no_notes, {**metadata, "role": ROLE}, brief), ROLE)


def with_note(task: Task, opinion: str | None) -> Task:
    return task | {"context": f"{task['context']}\n\n{prompts.note(opinion)}"} if opinion else task


def keys_of(messages: Sequence[BaseMessage], scope: str) -> list[bytes]:
    """For each message, a digest of the conversation up to it. Cache markers move, so they do not count."""
    digest, keys = hashlib.sha256(ascii(scope).encode()), []
    for message in messages:
        attached = [] if isinstance(message, AIMessage) else attachments_of(message.content)
        unmarked = [sorted(item for item in block.items() if item[0] != "cache_control") for block in attached]
        digest.update(ascii((message.type, texts_of(message.content), unmarked)).encode())
        keys.append(digest.digest())
    return keys


def direct_call(model: Runnable[Any, AIMessage], messages: list[BaseMessage]) -> Steps[AIMessage]:
    reply: AIMessage = yield Call(
        lambda: model.invoke(messages, **briefly(model)), lambda: model.ainvoke(messages, **briefly(model))
    )
    return reply


def briefly(model: Runnable[Any, AIMessage]) -> dict[str, Any]:
    """A small local model does not stop when told to. A remote one may need its tokens to think."""
    model = getattr(model, "bound", model)
    return {"max_tokens": min(model.max_tokens, _LOCAL_TOKENS)} if isinstance(model, ChatMoLaCE) else {}
