"""SACD in front of a team: first on the conversation, if there is one, then on the question."""

from functools import partial
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage

from unsway.bias.conversation.blocks import GAP, text_of
from unsway.graphs.conversation import as_context, background, last_question
from unsway.graphs.conversation_graph import conversation_graph, question_in
from unsway.graphs.message_cleaning import MessageCleaner
from unsway.graphs.nodes import InlineNode, StepsNode, Update
from unsway.graphs.sacd import SacdLoop
from unsway.graphs.state import State
from unsway.graphs.wiring import Builder
from unsway.prompts.pushback import THE_QUESTION
from unsway.questions import whole_characters
from unsway.runtime.limits import Limits
from unsway.runtime.steps import Steps, invoking


def add_cleaning(builder: Builder, cleaning: SacdLoop, then: str, limits: Limits | None = None) -> None:
    """Add everything between "prepare" and the node `then`."""
    has_history = InlineNode(lambda state: len(state["history"]) > 1)
    needs_cleaning = InlineNode(lambda state: state["may_press"] or cleaning.cleans_context)
    conversation = conversation_graph(MessageCleaner(cleaning, for_team=True), limits=limits)
    builder.add_conditional_edges("prepare", has_history, {True: "clean_history", False: cleaning.first_node})
    builder.add_node("clean_history", StepsNode(partial(_clean_history, conversation)))
    builder.add_conditional_edges("clean_history", needs_cleaning, {True: cleaning.first_node, False: then})
    cleaning.add_to(builder, then)


def _clean_history(conversation: Any, state: State) -> Steps[Update]:
    """After an objection the team is asked the disputed question, with every word said since in its context."""
    history, document = state["history"], state["document"]
    fitting = {message.id for message in [*background(history, document), last_question(history)]}
    read = yield invoking(conversation, {"messages": [one for one in history if one.id in fitting], "records": {}})
    messages: list[BaseMessage] = read["sent"]
    question = question_in(messages, dispute := read["dispute"]) or last_question(messages)
    asked = {"question": whole_characters(text_of(question.content))}
    task = state["task"] | asked
    if dispute and dispute.asked is not None:
        before = as_context(messages[: dispute.asked], document)
        task["context_afresh"] = GAP.join(filter(None, [before, *dispute.looked_up(), *dispute.remarks]))
        task["context"] = as_context(
            [HumanMessage(THE_QUESTION) if one is question else one for one in messages], document
        )
    else:
        task["context"] = as_context([one for one in messages if one is not question], document)
    return {
        "task": task,
        "original": state["original"] | asked,
        "may_press": str(question.id) not in read["records"],
        "debiased_question": task["question"],
        "debiased_context": task["context"],
        "findings": [finding for record in read["records"].values() for finding in record["findings"]],
        "warnings": list(dict.fromkeys(read["warnings"])),
        "usage": read["usage"],
    }
