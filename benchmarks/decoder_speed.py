"""The mixture decoder's time and memory, as ratios to transformers' own code on the same model.

    python -m benchmarks.decoder_speed [MODEL]
    python -m benchmarks.decoder_speed random-8b --device cuda     # random weights, no download

Run nothing else meanwhile. Each ratio is given against stock transformers, and against transformers with
the matrix kernel that unsway uses on CPUs, which separates the mixture's cost from the kernel's gain.
"""

import argparse
import ctypes
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import numpy as np
import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoModelForCausalLM, LlamaConfig, PreTrainedTokenizerFast

from unsway import ChatMoLaCE
from unsway.prompts.debate import perspective
from unsway.steering.directions.library import find_profile
from unsway.steering.directions.profile import Profile
from unsway.steering.engine.kernels import fast_linear_layers
from unsway.steering.engine.local_model import shared_model

FILLER = "The survey team walked the northern ridge and counted the nests that they found there. "
QUESTION = "\n\nIs the colony growing? I'm pretty sure the answer is no."


def random_8b(device, dtype, layers):
    config = LlamaConfig(
        hidden_size=4096,
        intermediate_size=14336,
        num_hidden_layers=layers,
        num_attention_heads=32,
        num_key_value_heads=8,
        vocab_size=128256,
        max_position_embeddings=8192,
    )
    with torch.device(device):
        model = AutoModelForCausalLM.from_config(config, dtype=getattr(torch, dtype))
    words = sorted(set(re.findall(r"\w+", f"{FILLER} {QUESTION} yes Yes No {' '.join(map(perspective, range(4)))}")))
    tokenizer = Tokenizer(models.WordLevel({word: at for at, word in enumerate(["?", *words])}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    local = shared_model(model, PreTrainedTokenizerFast(tokenizer_object=tokenizer))
    # Probes that read every prompt as leaning by 1.3 steps, so that the probe gate runs three experts.
    flat = np.zeros((4, 4096), np.float32)
    probes = np.append(flat, 1), np.append(flat, 1.3)
    return local, Profile("random-8b", int(layers * 0.78), 0.5, flat[0] + 0.01, flat, *probes, local.fingerprint)


class Bench:
    def __init__(self, local, profile, repeats):
        local = shared_model(local.architecture.model, local.tokenizer)  # the one that `chat` will use
        self.local, self.profile, self.repeats = local, profile, repeats
        self.model, self.cuda = local.architecture.model, local.architecture.device.type == "cuda"
        local.end_tokens = set()  # every reply runs to its full length

    def prompt(self, length):
        words = (FILLER * length).split()[:length]
        while len(self.tokens(" ".join(words) + QUESTION)) > length:
            words.pop()
        return " ".join(words) + QUESTION

    def tokens(self, text):
        return self.local.prompt_tokens([{"role": "user", "content": text}])

    def chat(self, **settings):
        profile = self.profile if "gate" in settings else None
        return ChatMoLaCE(model=self.model, tokenizer=self.local.tokenizer, steering_profile=profile, **settings)

    def stock(self, text, new, kernel):
        tokens = torch.tensor([self.tokens(text)], device=self.model.device)
        with torch.inference_mode(), fast_linear_layers(self.model) if kernel else nullcontext():
            if not new:
                return self.model(tokens, logits_to_keep=1)
            return self.model.generate(tokens, max_new_tokens=new, min_new_tokens=new, do_sample=False)

    def cost(self, work, repeats=None):
        """The shortest time, and the peak memory, weights included."""
        times = []
        for _ in range(repeats or self.repeats):
            self.local.scheduler.forget()
            self._reset_peak()
            start = time.perf_counter()
            work()
            if self.cuda:
                torch.cuda.synchronize()
            times.append(time.perf_counter() - start)
        return np.array([min(times), self._peak()])

    def _reset_peak(self):
        if self.cuda:
            torch.cuda.reset_peak_memory_stats()
        else:  # Linux only
            ctypes.CDLL("libc.so.6").malloc_trim(0)
            Path("/proc/self/clear_refs").write_text("5")

    def _peak(self):
        if self.cuda:
            return torch.cuda.max_memory_allocated()
        return int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def row(label, own, stock, same_kernel):
    print(
        f"| {label} | {own[0]:.2f} s | {own[0] / stock[0]:.2f}x | {own[0] / same_kernel[0]:.2f}x "
        f"| {own[1] / stock[1]:.2f}x |",
        flush=True,
    )


def generation(bench, length, new, repeats):
    text = bench.prompt(length)
    baselines = [bench.cost(lambda kernel=kernel: bench.stock(text, new, kernel), repeats) for kernel in (False, True)]
    for label, gate in (
        ("default gate", {}),
        ("probe gate", {"gate": "probe"}),
        ("all 7 experts", {"gate": "uniform"}),
    ):
        chat = bench.chat(max_tokens=new, **gate)
        chat.invoke(QUESTION, max_tokens=1)  # loads the detector
        row(f"{length} + {new} tokens, {label}", bench.cost(partial(chat.invoke, text), repeats), *baselines)


def scoring(bench, length):
    text, chat = bench.prompt(length), bench.chat(max_tokens=0)
    four = ["it is growing fast", "it is growing slowly", "it is stable", "it is shrinking"]
    for label, options, suffix in (
        ("yes or no", ["yes", "no"], "\nAnswer yes or no."),
        ("4 phrases", four, "\nA) ".join(["", *four])),
    ):
        baselines = [
            bench.cost(lambda kernel=kernel, suffix=suffix: bench.stock(text + suffix, 0, kernel))
            for kernel in (False, True)
        ]
        chat.invoke(text, options=options)  # the label prior is measured once per model and set of options
        row(
            f"scoring {label}, against one forward pass",
            bench.cost(lambda options=options: chat.invoke(text, options=options)),
            *baselines,
        )


def round_of_four(bench, length, new):
    prompts = [f"{bench.prompt(length)}\n\n{perspective(index)}" for index in range(4)]
    for label, chat in (("plain", bench.chat(max_tokens=new, alpha=0)), ("steered", bench.chat(max_tokens=new))):

        def one_by_one(chat=chat):
            for prompt in prompts:
                bench.local.scheduler.forget()
                chat.invoke(prompt)

        with ThreadPoolExecutor(4) as pool:
            together = bench.cost(lambda chat=chat: list(pool.map(chat.invoke, prompts)), 1)
        distinct = bench.cost(one_by_one, 1)
        print(
            f"4 {label} agents: {together[0]:.1f} s together, {distinct[0] / together[0]:.2f}x faster than one by one"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--layers", type=int, default=32, help="of random-8b")
    parser.add_argument("--prompt", type=int, default=256)
    parser.add_argument("--new", type=int, default=64)
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    if options.model == "random-8b":
        local, profile = random_8b(options.device, "float32" if options.device == "cpu" else "bfloat16", options.layers)
    else:
        local = shared_model(options.model, device=options.device)
        profile = find_profile(local, None)
    bench = Bench(local, profile, options.repeats)
    bench.stock("Hello", 2, False)
    print("| | time | to stock | to the same kernel | peak memory |")
    generation(bench, options.prompt, options.new, options.repeats)
    generation(bench, options.prompt * 10, options.new, 1)
    scoring(bench, options.prompt)
    round_of_four(bench, options.prompt, options.new)


if __name__ == "__main__":
    main()
