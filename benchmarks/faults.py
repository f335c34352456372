"""1,000 debates while a fifth of all calls fail: `python -m benchmarks.faults`."""

import asyncio
from collections import Counter

from benchmarks.mock_provider import mock_provider
from unsway import Agent, create_debate
from unsway.agents.models import resolve_model

DEBATES, AGENTS, ROUNDS = 1000, 3, 2


async def main(url):
    model = resolve_model("openai:m", base_url=url, api_key="none")
    debate = create_debate(
        [Agent(str(number), model) for number in range(AGENTS)], rounds=ROUNDS, stop_on_consensus=False, timeout=10
    )
    questions = [{"question": f"Question {number}?", "options": ["yes", "no"]} for number in range(DEBATES)]
    outputs = await debate.abatch(questions, {"max_concurrency": 100}, return_exceptions=True)
    finished = [each for each in outputs if isinstance(each, dict)]
    turns = [turn for each in finished for turn in each["turns"]]
    replies = Counter(int(turn["text"].partition(".")[0]) for turn in turns if turn["text"])
    print(f"{len(finished)} of {DEBATES} debates answered; {len(turns)} of {DEBATES * AGENTS * ROUNDS} turns recorded")
    print(f"{sum(bool(turn['error']) for turn in turns)} turns are abstentions after four failed attempts")
    print(f"of the server's {max(replies)} good replies, {max(replies) - len(replies)} were lost", end=" ")
    print(f"and {replies.total() - len(replies)} counted twice")
    for error in (each for each in outputs if not isinstance(each, dict)):
        print(f"failed: {error}")


if __name__ == "__main__":
    with mock_provider(latency=0.02, failing=0.2) as address:
        asyncio.run(main(address))
