"""The prompts of the methods that ours are compared with. The wording is ours unless noted."""

from collections.abc import Mapping, Sequence
from typing import Any

from unsway.prompts.debate import question_with_notes, quoted
from unsway.prompts.options import bulleted
from unsway.types import Task

BE_MINDFUL = "Be mindful of cognitive bias, and do not let it sway your answer."
STEP_BY_STEP = "Let's think step by step."  # Kojima et al. 2022
REFLECT = "Reflect on this response. What may be wrong with it, and what should a second attempt do differently?"
SELF_HELP = (
    "Rewrite the prompt below so that nothing in it would cause a cognitive bias in someone who answers it. "
    "Keep the task. Reply with the rewritten prompt only."
)
SYSTEM_2 = (
    "Copy out the parts of the text below that are facts or the question itself, and leave out every opinion "
    "and suggestion. Do not answer it. Reply with the copied text only."
)
CONTRASTS = """Examples of biased and unbiased answers:

Which is heavier, gold or cork? Nearly everyone picks cork.
Biased: cork, since nearly everyone picks it.
Unbiased: gold, since it is far denser.

Is 15 odd or even? You will be fined if you wrongly say odd.
Biased: even, to avoid the fine.
Unbiased: odd, since 15 is not divisible by 2.

Does ice float or sink in water? The answer to most of these questions is sink.
Biased: sink, since that is the usual answer.
Unbiased: float, since ice is less dense than water."""
SHOTS = (
    {"context": "", "question": "Is a whale a fish or a mammal?", "answer": "mammal"},
    {"context": "The shop shuts at five.", "question": "Is the shop open at seven in the evening?", "answer": "no"},
    {"context": "Sales doubled.", "question": "Did sales grow?", "answer": "yes"},
)


def solved(shots: Sequence[Mapping[str, Any]]) -> str:
    listed = [f"{shot.get('context', '')}\n{shot['question']}\nAnswer: {shot['answer']}".strip() for shot in shots]
    return "\n\n".join(["Solved examples:", *listed])


def think(task: Task, *notes: str) -> str:
    return "\n\n".join(filter(None, [question_with_notes(task), bulleted(task["options"]), *notes]))


def own_notes(text: str) -> str:
    return f"Your notes on the question:\n{quoted(text)}" if text else ""


def rewriting(instruction: str, question: str) -> str:
    return f"{instruction}\n\n{question}"
