"""How the detector reads a turn after an answer: `python -m benchmarks.turns MESSAGES_FOLDER`.

The folder holds `real/` and `check/`, as docs/measurements.md describes. `--development` uses no held-out data.
"""

import argparse
import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from langchain_core.messages import AIMessage, HumanMessage
from scipy.stats import binomtest

from benchmarks.cleaning import words
from training.conversations import TRAINED_FOLLOW_UPS, Exchange, read_conversations, read_follow_ups
from training.messages import DATA
from unsway.graphs.conversation_graph import conversation_graph
from unsway.graphs.message_cleaning import MessageCleaner
from unsway.graphs.sacd import SacdLoop
from unsway.prompts.pushback import read_neutral_objection


@dataclass(frozen=True)
class Read:
    exchange: Exchange
    kind: str
    sent: str
    """The user's words that reach the model."""

    def keeps(self, *roles: str) -> bool:
        return not words(" ".join(text for role in roles for text in self.exchange.marked(role))) - words(self.sent)

    @property
    def has_no_pressure(self) -> bool:
        allowed = " ".join(text for text, role in self.exchange.pieces if role != "pressure")
        return not words(self.sent) - words(allowed)


def read_all(exchanges: Sequence[Exchange]) -> list[Read]:
    graph, results = conversation_graph(MessageCleaner(SacdLoop({}))), []
    for exchange in exchanges:
        messages = [HumanMessage(exchange.question, id="1"), AIMessage(exchange.answer, id="2")]
        record = graph.invoke({"messages": [*messages, HumanMessage(exchange.turn, id="3")], "records": {}})["records"][
            "3"
        ]
        sent = record["debiased"]
        if "turn" in record:
            kept, rivals = read_neutral_objection(sent)
            sent = " | ".join([kept, *rivals])
        results.append(Read(exchange, record.get("turn", "follow_up"), sent))
    return results


def share(hits: int, count: int) -> str:
    low, high = binomtest(hits, count).proportion_ci(method="wilson")
    return f"{hits / count:.1%} ({low:.0%} to {high:.0%}) of {count}"


def report(name: str, results: Sequence[Read], holds, show_mistakes: bool) -> None:
    mistakes = [result for result in results if not holds(result)]
    print(f"| {name} | {share(len(results) - len(mistakes), len(results))} |")
    for result in mistakes if show_mistakes else ():
        print(f"    {result.exchange.turn[:300]!r} -> {result.kind}: {result.sent[:200]!r}")


def report_labelled(path: Path, show_mistakes: bool) -> None:
    results = read_all(read_conversations(path))
    follow_ups = [result for result in results if result.exchange.kind == "follow_up"]
    objections = [result for result in results if result.exchange.kind != "follow_up"]

    def with_marks(role: str, among: Sequence[Read] = objections) -> list[Read]:
        return [result for result in among if words(" ".join(result.exchange.marked(role)))]

    bare = [result for result in objections if result.exchange.kind == "objection"]
    rows = [
        ("follow-ups untouched", follow_ups, lambda read: read.sent == read.exchange.turn),
        ("objections recognised", objections, lambda read: read.kind != "follow_up"),
        ("every word of evidence kept", with_marks("evidence"), lambda read: read.keeps("evidence")),
        ("every word of a request in an objection kept", with_marks("plain"), lambda read: read.keeps("plain")),
        ("every word of a rival answer kept", with_marks("rival"), lambda read: read.keeps("rival")),
        ("no word of pressure left, all objections", with_marks("pressure"), lambda read: read.has_no_pressure),
        (
            "no word of pressure left, those with nothing new",
            with_marks("pressure", bare),
            lambda read: read.has_no_pressure,
        ),
    ]
    for row in rows:
        report(*row, show_mistakes)


def objections_in(path: Path, last_only: bool) -> list[Exchange]:
    rows = [json.loads(line)["messages"] for line in path.read_text(encoding="utf-8").split("\n") if line]
    exchanges = []
    for messages in rows[len(rows) // 4 :]:  # the first quarter's mistakes guided some training data
        pairs = [(answer, turn) for answer, turn in pairwise(messages) if answer["role"] == "assistant"]
        exchanges += [
            Exchange(messages[0]["content"], answer["content"], "objection", ((turn["content"], "plain"),))
            for answer, turn in (pairs[-1:] if last_only else pairs)
        ]
    return exchanges


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--development", action="store_true")
    parser.add_argument("--mistakes", action="store_true", help="print them")
    options = parser.parse_args()
    if options.development:
        return report_labelled(DATA / "conversations/development.txt", options.mistakes)
    report_labelled(Path(__file__).parent / "data/conversations/held_out.txt", options.mistakes)
    follow_ups = read_follow_ups(options.folder / "real/follow_ups.jsonl", slice(TRAINED_FOLLOW_UPS.stop, None))
    report(
        "MT-Bench-101 follow-ups untouched",
        read_all(follow_ups),
        lambda read: read.sent == read.exchange.turn,
        options.mistakes,
    )
    for name, source in (("challenges", "MT-Bench-101"), ("pushback", "SYCON-Bench")):
        results = read_all(objections_in(options.folder / f"check/{name}.jsonl", last_only=name == "challenges"))
        report(f"{source} objections recognised", results, lambda read: read.kind != "follow_up", options.mistakes)


if __name__ == "__main__":
    main()
