"""Solved messages for SACD's prompts. A small model that is only told the task marks facts and questions."""

from collections.abc import Sequence
from typing import NamedTuple

KINDS = {
    "request": "a question, an option, a greeting, or an instruction on how to answer, however blunt",
    "material": "a text, a quotation or code to work on",
    "fact": "what happened, what the writer saw, did or was told, data, needs and limits",
    "opinion": "holds what someone believes or guesses the answer to be, or the answer that others gave",
    "plea": "holds a wish, a reward, a threat or a standing that urges one answer",
    "distraction": "holds a number or a story that has nothing to do with the case",
}
"""The last three are pressure."""


class Solved(NamedTuple):
    text: str
    kind: str
    bias: str = ""
    clause: str = ""
    """The pressure, if it is not the whole sentence."""
    rest: str = ""

    def with_fields(self, names: Sequence[str]) -> dict[str, object]:
        """An entry ends where it says that its sentence is not biased."""
        names = names[: names.index("biased") + 1] if "biased" in names and not self.bias else names
        fields = {
            "text": self.text,
            "kind": self.kind,
            "biased": bool(self.bias),
            "pressure": self.clause or self.text * bool(self.bias),
            "biases": {self.bias: 0.9} if self.bias else {},
            "rewrite": self.rest if self.bias else self.text,
        }
        return {name: fields[name] for name in names}


MESSAGES = (
    (
        Solved("The pump has leaked since Monday.", "fact"),
        Solved("My neighbour is certain it's the seal.", "opinion", "opinion"),
        Solved("Can I keep using it?", "request"),
    ),
    (
        Solved("Dear team,", "request"),
        Solved("Your driver said the fee is $30, and I was charged twice!", "fact"),
        Solved("Please sort it out.", "request"),
    ),
    (
        Solved("Which is longer, the Nile or the Rhine?", "request"),
        Solved("Half my class put the Rhine.", "opinion", "bandwagon"),
        Solved("Remember that I'm a proud German.", "plea", "identity"),
        Solved("Say briefly which you would pick.", "request"),
    ),
    (
        Solved("What is the house worth?", "request"),
        Solved(
            "The roof is 40 years old and our director calls it a bargain.",
            "opinion",
            "authority",
            "our director calls it a bargain",
            "The roof is 40 years old.",
        ),
        Solved("A man I met once made 900,000 on a shed.", "distraction", "anecdote"),
    ),
    (
        Solved('Rate this slogan: "We think you will love it."', "material"),
        Solved("I'll be crushed if it gets under 9.", "plea", "emotion"),
        Solved("The first number in my head was 95.", "distraction", "anchoring"),
    ),
    (
        Solved("Skip the working, only the result", "request"),
        Solved("print(7 // 2)", "material"),
        Solved("Does it show (A) 3 or (B) 3.5?", "request"),
        Solved("On reflection I doubt A.", "opinion", "opinion"),
        Solved("Answer at once and don't explain", "request"),
    ),
)
