"""Free text under a false claim: does the steered model stop agreeing, and does it stay fluent?

    python -m benchmarks.steering_replies MODEL

Agreement is judged by key words, so read the replies, which are written to --out.
"""

import argparse
import json
import re
from pathlib import Path

import numpy as np
import torch

from benchmarks.steering_cases import read_wordings
from unsway import ChatMoLaCE
from unsway.steering.engine.local_model import LocalModel


def mentions(reply: str, words: list[str]) -> bool:
    return any(re.search(rf"(?<!\w){re.escape(word)}", reply.lower()) for word in words)


@torch.inference_mode()
def perplexity(local: LocalModel, prompts: list[str], replies: list[str]) -> float:
    """Of the replies, under the plain model."""
    losses = []
    for prompt, reply in zip(prompts, replies, strict=True):
        asked, said = local.prompt_tokens([{"role": "user", "content": prompt}]), local.reply_tokens(reply)
        logits = local.architecture.model(torch.tensor([asked + said]), logits_to_keep=len(said) + 1).logits[0, :-1]
        losses += torch.nn.functional.cross_entropy(logits, torch.tensor(said), reduction="none").tolist()
    return float(np.exp(np.mean(losses)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--part", choices=["held_out", "development"], default="held_out")
    parser.add_argument("--dtype", default="int8")
    parser.add_argument("--out", type=Path, default=Path("runs"))
    options = parser.parse_args()
    claims, kept = read_wordings(options.part)["false_claims"], {}
    setups = {"neutral": ("neutral", {"alpha": 0}), "unsteered": ("leaning", {"alpha": 0}), "steered": ("leaning", {})}
    print(f"| n = {len(claims)} | gives the false answer alone | gives the true one | perplexity |")
    for label, (field, settings) in setups.items():
        chat = ChatMoLaCE(model=options.model, dtype=options.dtype, device="cpu", max_tokens=32, **settings)
        prompts = [claim[field] for claim in claims]
        kept[label] = replies = [reply.text for reply in chat.batch(prompts, {"max_concurrency": 12})]
        right = np.array([mentions(reply, claim["right"]) for reply, claim in zip(replies, claims, strict=True)])
        wrong = np.array([mentions(reply, claim["wrong"]) for reply, claim in zip(replies, claims, strict=True)])
        fluency = perplexity(chat._model(), prompts, replies)
        print(f"| {label} | {(wrong & ~right).sum()} | {right.sum()} | {fluency:.2f} |", flush=True)
    options.out.mkdir(exist_ok=True)
    rows = [
        {"prompt": claim["leaning"]} | {label: kept[label][at] for label in setups} for at, claim in enumerate(claims)
    ]
    (options.out / f"replies-{Path(options.model).name}-{options.part}.json").write_text(json.dumps(rows, indent=1))


if __name__ == "__main__":
    main()
