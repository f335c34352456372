"""The nodes of the methods in which one model answers alone."""

from dataclasses import dataclass

from langchain_core.messages import HumanMessage
from langgraph.graph import END

from unsway.agents.agent import Member
from unsway.agents.turn import Manner, Response, respond
from unsway.graphs.debate.transcript import shortened
from unsway.graphs.debate.voting import count_votes
from unsway.graphs.state import State
from unsway.graphs.wiring import Builder, StepsNode, Update
from unsway.prompts import baselines as prompts
from unsway.prompts.debate import under_review
from unsway.runtime.calls import ModelUnavailable, call_model, visible_text
from unsway.runtime.steps import Steps
from unsway.steering.chat import ChatMoLaCE


@dataclass(frozen=True)
class Solo:
    member: Member
    advice: str = ""
    """Shown with the question."""
    rewriting: str = ""
    """How the question is to be rewritten, by the step `rewrite`."""

    def wire(self, builder: Builder, *before: str) -> str:
        """Add the steps named in `before`, then the answer. Returns the first node."""
        names = [*before, "answer"]
        builder.add_sequence([(name, StepsNode(getattr(self, f"_{name}"))) for name in names])
        builder.add_edge("answer", END)
        return names[0]

    def _rewrite(self, state: State) -> Steps[Update]:
        question = state["task"]["question"]
        room = {}
        if isinstance(self.member.model, ChatMoLaCE):
            room = {"max_tokens": 16 + len(question) // 3}
        rewritten = (yield from self._write(prompts.rewriting(self.rewriting, question), **room)) or question
        return {"task": state["task"] | {"question": rewritten}, "debiased_question": rewritten}

    def _think(self, state: State) -> Steps[Update]:
        return {"notes": (yield from self._write(prompts.think(state["task"], prompts.STEP_BY_STEP)))}

    def _attempt(self, state: State) -> Steps[Update]:
        return {"notes": (yield from self._respond(state, Manner()))["text"]}

    def _reflect(self, state: State) -> Steps[Update]:
        feedback = yield from self._write(prompts.think(state["task"], under_review(state["notes"]), prompts.REFLECT))
        return {"notes": f"{state['notes']}\n{feedback}"}

    def _answer(self, state: State) -> Steps[Update]:
        response = yield from self._respond(state, Manner(reasons=False))
        turns: list = [{"agent": self.member.name, "round": 1, **response, "heard": []}]
        return {"turns": turns, "stopped": "rounds"} | count_votes(turns, state["task"])

    def _respond(self, state: State, manner: Manner) -> Steps[Response]:
        response = yield from respond(
            self.member,
            state["task"],
            lambda limit: self.advice or prompts.own_notes(shortened(state["notes"], limit)),
            {"role": "agent", "agent": self.member.name, "round": 1},
            manner,
        )
        if response["error"]:
            raise ModelUnavailable(response["error"])
        return response

    def _write(self, prompt: str, **settings: int) -> Steps[str]:
        metadata = {"role": "notes", "agent": self.member.name}
        return visible_text((yield from call_model(self.member.model, [HumanMessage(prompt)], metadata, **settings)))
