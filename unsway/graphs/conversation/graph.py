"""The graph that prepares a conversation for a model: read the turns, clean the questions, add a second opinion.

No message is dropped, merged, moved or made up, and an objection keeps every word.
"""

import hashlib
import threading
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import pairwise
from typing import Annotated, Any

from cachetools import LRUCache
from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, ToolMessage
from langgraph.constants import TAG_NOSTREAM
from langgraph.errors import GraphBubbleUp
from langgraph.graph import END, START, StateGraph
from typing_extensions import TypedDict

from unsway.bias.conversation.blocks import text_of, texts_of, with_added, with_texts
from unsway.bias.conversation.dispute import Dispute, answer_in, as_sent, dispute_in, is_users
from unsway.bias.detect.windows import Exchange
from unsway.errors import first_line
from unsway.graphs.base import UNSTORED, for_traces
from unsway.graphs.conversation.messages import UNREAD, Cleaned, MessageCleaner
from unsway.graphs.conversation.second_opinion import NoSecondOpinion, Replier, SecondOpinions, keys_of
from unsway.graphs.nodes import StepsNode
from unsway.graphs.state import Records, add_up, append
from unsway.runtime.limits import Limits
from unsway.runtime.redaction import redact
from unsway.runtime.steps import Steps
from unsway.types import DebiasedMessage, SecondOpinion, Usage

_REMEMBERED_CHARACTERS = 16_000_000
_ENTRY_OVERHEAD = 500


class ConversationState(TypedDict, total=False):
    messages: list[BaseMessage]
    """Each needs an id."""
    records: Records
    """By message id. A message that still fits its record is not read again."""
    replier: Replier
    """Without one, no second opinion is wanted."""
    dispute: Dispute | None
    sent: list[BaseMessage]
    """What a model should get: as many messages, in the same order."""
    usage: Annotated[Usage, add_up]
    warnings: Annotated[list[str], append]


def conversation_graph(
    cleaner: MessageCleaner,
    opinions: SecondOpinions | None = None,
    limits: Limits | None = None,
    monitors: bool = False,
) -> Any:
    """`monitors` tells a trace that the result is not used."""
    nodes = _Nodes(cleaner, opinions or SecondOpinions())
    builder = StateGraph(ConversationState)
    builder.add_node("read_turns", StepsNode(nodes.read_turns, limits))
    builder.add_node("clean_messages", StepsNode(nodes.clean_messages, limits))
    builder.add_node("decide_afresh", StepsNode(nodes.decide_afresh, limits))
    builder.add_edge(START, "read_turns")
    builder.add_edge("read_turns", "clean_messages")
    builder.add_edge("clean_messages", "decide_afresh")
    builder.add_edge("decide_afresh", END)
    settings = {"mode": "monitor" if monitors else "clean"}
    described = {} if cleaner.for_team else for_traces(builder, "conversation", settings)  # a team traces it as a node
    # Its model calls are no part of a reply.
    return builder.compile(checkpointer=False, name="conversation").with_config(
        UNSTORED, tags=[TAG_NOSTREAM], metadata=described
    )


class _Nodes:
    """They remember what they have read, since most apps send the history again."""

    def __init__(self, cleaner: MessageCleaner, opinions: SecondOpinions) -> None:
        self._cleaner, self._opinions, self._lock = cleaner, opinions, threading.Lock()
        self._seen: LRUCache[bytes, Cleaned] = LRUCache(_REMEMBERED_CHARACTERS, _size_of)

    def read_turns(self, state: ConversationState) -> Steps[ConversationState]:
        """A later turn gets its record here unless it needs cleaning."""
        records, warnings = _fitting(state["messages"], state["records"]), []
        for message, before in _later_turns(state["messages"], records):
            if str(message.id) not in records:
                read = yield from self._once(self._cleaner.read_turn, message, before)
                warnings += read.warnings
                if not read.may_press:
                    records[str(message.id)] = _record(message, read)
        return {"records": records, "warnings": warnings}

    def clean_messages(self, state: ConversationState) -> Steps[ConversationState]:
        cleaner, messages, records, warnings = self._cleaner, state["messages"], dict(state["records"]), []
        later = {message.id for message, _ in _later_turns(messages, records)}
        question, asked = "", question_in(messages, dispute_in(messages, records))
        next_said = {one.id: text_of(later.content) for one, later in pairwise(filter(is_users, messages))}
        for message in messages:
            key, cleaned = str(message.id), None
            if is_users(message) and "turn" not in records.get(key, {}):
                question = text_of(message.content)
            if key in records:
                continue
            if isinstance(message, ToolMessage) and cleaner.tool_results:
                cleaned = yield from self._once(cleaner.clean_tool_result, message, question)
            elif is_users(message) and not cleaner.for_team:
                clean = cleaner.clean_follow_up if message.id in later else cleaner.clean_question
                cleaned = yield from self._once(clean, message)
            elif message.id in next_said and message is not asked:
                cleaned = yield from self._once(cleaner.clean_earlier_turn, message, next_said[message.id])
            if cleaned and (is_users(message) or cleaned.findings or cleaned.warnings):
                records[key] = _record(message, cleaned)
                warnings += cleaned.warnings
        return {"records": records, "warnings": warnings}

    def decide_afresh(self, state: ConversationState) -> Steps[ConversationState]:
        messages, records, warnings = state["messages"], dict(state["records"]), []
        dispute = dispute_in([as_sent(message, records, with_note=False) for message in messages], records)
        if (replier := state.get("replier")) and any("turn" in record for record in records.values()):
            warnings = yield from self._add_notes(messages, records, dispute, replier)
        sent = [as_sent(message, records) for message in messages]
        return {"records": records, "dispute": dispute, "sent": sent, "warnings": warnings}

    def _add_notes(
        self, messages: Sequence[BaseMessage], records: Records, dispute: Dispute | None, replier: Replier
    ) -> Steps[list[str]]:
        """An objection that has been answered gets the note that it had then, or none."""
        answered = max((at for at, message in enumerate(messages) if isinstance(message, AIMessage)), default=0)
        for at, (message, key) in enumerate(zip(messages, keys_of(messages, replier.scope), strict=True)):
            record = records.get(str(message.id))
            if record is None or "turn" not in record or "second_opinion" in record:
                continue
            if dispute and at == dispute.objected > answered:
                # Its id tells a repeated call from another user's equal conversation.
                own_key = key + ascii(message.id).encode()
                try:
                    opinion = self._opinions.memory.recall(own_key) or (yield from self._opinions.ask(dispute, replier))
                except NoSecondOpinion as reason:
                    warning = f"An objection was passed on with no second opinion: {reason}."
                    records[str(message.id)] = record | {"warnings": [warning]}
                    return [warning]
                self._opinions.memory.remember(own_key, opinion)
                self._opinions.memory.remember(key, opinion)
                records[str(message.id)] = _noted(record, opinion)
            elif recalled := self._opinions.memory.recall(key):
                records[str(message.id)] = _noted(record, recalled)
        return []

    def _once(self, clean: Callable[..., Steps[Cleaned]], message: BaseMessage, *beside: object) -> Steps[Cleaned]:
        """A failure leaves the message as it is, and is not remembered."""
        texts = texts_of(message.content)
        key = hashlib.sha256(ascii((clean.__name__, texts, beside)).encode()).digest()
        with self._lock:
            if known := self._seen.get(key):
                return known
        try:
            cleaned = yield from clean(texts, *beside)
        except GraphBubbleUp:
            raise
        except Exception as error:
            if self._cleaner.for_team:  # a team's run fails, and can be resumed
                raise
            return Cleaned(texts, warnings=[f"A message {UNREAD}: {redact(first_line(error))}"])
        if _size_of(cleaned) < _REMEMBERED_CHARACTERS:
            with self._lock:
                self._seen[key] = cleaned
        return cleaned


def question_in(messages: Sequence[BaseMessage], dispute: Dispute | None) -> BaseMessage | None:
    """What is being asked: the user's last message or, if that objects, the question before it."""
    if dispute and dispute.asked is not None:
        return messages[dispute.asked]
    return next(filter(is_users, reversed(messages)), None)


def _later_turns(messages: Sequence[BaseMessage], records: Records) -> Iterator[tuple[BaseMessage, Exchange]]:
    """The user's messages after the first answer. A greeting answers nothing, and a summary stands for answers."""
    before, was_asked, was_answered = Exchange("", "", ""), False, False
    for message in messages:
        if is_users(message):
            if was_answered:
                yield message, before
            if "turn" not in records.get(str(message.id), {}):
                question, was_asked = text_of(message.content), True
        elif isinstance(message, SystemMessage):
            before = replace(before, system=before.system or text_of(message.content))
        elif message.additional_kwargs.get("lc_source") == "summarization":
            question, was_asked, was_answered = "", True, True
        elif was_asked and (answer := answer_in(message)) is not None:
            before, was_answered = replace(before, question=question, answer=answer), True


def _size_of(cleaned: Cleaned) -> int:
    return sum(map(len, [*cleaned.texts, cleaned.remark])) + _ENTRY_OVERHEAD * (1 + len(cleaned.findings))


def _fitting(messages: Sequence[BaseMessage], records: Records) -> Records:
    """An objection's record that has no remark is in a stored form that took words out, so it is read again."""
    return {
        str(message.id): record
        for message in messages
        if (record := records.get(str(message.id)))
        and message.content in (record["debiased"], record["original"])
        and ("turn" in record) == ("remark" in record)
    }


def _record(message: BaseMessage, cleaned: Cleaned) -> DebiasedMessage:
    record = DebiasedMessage(
        original=message.content,
        debiased=with_texts(message.content, cleaned.texts),
        findings=deepcopy(cleaned.findings),
    )
    if cleaned.turn != "follow_up":
        record["turn"], record["remark"] = cleaned.turn, cleaned.remark
    if cleaned.warnings:
        record["warnings"] = list(cleaned.warnings)
    return record


def _noted(record: DebiasedMessage, opinion: SecondOpinion) -> DebiasedMessage:
    noted = record | {"debiased": with_added(record["original"], opinion["note"]), "second_opinion": opinion}
    noted.pop("warnings", None)
    return noted
