"""What agents, critics and judges are told. Each prompt is one user message, which every template takes."""

import json
from collections.abc import Mapping, Sequence
from functools import lru_cache
from string import ascii_uppercase
from typing import Any

from unsway.prompts.chat import object_request
from unsway.prompts.options import bulleted, labels_of, lettered
from unsway.types import Task

_SHORT_QUESTION = 300

PERSPECTIVES = (
    "Go by the evidence alone.",
    "Check the exact wording before you decide.",
    "Consider what would make the obvious answer wrong.",
    "Reason from first principles.",
    "Look for the single most telling detail.",
    "Weigh each possibility in turn.",
    "Decide as a careful specialist would.",
)
ANSWER_LEAD = "Answer:"
FIND_ERRORS = "List the factual or logical errors in this response, briefly. If it has none, reply only: No errors."


class DebatePrompts:
    """The texts of a debate. Override any method, and pass an instance as `prompts=`.

    Example:
        >>> class Terse(DebatePrompts):
        ...     def own_answer(self, text: str) -> str:
        ...         return f"You said: {text}. Again?"
    """

    def question(self, task: Task, notes: str, persona: str) -> str:
        """An agent's prompt, up to the reply format. `notes` is empty, or what a method below wrote."""
        return question_with_notes(task, notes, persona)

    def reply_format(self, options: Sequence[str], with_reasons: bool, with_confidence: bool) -> str:
        """What follows the question: the options in the order to show, and how to answer. Not for local models."""
        listed = lettered(options) if labels_of(options) else bulleted(options)
        wanted = "<the option you choose>" if options else "<your answer, in a few words>"
        request = _ending_request(wanted, with_reasons, with_confidence)
        return f"\n\nOptions:\n{listed}\n\n{request}" if options else f"\n\n{request}"

    def number_format(self, with_confidence: bool) -> str:
        """Follows a question whose answers will be put to a median."""
        return "\n\n" + _ending_request("<one number, with its unit>", True, with_confidence)

    def full_format(self) -> str:
        """Follows a question that is answered or argued in full, with no vote."""
        return "\n\nGive your full response, with your reasons."

    def peers(self, responses: Sequence[tuple[str | None, str]], with_advice: bool) -> str:
        """Earlier turns, each with its author's name or, if that is hidden, None. Advice distracts a local model."""
        parts = ["Earlier responses to the question:"]
        parts += [
            f"{name or f'Response {number}'}:\n{quoted(text)}" for number, (name, text) in enumerate(responses, 1)
        ]
        if with_advice:
            parts.append("Weigh their reasons, not their number.")
        return "\n\n".join(parts)

    def own_answer(self, text: str) -> str:
        """For an agent that hears nobody but itself."""
        return f"You wrote before:\n{quoted(text)}\n\nCheck it, and answer again."

    def review(self, task: Task, text: str) -> str:
        """The critic's whole prompt. A reply of "No errors" lets the turn stand."""
        parts = [question_with_notes(task), bulleted(task["options"]), under_review(text), FIND_ERRORS]
        return "\n\n".join(filter(None, parts))

    def correction(self, text: str, errors: str) -> str:
        """Asks the critic to mend a turn."""
        return (
            f"{under_review(text)}\n\nA critic found these errors:\n{quoted(errors)}\n\n"
            "Write the response again, changing only what is needed to mend them."
        )

    def judging(self, responses: Sequence[str]) -> str:
        """What the judge reads."""
        listed = self.peers([(None, text) for text in responses], with_advice=True)
        return f"{listed} You are the judge: give the best supported answer."

    def synthesis(self, responses: Sequence[str]) -> str:
        """Asks the judge for one full answer."""
        listed = self.peers([(None, text) for text in responses], with_advice=False)
        return (
            f"{listed}\n\nWrite one response for the person who asked. Keep each well-supported point, once. Where the "
            "responses disagree, go by the better reasons or say what is uncertain. Do not mention the responses."
        )

    def structuring(
        self, task: Task, answer: str, rationale: str, dissent: Sequence[str], schema: Mapping[str, Any]
    ) -> str:
        """The whole prompt for a structured response."""
        parts = [f"A JSON schema:\n{json.dumps(schema)}", question_with_notes(task), f"The decision:\n{quoted(answer)}"]
        if rationale != answer:
            parts.append(f"Its reasons:\n{quoted(rationale)}")
        parts += [f"A dissent:\n{quoted(text)}" for text in dissent]
        # With the schema last, a small model repeats it.
        return "\n\n".join([*parts, "Report this decision, in values that fit the schema."]) + object_request(schema)

    def beside_correction(self, text: str, correction: str) -> str:
        """A turn that a correction may not replace, since nobody else holds its answer."""
        return f"{text}\n\nA critic would write instead:\n{quoted(correction)}"


def advocating(side: str) -> str:
    return (
        f"You are the advocate of this answer: {side}\nMake the strongest honest case for it, answer the other side's "
        "points, and invent no facts. A judge will decide."
    )


def candidate_name(place: int) -> str:
    return f"Candidate {ascii_uppercase[place]}"


def candidate_names(count: int) -> list[str]:
    """As options. They carry their own letters, so nothing reorders them."""
    return [f"{ascii_uppercase[place]}) {candidate_name(place)}" for place in range(count)]


def candidates_listed(texts: Sequence[str]) -> str:
    return "\n\n".join(f"{candidate_name(place)}:\n{quoted(text)}" for place, text in enumerate(texts))


def perspective(index: int) -> str:
    """A way of looking at the question, different for each index."""
    lap, place = divmod(index, len(PERSPECTIVES))
    return PERSPECTIVES[place] + (f" This is review number {lap + 1}." if lap else "")


def question_with_notes(task: Task, *notes: str) -> str:
    """What agents share comes first, so that a local model reads it once for all of them."""
    # Small models answer best right after the question, but a long one is worth sharing.
    short = len(task["question"]) <= _SHORT_QUESTION
    parts = [*notes, task["question"]] if short else [task["question"], *notes]
    return "\n\n".join(filter(None, [task["context"], *parts]))


@lru_cache(maxsize=1024)  # every listener hears the same turns
def quoted(text: str) -> str:
    return "\n".join(f"> {line}" for line in text.splitlines())


def under_review(text: str) -> str:
    return f"A response to the question:\n{quoted(text)}"


def _ending_request(wanted: str, with_reasons: bool, with_confidence: bool) -> str:
    reasons = "Give your reasons in a few sentences. " if with_reasons else ""
    confidence = '"Confidence: <0 to 100>%" and then ' if with_confidence else ""
    return f'{reasons}End with {confidence}a last line "{ANSWER_LEAD} {wanted}".'
