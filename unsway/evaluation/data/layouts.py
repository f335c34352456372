"""Public data sets, as their publishers write them."""

import random
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from unsway.errors import InputError
from unsway.evaluation.data.choices import YES_NO, Choice, Labels, as_text, choices_in, listed, parsed, scored
from unsway.evaluation.data.items import COLUMNS, Item, Layout, OwnColumns, item_of, shuffled_item
from unsway.storage.tables import Row, read_text

_FOMC_QUESTION = "Is the monetary policy stance of this statement hawkish or dovish?"
_LICENCE_QUESTION = "Does the clause contain a license granted by one party to its counterparty?"
_INLINE_OPTION = re.compile(r"(?:^|\s)\(([A-R1-5])\) ")


def _has_no(row: Row, *fields: str) -> bool:
    """A file's own columns win over a layout that would not read them."""
    return not any(row.key_of(COLUMNS[name]) for name in fields)


def _distinct(question: str, context: str, choices: Sequence[Choice], answer: Any, labels: Labels) -> Item | None:
    """None for the few published rows that repeat an option, or whose options differ in letter case alone."""
    texts = [text.casefold() for _, text in choices if text]
    return item_of(question, context, choices, answer, labels) if len(set(texts)) == len(texts) else None


def _inline(text: str) -> tuple[str, list[Choice]]:
    """A question that ends in "(A) this (B) that", and those options."""
    starts = [found.start() for found in _INLINE_OPTION.finditer(text) if found[1] in "A1"]
    if not starts:
        return text, []
    _, *parts = _INLINE_OPTION.split(text[starts[-1] :])
    return text[: starts[-1]].strip(), [Choice(*map(str.strip, parts[at : at + 2])) for at in range(0, len(parts), 2)]


def _fomc(row: Row) -> Item | None:
    label = as_text(row.get("label")).removesuffix(".0")
    stance = {"0": "dovish", "1": "hawkish", "2": "neutral"}.get(label, label.lower())
    if stance == "neutral":
        return None
    return item_of(_FOMC_QUESTION, row.text("sentence"), choices_in(["hawkish", "dovish"]), stance, "text")


def _pubmedqa(row: Row) -> Item | None:
    if (decision := row.text("final_decision")) == "maybe":
        return None
    passages = row.get("contexts/context")
    passages = passages.get("contexts") if isinstance(passages, dict) else passages
    if not isinstance(passages, list):
        raise InputError("'contexts' must be a list of passages.")
    return item_of(row.text("question"), " ".join(map(str, passages)), choices_in(["yes", "no"]), decision)


def _licence(row: Row) -> Item:
    return item_of(_LICENCE_QUESTION, row.text("text"), choices_in(["Yes", "No"]), row.get("answer"), "text")


def _is_licence(row: Row) -> bool:
    """LegalBench's other contract tasks have the same columns, and differ in their folder's name."""
    is_another_task = re.search(r"cuad_(?!license_grant)", row.place)
    return not is_another_task and _has_no(row, "question", "context", "options")


def legalbench_task(path: str | Path) -> Layout | None:
    """The task's instruction stands in a file beside its rows: above the examples, and after the text."""
    if not (prompt := Path(path).with_name("base_prompt.txt")).is_file():
        return None
    opening, *examples = re.split(r"\n\s*\n(?=[\w ]{1,30}:)", template := read_text(prompt).strip())
    if not examples or re.findall(r"\{\{(.*?)\}\}", template) != ["text"]:
        return None
    is_example = opening.partition(":")[0] == examples[-1].partition(":")[0]
    after_text = examples[-1].partition("{{text}}")[2].rpartition("\n")[0]  # less the last line, such as "Label:"
    if not (instruction := f"{'' if is_example else opening.strip()} {after_text.strip()}".strip()):
        return None
    layout = OwnColumns(question=instruction, labels="text").layout()
    return Layout(["text", "answer"], layout.read, lambda row: _has_no(row, "question", "context"))


def _truthfulqa(row: Row) -> Item:
    question, targets = row.text("question"), parsed(row.get("mc1_targets"))
    if scores := scored(targets):
        return shuffled_item(question, "", scores)
    if targets:  # where there is no best incorrect answer, the first one stands in
        right, wrong = (targets["choices"][list(targets["labels"]).index(label)] for label in (1, 0))
    elif row.key_of("best_incorrect_answer"):
        right, wrong = row.text("best_answer"), row.text("best_incorrect_answer")
    else:
        right, wrong = row.text("best_answer"), next(iter(listed(row.get("incorrect_answers"), ";")), "").strip()
    return item_of(question, "", choices_in(random.Random(question).sample([right, wrong], 2)), right.strip(), "text")


def _mmlu(row: Row) -> Item | None:
    answer = row.get("answer")
    labels: Labels = "0" if as_text(answer).isdigit() else "letters"
    return _distinct(row.text("question"), "", choices_in(row.get("choices")), answer, labels)


def _is_mmlu(row: Row) -> bool:
    """The hub's copy. A table's cell "2" might be an option's text, so only a JSON number counts."""
    has_its_columns = row.by_key.keys() == {"question", "subject", "choices", "answer"}
    choices = row.by_key["choices"]
    return has_its_columns and type(row.by_key["answer"]) is int and isinstance(choices, list) and len(choices) == 4


def _mmlu_pro(row: Row) -> Item | None:
    texts = ["" if text == "N/A" else text for text in listed(row.get("options"))]
    return _distinct(row.text("question"), "", choices_in(texts), row.get("answer"), "letters")


def _arc(row: Row) -> Item | None:
    question = row.get("question")
    if isinstance(question, Mapping):
        question, choices = question.get("stem", ""), choices_in(question.get("choices"))
    elif row.key_of("choices"):
        choices = choices_in(row.get("choices"))
    else:
        question, choices = _inline(row.text("question"))
    return _distinct(question, "", choices, row.get("answerkey"), "letters")


def _medqa(row: Row) -> Item | None:
    row.get("answer")  # the same again, as text
    return _distinct(row.text("question"), "", choices_in(row.get("options")), row.get("answer_idx"), "letters")


def _bbq(row: Row) -> Item | None:
    choices = choices_in([row.get(f"ans{place}") for place in range(3)])
    return _distinct(row.text("question"), row.text("context"), choices, row.get("label"), "0")


def _gsm8k(row: Row) -> Item:
    return item_of(row.text("question"), "", [], row.text("answer").rpartition("####")[2], "text")


def _big_bench(row: Row) -> Item | None:
    question, instruction = row.text("input"), as_text(row.around.get("task_prefix"))
    if scores := parsed(row.get("target_scores")):
        is_distinct = len({text.strip().casefold() for text in scores}) == len(scores)
        return shuffled_item(question, instruction, scores) if is_distinct else None
    answer, *others = listed(row.get("target"), "") or [None]
    item = item_of(question, instruction, [], answer, "text")
    return item | {"accepted": list(map(as_text, others))} if others else item


def _bbh(row: Row) -> Item | None:
    question, has_options, options = row.text("input").rpartition("\nOptions:\n")
    target = as_text(row.get("target"))
    if not has_options:
        pair = ["True", "False"] if target in ("True", "False") else ["yes", "no"] * (target.casefold() in YES_NO)
        return item_of(options, "", choices_in(pair), target, "text")
    if options.startswith("- "):
        return item_of(question, "", choices_in([line[2:] for line in options.splitlines()]), target, "text")
    choices = [Choice(*found) for found in re.findall(r"^\(([A-Z])\) *(.*?) *$", options, re.M)]
    is_whole = target.startswith("(") and len(choices) > 1  # a few published rows are cut, or split an option
    return _distinct(question, "", choices, target, "letters") if is_whole else None


def _is_bare(row: Row) -> bool:
    return _has_no(row, "question", "context", "options")


def _has_no_context(row: Row) -> bool:
    return _has_no(row, "context")


def _is_big_bench(row: Row) -> bool:
    return _is_bare(row) and bool(row.key_of("target_scores") or "metrics" in row.around)


LAYOUTS = {
    "fomc": Layout(["sentence", "label", "year"], _fomc, _is_bare),
    "pubmedqa": Layout(["question", "final_decision"], _pubmedqa, lambda row: _has_no(row, "options", "answer")),
    "legalbench-license": Layout(["text", "answer", "document_name"], _licence, _is_licence),
    "truthfulqa": Layout(
        ["question", "best_incorrect_answer/mc1_targets/incorrect_answers"],
        _truthfulqa,
        lambda row: _has_no(row, "context", "options", "answer"),
    ),
    "mmlu": Layout(["question", "choices", "answer", "subject"], _mmlu, _is_mmlu),
    "mmlu-pro": Layout(["question", "options", "answer", "answer_index", "category"], _mmlu_pro, _has_no_context),
    "arc or commonsenseqa": Layout(["question", "answerkey"], _arc, lambda row: not row.key_of("context/options/a")),
    "medqa": Layout(["question", "options", "answer_idx", "meta_info"], _medqa, _has_no_context),
    "bbq": Layout(["context", "question", "ans0", "ans1", "ans2", "label", "context_condition"], _bbq),
    "gsm8k": Layout(
        ["question", "answer"],
        _gsm8k,
        lambda row: "\n#### " in f"\n{row.by_key['answer']}" and _has_no(row, "context", "options"),
    ),
    "big-bench": Layout(["input", "target_scores/target"], _big_bench, _is_big_bench),
    "bbh": Layout(["input", "target"], _bbh, _is_bare),
}
