"""SACD in front of a team: first on the conversation, if there is one, then on the question."""

from functools import partial
from typing import Any

from langchain_core.messages import HumanMessage

from unsway.graphs.conversation import as_context, background, last_question
from unsway.graphs.conversation_graph import conversation_graph
from unsway.graphs.message_cleaning import MessageCleaner
from unsway.graphs.nodes import InlineNode, StepsNode, Update
from unsway.graphs.sacd import SacdLoop
from unsway.graphs.state import State
from unsway.graphs.wiring import Builder
from unsway.runtime.limits import Limits
from unsway.runtime.steps import Steps, invoking


def add_cleaning(builder: Builder, cleaning: SacdLoop, then: str, limits: Limits | None = None) -> None:
    """Add everything between "prepare" and the node `then`."""
    has_history = InlineNode(lambda state: len(state["history"]) > 1)
    conversation = conversation_graph(MessageCleaner(cleaning, for_team=True), limits)
    builder.add_conditional_edges("prepare", has_history, {True: "clean_history", False: cleaning.first_node})
    builder.add_node("clean_history", StepsNode(partial(_clean_history, conversation)))
    builder.add_edge("clean_history", cleaning.first_node)
    cleaning.add_to(builder, then)


def _clean_history(conversation: Any, state: State) -> Steps[Update]:
    """After an objection the team is asked the earlier question, with the evidence and the rivals as context."""
    history, document = state["history"], state["document"]
    fitting = {message.id for message in [*background(history, document), last_question(history)]}
    read = yield invoking(conversation, {"messages": [one for one in history if one.id in fitting], "records": {}})
    messages, case = read["cleaned"], ""
    if dispute := read["dispute"]:
        messages, case = [*dispute.before, dispute.question, *dispute.work, *dispute.after], dispute.case
    question = last_question(messages)
    others = [
        one for one in messages if one is not question and (one.text.strip() or not isinstance(one, HumanMessage))
    ]
    context = "\n\n".join(filter(None, [as_context(others, document), case]))
    asked = {"question": str(question.text)}
    return {
        "task": state["task"] | asked | {"context": context},
        "original": state["original"] | asked,
        "debiased_question": asked["question"],
        "debiased_context": context,
        "findings": [finding for record in read["records"].values() for finding in record["findings"]],
        "warnings": list(dict.fromkeys(read["warnings"])),
        "usage": read["usage"],
    }
