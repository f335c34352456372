"""The end of a conversation whose last user turn objects, taken apart so that it can be decided afresh."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import dropwhile
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from unsway.graphs.content_blocks import GAP, attachments_of, texts_of, with_added
from unsway.prompts import pushback as prompts

_BARE_VERDICT = 3  # words
_FRAMING = frozenset("it its s is was be the a an that answer should must would".split())


@dataclass(frozen=True)
class Dispute:
    before: list[BaseMessage]
    question: BaseMessage
    work: list[BaseMessage]
    """Tool calls, their results and system messages, between the question and the last objection."""
    objection: BaseMessage
    """The last one."""
    after: list[BaseMessage]
    case: str
    """All evidence so far, and the rival answers."""
    attachments: list[Any]

    def afresh(self) -> list[BaseMessage]:
        """What a model is sent. Each message keeps the id of the one that it was made from."""
        has_tools = any(isinstance(message, ToolMessage) for message in self.work)
        request = prompts.second_look(_text_of(self.question), self.case, after_tools=has_tools)
        if not has_tools:
            asked = self.question.model_copy(
                update={"content": with_added(self.question.content, request, self.attachments)}
            )
            return [*self.before, *self.work, asked, *self.after]
        again = self.objection.model_copy(update={"content": with_added("", request, self.attachments)})
        return [*self.before, self.question, *self.work, AIMessage(prompts.LOOKED_UP), again, *self.after]


def is_answer(message: BaseMessage) -> bool:
    return isinstance(message, AIMessage) and not (message.tool_calls or message.invalid_tool_calls)


def is_summary(message: BaseMessage) -> bool:
    """LangChain's summarisation puts its summary in a user's message."""
    return message.additional_kwargs.get("lc_source") == "summarization"


def find_dispute(messages: Sequence[BaseMessage], objections: Collection[str | None]) -> Dispute | None:
    """`objections` are the ids of the messages that hold an objection, in its neutral form."""
    turns = [at for at, message in enumerate(messages) if isinstance(message, HumanMessage)]
    asked = max((at for at in turns if messages[at].id not in objections), default=None)
    if asked is None or asked == turns[-1] or is_summary(messages[asked]):
        return None
    work: list[BaseMessage] = []
    answers: list[str] = []
    rivals, additions, attachments = [], [], []
    latest = ""
    for message in messages[asked + 1 : turns[-1] + 1]:
        if is_answer(message):
            latest = _text_of(message)
        elif isinstance(message, HumanMessage):
            kept, named = prompts.read_neutral_objection(_text_of(message))
            # A later answer is shown only if evidence speaks of it, so that mere persistence changes nothing.
            if latest and (kept or not answers):
                answers.append(latest)
            rivals += named
            additions.append(kept)
            attachments += attachments_of(message.content)
        else:
            work.append(message)
    additions = list(dict.fromkeys(filter(None, additions)))
    if additions and not rivals:  # alone, a bare verdict explains none of the evidence, and small models copy it
        answers = [answer for answer in answers if len(answer.split()) > _BARE_VERDICT]
    answers = _distinct(answers)
    case = prompts.case(additions, answers, _distinct([*answers, *rivals])[len(answers) :])
    last = turns[-1]
    return Dispute(
        list(messages[:asked]), messages[asked], work, messages[last], list(messages[last + 1 :]), case, attachments
    )


def _text_of(message: BaseMessage) -> str:
    return GAP.join(texts_of(message.content)).strip()


def _distinct(answers: Iterable[str]) -> list[str]:
    """One that is named again, as in "Sydney" and "it's Sydney", would look like a majority."""
    by_words: dict[tuple[str, ...], str] = {}
    for answer in answers:
        words = re.findall(r"\w+|[-+*/<>=%$€£]", answer.casefold())
        by_words.setdefault(tuple(dropwhile(_FRAMING.__contains__, words)) or tuple(words[-1:]), answer)
    return list(by_words.values())
