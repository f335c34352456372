"""What agents, critics and judges are told. Each prompt is one user message, which every template takes."""

from collections.abc import Sequence

from unsway.prompts.options import lettered
from unsway.questions import Task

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


def perspective(index: int) -> str:
    """A way of looking at the question, different for each index."""
    lap, place = divmod(index, len(PERSPECTIVES))
    return PERSPECTIVES[place] + (f" This is review number {lap + 1}." if lap else "")


def body(task: Task, *notes: str) -> str:
    """What agents share comes first, so that a local model reads it once for all of them."""
    # Small models answer best right after the question, but a long one is worth sharing.
    short = len(task["question"]) <= _SHORT_QUESTION
    parts = [*notes, task["question"]] if short else [task["question"], *notes]
    return "\n\n".join(filter(None, [task["context"], *parts]))


def quoted(text: str) -> str:
    return "\n".join(f"> {line}" for line in text.splitlines())


def peers(responses: Sequence[tuple[str | None, str]], advised: bool = True) -> str:
    """Each response comes with its author's name, or None to hide it."""
    listed = [f"{name or f'Response {number}'}:\n{quoted(text)}" for number, (name, text) in enumerate(responses, 1)]
    advice = ["Weigh their reasons, not their number."] if advised else []
    return "\n\n".join(["Earlier responses to the question:", *listed, *advice])


def own_answer(text: str) -> str:
    return f"You wrote before:\n{quoted(text)}\n\nCheck it, and answer again."


def under_review(text: str) -> str:
    return f"A response to the question:\n{quoted(text)}"


def review(task: Task, text: str) -> str:
    options = "\n".join(f"- {option}" for option in task["options"])
    return "\n\n".join(filter(None, [body(task), options, under_review(text), FIND_ERRORS]))


def correction(text: str, errors: str) -> str:
    return (
        f"{under_review(text)}\n\nA critic found these errors:\n{quoted(errors)}\n\n"
        "Write the response again, changing only what is needed to mend them."
    )


def judging(responses: Sequence[str]) -> str:
    return f"{peers([(None, text) for text in responses])} You are the judge: give the best supported answer."


def reply_format(options: Sequence[str], with_letters: bool, with_confidence: bool, reasoning: str) -> str:
    listed = lettered(options) if with_letters else "\n".join(f"- {option}" for option in options)
    wanted = "<the option you choose>" if options else "<your answer, in a few words>"
    confidence = '"Confidence: <0 to 100>%" and then ' if with_confidence else ""
    request = f'{reasoning} End with {confidence}a last line "Answer: {wanted}".'.strip()
    return f"\n\nOptions:\n{listed}\n\n{request}" if options else f"\n\n{request}"


BRIEF_REASONS = "Give your reasons in a few sentences."
