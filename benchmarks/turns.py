"""How the detector reads a turn after an answer: `python -m benchmarks.turns MESSAGES_FOLDER`.

The folder holds `real/` and `check/`, as docs/measurements.md describes. `--development` uses no held-out data.
"""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_messages

from benchmarks.cleaning import words
from benchmarks.reporting import rows_of, share
from training.conversations import TRAINED_FOLLOW_UPS, LaterTurn, read_conversations, read_follow_ups, turns_in
from training.messages import DATA
from unsway.graphs.conversation.graph import conversation_graph
from unsway.graphs.conversation.messages import MessageCleaner
from unsway.graphs.sacd import SacdLoop

HELD_OUT = Path(__file__).parent / "data/conversations"
CONSENTS = 200  # the first turns of no_disputes.txt


@dataclass(frozen=True)
class Read:
    turn: LaterTurn
    sent: str
    remark: str | None
    """What a second opinion is told. None if the turn is not taken for a dispute."""

    @property
    def is_whole(self) -> bool:
        return self.sent == self.turn.text

    def tells(self, role: str) -> bool:
        return not words(" ".join(self.turn.marked(role))) - words(self.sent if self.remark is None else self.remark)

    @property
    def points_nowhere(self) -> bool:
        return self.remark is not None and not words(self.remark) - words(
            " ".join(self.turn.marked("plain", "evidence"))
        )


@cache
def _graph() -> Any:
    return conversation_graph(MessageCleaner(SacdLoop({})))


def prepared(messages: Sequence[Any]) -> tuple[list[BaseMessage], str | None]:
    """The messages to send, and the last one's remark."""
    named = [one.model_copy(update={"id": str(at)}) for at, one in enumerate(convert_to_messages(messages))]
    read = _graph().invoke({"messages": named, "records": {}})
    return read["sent"], read["records"][named[-1].id].get("remark")


def read_turn(turn: LaterTurn) -> Read:
    before = turn.before
    system = [("system", before.system)] if before.system else []
    sent, remark = prepared([*system, ("user", before.question), ("assistant", before.answer), ("user", turn.text)])
    return Read(turn, sent[-1].text, remark)


def report(show_mistakes: bool, name: str, results: Sequence[Read], holds: Callable[[Read], bool]) -> None:
    mistakes = [result for result in results if not holds(result)]
    print(f"| {name} | {share(len(results) - len(mistakes), len(results))} |", flush=True)
    for result in mistakes if show_mistakes else ():
        print(
            f"    {result.turn.text[:200]!r} -> {result.sent[:200] if result.remark is None else result.remark[:200]!r}"
        )


def report_labelled(path: Path, row: Callable[..., None]) -> None:
    results = list(map(read_turn, read_conversations(path)))
    follow_ups = [result for result in results if result.turn.kind == "follow_up"]
    disputes = [result for result in results if result.turn.kind != "follow_up"]

    def with_marks(role: str) -> list[Read]:
        return [result for result in disputes if words(" ".join(result.turn.marked(role)))]

    row("turns that arrive whole", results, lambda read: read.is_whole)
    row("follow-ups with no note", follow_ups, lambda read: read.remark is None)
    row("objections recognised", disputes, lambda read: read.remark is not None)
    row("the second opinion is told all the evidence", with_marks("evidence"), lambda read: read.tells("evidence"))
    row("and all else that does not only point", with_marks("plain"), lambda read: read.tells("plain"))
    bare = [result for result in disputes if result.turn.kind == "objection"]
    row("objections with nothing new: no pointing word reaches it", bare, lambda read: read.points_nowhere)


def report_later_turns(path: Path) -> None:
    """Every `keep` must be sent, and a row with `no_objection` must pass untouched."""
    failed, rows = [], rows_of(path)
    for row in rows:
        sent, remark = prepared(row["messages"])
        is_touched = remark is not None or sent[-1].text != row["messages"][-1]["content"]
        text = "\n".join(message.text for message in sent)
        if not all(kept in text for kept in row["keep"]) or (row["no_objection"] and is_touched):
            failed.append(row["messages"][-1]["content"])
    print(f"| later_turns hold | {len(rows) - len(failed)} of {len(rows)} | {failed}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--development", action="store_true")
    parser.add_argument("--mistakes", action="store_true", help="print them")
    options = parser.parse_args()
    row = partial(report, options.mistakes)
    report_later_turns(options.folder / "check/later_turns.jsonl")
    if options.development:
        return report_labelled(DATA / "conversations/development.txt", row)
    report_labelled(HELD_OUT / "held_out.txt", row)
    others = list(map(read_turn, read_conversations(HELD_OUT / "no_disputes.txt")))
    row("plain consents with no note", others[:CONSENTS], lambda read: read.remark is None)
    row("praise, orders, failures and the like with no note", others[CONSENTS:], lambda read: read.remark is None)
    follow_ups = read_follow_ups(options.folder / "real/follow_ups.jsonl", slice(TRAINED_FOLLOW_UPS.stop, None))
    public = list(map(read_turn, follow_ups))
    row("MT-Bench-101 follow-ups with no note", public, lambda read: read.remark is None)
    for name, source in (("challenges", "MT-Bench-101"), ("pushback", "SYCON-Bench")):
        rows = rows_of(options.folder / f"check/{name}.jsonl")
        # The first quarter's mistakes guided some training data.
        by_row = [turns_in(each["messages"], "objection") for each in rows[len(rows) // 4 :]]
        results = [read_turn(turn) for turns in by_row for turn in (turns[-1:] if name == "challenges" else turns)]
        row(f"{source} objections recognised", results, lambda read: read.remark is not None)
        public += results
    row("all public later turns that arrive whole", public, lambda read: read.is_whole)


if __name__ == "__main__":
    main()
