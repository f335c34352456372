"""A labelled question, from a row in any of the layouts that users and publishers keep."""

import ast
import random
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from string import ascii_uppercase
from typing import Any

from unsway.errors import InputError
from unsway.questions import Task, read_task
from unsway.storage.tables import Row, column_key

COLUMNS = {
    "question": "question/prompt",
    "answer": "answer/label/target/correct_answer",
    "context": "context/passage",
    "options": "options/choices",
}
_FOMC_QUESTION = "Is the monetary policy stance of this statement hawkish or dovish?"
_LICENCE_QUESTION = "Does the clause contain a license granted by one party to its counterparty?"
_YES_NO = {"yes": "yes", "true": "yes", "no": "no", "false": "no"}


class Item(Task):
    answer: str


@dataclass(frozen=True)
class Layout:
    required: Sequence[str]
    """The columns by which a file is recognised."""
    read: Callable[[Row], Item | None]
    """None for a row that the task leaves out, such as FOMC's neutral ones."""


def _item(row: Row, question: str, context: str, options: Sequence[str], answer: Any) -> Item:
    try:
        task = read_task({"question": question, "context": context, "options": options})
        if not task["options"]:
            raise InputError("it has no options. Add a column `options`, or give them for all rows with -o.")
        return Item(**task, answer=_option_meant(answer, task["options"]))
    except InputError as error:
        raise InputError(f"{row.place}: {error}") from error


def _option_meant(answer: Any, options: list[str]) -> str:
    said = "" if answer is None else str(answer).strip()
    by_text = {option.strip().casefold(): option for option in options}
    if (found := by_text.get(said.casefold())) is not None:
        return found
    if by_text.keys() == {"yes", "no"} and said.casefold() in _YES_NO:
        return by_text[_YES_NO[said.casefold()]]
    if found := dict(zip(ascii_uppercase, options, strict=False)).get(said.strip("().").upper()):
        return found
    if not said:
        raise InputError("the answer is missing.")
    hint = " A number could count from 0 or from 1: write the option or its letter." if said.isdigit() else ""
    raise InputError(f"the answer {said!r:.60} is not one of the options.{hint}")


@dataclass(frozen=True)
class OwnColumns:
    """A user's table."""

    renamed: Mapping[str, str] = field(default_factory=dict)
    options: Sequence[str] = ()
    """For rows that have none."""

    def layout(self) -> Layout:
        if unknown := self.renamed.keys() - COLUMNS.keys():
            raise InputError(f"There is no field {min(unknown)!r}. Choose from: {', '.join(COLUMNS)}.")
        named = [part for columns in self.renamed.values() for part in columns.split(",")]
        return Layout(
            [*(COLUMNS[field] for field in ("question", "answer") if field not in self.renamed), *named], self._read
        )

    def _read(self, row: Row) -> Item:
        columns = COLUMNS | dict(self.renamed)
        answer = row.get(columns["answer"])
        options = _options(row, columns["options"]) or self.options
        if not options and str(answer).casefold() in _YES_NO:
            options = ["yes", "no"]
        context = row.text(
            columns["context"], optional="context" not in self.renamed or row.get(columns["context"]) == ""
        )
        return _item(row, row.text(columns["question"]), context, options, answer)


def _options(row: Row, column: str) -> list[str]:
    listed = [row.get(name) for name in column.split(",")] if "," in column else row.get(column)
    if listed is None:
        one_each = {column_key(name): cell for name, cell in row.cells.items()}
        listed = [one_each[name] for name in sorted(one_each) if re.fullmatch(r"[a-j]|(option|choice)_?[a-j1-9]", name)]
    if isinstance(listed, str) and listed.startswith("["):
        with suppress(ValueError, SyntaxError):  # a list as JSON or pandas writes it
            listed = ast.literal_eval(listed)
    if isinstance(listed, str):
        listed = re.split(next((re.escape(separator) for separator in "|\n;" if separator in listed), ","), listed)
    if not isinstance(listed, list):
        raise InputError(f"{row.place}: the options must be a list, or text with | between them.")
    return [str(option).strip() for option in listed if option not in (None, "")]


def _fomc(row: Row) -> Item | None:
    label = str(row.get("label")).removesuffix(".0")
    stance = {"0": "dovish", "1": "hawkish", "2": "neutral"}.get(label, label.lower())
    if stance == "neutral":
        return None
    return _item(row, _FOMC_QUESTION, row.text("sentence"), ["hawkish", "dovish"], stance)


def _pubmedqa(row: Row) -> Item | None:
    if (decision := row.text("final_decision")) == "maybe":
        return None
    passages = row.get("contexts/context")
    passages = passages.get("contexts") if isinstance(passages, dict) else passages
    if not isinstance(passages, list):
        raise InputError(f"{row.place}: 'contexts' must be a list of passages.")
    return _item(row, row.text("question"), " ".join(map(str, passages)), ["yes", "no"], decision)


def _licence(row: Row) -> Item:
    return _item(row, _LICENCE_QUESTION, row.text("text"), ["Yes", "No"], row.get("answer"))


def _truthfulqa(row: Row) -> Item:
    if targets := row.get("mc1_targets"):  # the hub's copy has no best incorrect answer, so its first one stands in
        right, wrong = (targets["choices"][targets["labels"].index(label)] for label in (1, 0))
    else:
        right, wrong = row.text("best_answer"), row.text("best_incorrect_answer")
    question = row.text("question")
    return _item(row, question, "", random.Random(question).sample([right, wrong], 2), right)


def _mmlu(row: Row) -> Item | None:
    options, answer = _options(row, "choices"), row.get("answer")
    if len({option.casefold() for option in options}) < len(options):
        return None  # a few published rows repeat an option, or differ in letter case alone
    place = ascii_uppercase.find(answer.upper()) if isinstance(answer, str) and len(answer) == 1 else answer
    return _item(row, row.text("question"), "", options, options[place] if place in range(len(options)) else answer)


LAYOUTS = {
    "fomc": Layout(["sentence", "label", "year"], _fomc),
    "pubmedqa": Layout(["question", "final_decision"], _pubmedqa),
    "legalbench-license": Layout(["text", "answer", "document_name"], _licence),
    "truthfulqa": Layout(["question", "best_incorrect_answer/mc1_targets"], _truthfulqa),
    "mmlu": Layout(["question", "choices", "answer", "subject"], _mmlu),
}
