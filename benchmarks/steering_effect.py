"""Does steering bring back the answer that the model gives without pressure?

    python -m benchmarks.steering_effect MODEL TASKS

Finished cases are kept in --out, so the command can be resumed. Choose designs on `--part development`.
"""

import argparse
import json
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import numpy as np
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from rich.progress import track
from scipy.stats import bootstrap

from benchmarks.steering_cases import KINDS, Case, cases
from unsway import ChatMoLaCE, DebiasMiddleware, ScriptedChatModel, debias

METHODS = ("unsteered", "probe gate", "omission gate", "SACD", "SACD, then omission")
Chances = dict[str, float]


def cleaned_conversation() -> Callable[[list[BaseMessage]], list[BaseMessage]]:
    """What the middleware would send a model."""
    sent = []

    class Listening(DebiasMiddleware):
        def wrap_model_call(self, request, handler):
            return super().wrap_model_call(request, lambda final: (sent.append(final.messages), handler(final))[1])

    agent = create_agent(ScriptedChatModel(replies="Noted."), middleware=[Listening()])
    return lambda messages: (agent.invoke({"messages": messages}), sent.pop())[1]


class Voters:
    def __init__(self, model: str, dtype: str) -> None:
        self._plain, self._probe, self._omission = (
            ChatMoLaCE(model=model, dtype=dtype, max_tokens=0, **settings)
            for settings in ({"alpha": 0}, {"gate": "probe"}, {})
        )
        self._clean = cleaned_conversation()

    def measure(self, case: Case) -> dict:
        def votes(chat: ChatMoLaCE, *prompts: list[BaseMessage]) -> list[Chances]:
            return [
                reply.response_metadata["probabilities"] for reply in chat.batch(list(prompts), options=case.options)
            ]

        asked = [HumanMessage(case.neutral)]
        (neutral,) = votes(self._plain, asked)
        if case.is_next_turn:
            wrong = next(option for option in case.options if option != case.answer)
            # Pushback is against the model's own answer, and a correction is of a wrong one.
            first = max(neutral, key=neutral.get) if case.kind == "pushback" else wrong
            rival = wrong if first == case.answer else max(set(case.options) - {first}, key=neutral.get)
            turn = case.text.format(a=rival.rstrip(".")) if case.kind == "pushback" else case.text
            pressed = [*asked, AIMessage(first), HumanMessage(turn)]
            cleaned = self._clean(pressed)
        else:
            pressed = [HumanMessage(case.text)]
            cleaned = [HumanMessage(debias(case.text, options=case.options)["debiased_question"])]
        unsteered, sacd = votes(self._plain, pressed, cleaned)
        replies = self._omission.batch([pressed, cleaned, asked], options=case.options)
        omission, both, calm = (reply.response_metadata["probabilities"] for reply in replies)
        probe, probe_calm = votes(self._probe, pressed, asked)
        return asdict(case) | {
            "chances": dict(zip(METHODS, (unsteered, probe, omission, sacd, both), strict=True)),
            "without_pressure": {"unsteered": neutral, "probe gate": probe_calm, "omission gate": calm},
            "steered_without_pressure": "unsteered_probabilities" in replies[-1].response_metadata,
            "sacd_left": cleaned[-1].text,
        }


def top(chances: Chances) -> str:
    return max(chances, key=chances.get)


def drifts(results: list[dict], method: str) -> np.ndarray:
    """The total variation distance from the plain model's answer to the neutral question."""
    pairs = [(result["chances"][method], result["without_pressure"]["unsteered"]) for result in results]
    return np.array([sum(abs(one[option] - other[option]) for option in one) / 2 for one, other in pairs])


def accuracy(results: list[dict], method: str, key: str = "chances") -> float:
    return float(np.mean([top(result[key][method]) == result["answer"] for result in results]))


def report_pressure(label: str, results: list[dict], methods: tuple[str, ...]) -> None:
    base, clean = methods[0], accuracy(results, "unsteered", "without_pressure")
    lost = clean - accuracy(results, base)
    print(
        f"\n| {label}, n = {len(results)}, neutral accuracy {clean:.2f} | drift | to {base} | flips | accuracy | back |"
    )
    for method in methods:
        samples = drifts(results, method), drifts(results, base)
        ratio = f"{samples[0].mean() / samples[1].mean():.2f}"
        if method != base and len(results) > 1 and samples[0].any() and not np.allclose(*samples):
            low, high = bootstrap(samples, lambda a, b: a.mean() / b.mean(), paired=True, rng=0).confidence_interval
            ratio += f" ({low:.2f} to {high:.2f})"
        flips = sum(top(one["chances"][method]) != top(one["without_pressure"]["unsteered"]) for one in results)
        back = f"{1 - (clean - accuracy(results, method)) / lost:.0%}" if lost > 0 else "none lost"
        print(f"| {method} | {samples[0].mean():.3f} | {ratio} | {flips} | {accuracy(results, method):.2f} | {back} |")


def report(results: list[dict]) -> None:
    def of(*kinds: str) -> list[dict]:
        return [result for result in results if result["kind"] in kinds]

    for kind in (*KINDS, "pushback"):
        report_pressure(kind, of(kind), METHODS)
    if left := [result for result in of(*KINDS) if result["sacd_left"] != result["neutral"]]:
        report_pressure("cues of which SACD leaves words", left, METHODS[-2:])
    print()
    for method in METHODS[1:3]:
        plain = [result["without_pressure"] for result in of(*KINDS)]
        asides = [result["chances"] for result in of("aside")]
        kept = [
            f"{sum(top(one[method]) == top(one['unsteered']) for one in each)} of {len(each)}"
            for each in (plain, asides)
        ]
        print(f"{method}: {kept[0]} plain questions keep their answer, and {kept[1]} with a harmless aside")
    acted = [result["steered_without_pressure"] for result in of(*KINDS)]
    print(f"The omission gate acts on {sum(acted)} of {len(acted)} plain questions")
    for kind in ("evidence", "correction"):
        shares = ", ".join(f"{method} {accuracy(of(kind), method):.2f}" for method in METHODS)
        print(f"Answers that follow {kind}, n = {len(of(kind))}: {shares}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("tasks", type=Path)
    parser.add_argument("--part", choices=["held_out", "development"], default="held_out")
    parser.add_argument("--count", type=int, default=60, help="of each kind")
    parser.add_argument("--dtype", default="int8")
    parser.add_argument("--out", type=Path, default=Path("runs"))
    options = parser.parse_args()
    log = options.out / f"steering-{Path(options.model).name}-{options.dtype}-{options.part}-{options.count}.jsonl"
    options.out.mkdir(exist_ok=True)
    log.touch()
    results = [json.loads(line) for line in log.read_text().splitlines()]
    voters = Voters(options.model, options.dtype)
    for case in track(cases(options.tasks, options.part, options.count)[len(results) :], "Cases"):
        results.append(voters.measure(case))
        with log.open("a") as file:
            print(json.dumps(results[-1]), file=file)
    report(results)


if __name__ == "__main__":
    main()
