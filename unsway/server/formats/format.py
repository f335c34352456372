"""What an API's adapter does: find the messages in a request, and put edited ones back with every other field."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import count
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from unsway.bias.conversation.dispute import UNSEEN
from unsway.errors import InputError
from unsway.runtime.replies import tokens_used

Item = dict[str, Any]


class Format(ABC):
    name: str
    key: str
    """The request's field that holds the conversation."""
    settings: tuple[str, ...]
    """Only these carry over to a second opinion: an unknown field might turn on a provider's own tools."""

    def items_of(self, body: Item) -> Any:
        return body.get(self.key)

    def with_items(self, body: Item, items: list[Item]) -> Item:
        return body | {self.key: items}

    def instructions_of(self, body: Item) -> str:
        """A system prompt that is a field of the request."""
        return ""

    def continues_upstream(self, body: Item) -> bool:
        """Whether the upstream holds earlier messages that the request does not."""
        return False

    @abstractmethod
    def split(self, item: Item) -> list[BaseMessage]: ...

    @abstractmethod
    def join(self, item: Item, messages: Sequence[BaseMessage]) -> Item:
        """`messages` were split from the item, and the content of some was edited."""

    @abstractmethod
    def item_of(self, message: BaseMessage) -> Item:
        """A user's or an assistant's turn in a prompt of our own."""

    def question(self, body: Item, items: list[Item]) -> Item:
        return {name: body[name] for name in self.settings if name in body} | {self.key: items}

    @abstractmethod
    def answer_in(self, reply: Item) -> AIMessage: ...


class Conversation:
    """A request, as LangChain's messages."""

    def __init__(self, api: Format, body: Item) -> None:
        self.api, self.body, self._items = api, body, api.items_of(body)
        if not isinstance(self._items, list) or not all(isinstance(item, dict) for item in self._items):
            raise InputError(f"{api.key} must be a list of objects.")
        self._parts, numbers = [api.split(item) for item in self._items], count()
        self._sources: dict[str | None, Item] = {}
        for item, parts in zip(self._items, self._parts, strict=True):
            for message in parts:
                message.id = str(next(numbers))
                self._sources[message.id] = item
        self.messages: list[BaseMessage] = []
        if instructions := api.instructions_of(body):
            self.messages.append(SystemMessage(instructions, id="instructions"))
        if api.continues_upstream(body):
            self.messages += [HumanMessage("", id=UNSEEN[0]), AIMessage("", id=UNSEEN[1])]
        self.messages += [message for parts in self._parts for message in parts]

    def rewritten(self, sent: Sequence[BaseMessage]) -> Item:
        """The request itself, if no message has changed."""
        by_id, items = {message.id: message for message in sent}, []
        for item, parts in zip(self._items, self._parts, strict=True):
            is_same = all(by_id[message.id].content == message.content for message in parts)
            items.append(item if is_same else self.api.join(item, [by_id[message.id] for message in parts]))
        return self.body if items == self._items else self.api.with_items(self.body, items)

    def asking(self, prompt: Sequence[BaseMessage]) -> Item:
        """A request for a prompt of our own, whose system messages are the caller's."""
        items = (self._sources.get(one.id) if one.type == "system" else self.api.item_of(one) for one in prompt)
        return self.api.question(self.body, list(filter(None, items)))


def answer(text: str, read: int | None, written: int | None, ending: str | None) -> AIMessage:
    usage = tokens_used(read or 0, written or 0)
    return AIMessage(text, response_metadata={"finish_reason": ending}, usage_metadata=usage)
