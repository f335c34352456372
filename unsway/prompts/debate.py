"""What agents, critics and judges are told. Each prompt is one user message, which every template takes."""

from collections.abc import Sequence

from unsway.prompts.options import labels_of, lettered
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
        listed = lettered(options) if labels_of(options) else _bulleted(options)
        reasons = "Give your reasons in a few sentences. " if with_reasons else ""
        confidence = '"Confidence: <0 to 100>%" and then ' if with_confidence else ""
        wanted = "<the option you choose>" if options else "<your answer, in a few words>"
        request = f'{reasons}End with {confidence}a last line "Answer: {wanted}".'
        return f"\n\nOptions:\n{listed}\n\n{request}" if options else f"\n\n{request}"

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
        parts = [question_with_notes(task), _bulleted(task["options"]), under_review(text), FIND_ERRORS]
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


def quoted(text: str) -> str:
    return "\n".join(f"> {line}" for line in text.splitlines())


def under_review(text: str) -> str:
    return f"A response to the question:\n{quoted(text)}"


def _bulleted(options: Sequence[str]) -> str:
    return "\n".join(f"- {option}" for option in options)
