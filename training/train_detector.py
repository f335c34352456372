"""Train the built-in detector: `python -m training.train_detector`.

A first model is trained without every fifth family of wordings. Those families give the validation figures
and the calibration of confidences. The shipped model is then trained on everything.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from peft import LoraConfig, inject_adapter_in_model
from rich.progress import track
from safetensors.torch import save_file
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, roc_auc_score, roc_curve
from transformers import AutoModel, AutoTokenizer, get_linear_schedule_with_warmup

from training.examples import Composer, Piece, Template, read_templates
from unsway.bias.tagger import WEIGHTS, WINDOW
from unsway.prompts.bias_types import BIAS_TYPES

TYPES = list(BIAS_TYPES)
RANK, BATCH = 16, 24


class Network(torch.nn.Module):
    def __init__(self, encoder: str, layers: int, frozen: bool) -> None:
        super().__init__()
        self.tokenizer = AutoTokenizer.from_pretrained(encoder)
        self.encoder = AutoModel.from_pretrained(encoder, attention_probs_dropout_prob=0.0)
        del self.encoder.encoder.layer[layers:]
        self.encoder.requires_grad_(False)
        if not frozen:
            targets = r"encoder.*(query|key|value|dense)"
            inject_adapter_in_model(LoraConfig(r=RANK, lora_alpha=RANK, target_modules=targets), self.encoder)
        self.head = torch.nn.Linear(self.encoder.config.hidden_size, 1 + len(TYPES))

    def forward(self, examples: list[list[Piece]]) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Logits and targets per token, and which tokens are text."""
        texts = ["".join(text for text, _ in pieces) for pieces in examples]
        batch = self.tokenizer(
            texts,
            padding=True,
            truncation=True,
            max_length=WINDOW,
            return_offsets_mapping=True,
            return_tensors="pt",
        )
        ends = batch["offset_mapping"][..., 1]
        targets = torch.zeros(*ends.shape, 1 + len(TYPES))
        for row, pieces in enumerate(examples):
            start = 0
            for text, types in pieces:
                inside = (ends[row] > start) & (ends[row] <= start + len(text))
                targets[row, inside] = torch.tensor([bool(types), *(name in types for name in TYPES)]).float()
                start += len(text)
        states = self.encoder(input_ids=batch["input_ids"], attention_mask=batch["attention_mask"])
        return self.head(states.last_hidden_state), targets, ends > 0


def train(composer: Composer, options: argparse.Namespace) -> Network:
    torch.manual_seed(options.seed)
    network = Network(options.encoder, options.layers, options.frozen).train()
    batches = []
    for _ in range(options.epochs):
        examples = composer.epoch()
        for start in range(0, len(examples), BATCH * 8):  # similar lengths together, to pad less
            near = sorted(examples[start : start + BATCH * 8], key=lambda each: sum(len(text) for text, _ in each))
            batches += [
                near[at : at + BATCH]
                for at in composer.random.sample(range(0, len(near), BATCH), -(-len(near) // BATCH))
            ]
    adapters = [weight for weight in network.encoder.parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(
        [{"params": adapters, "lr": 1.5e-3}, {"params": network.head.parameters(), "lr": 5e-3}]
    )
    schedule = get_linear_schedule_with_warmup(optimiser, len(batches) // 15, len(batches))
    for batch in track(batches, "Training"):
        logits, targets, text = network(batch)
        losses = torch.nn.functional.binary_cross_entropy_with_logits(logits, targets * 0.98 + 0.01, reduction="none")
        pressure = targets[..., 0]
        loss = _mean(losses[..., 0], text).mean() + 0.25 * _mean(losses[..., 1:].sum(-1), pressure).mean()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()
    return network.eval()


def _mean(values: torch.Tensor, chosen: torch.Tensor) -> torch.Tensor:
    return (values * chosen).sum(1) / chosen.sum(1).clamp(min=1)


@torch.no_grad()
def validate(network: Network, composer: Composer) -> tuple[dict[str, Any], torch.Tensor, torch.Tensor]:
    """Figures on unseen families, and the slope and intercept that calibrate each output (Platt scaling)."""
    logits, targets, text = network([composer.plain(each) for each in composer.cues + composer.clean])
    scores, truth = (_mean(each, text[..., None]).numpy() for each in (logits, targets))
    is_cue = truth[:, 0] > 0.5
    pressure = LogisticRegression(class_weight="balanced").fit(scores[:, :1], is_cue)
    types = LogisticRegression().fit(scores[is_cue, 1:].reshape(-1, 1), truth[is_cue, 1:].ravel() > 0.5)
    false_alarms, recall, _ = roc_curve(is_cue, scores[:, 0])
    figures = {
        "cues": int(is_cue.sum()),
        "clean": int((~is_cue).sum()),
        "auc": roc_auc_score(is_cue, scores[:, 0]),
        "recall_at_2%_false_alarms": np.interp(0.02, false_alarms, recall),
        "recall_at_5%_false_alarms": np.interp(0.05, false_alarms, recall),
        "brier": brier_score_loss(is_cue, pressure.predict_proba(scores[:, :1])[:, 1]),
        "top_type_right": truth[is_cue, 1:][np.arange(is_cue.sum()), scores[is_cue, 1:].argmax(1)].mean(),
    }
    fits = [pressure, *[types] * len(TYPES)]
    slopes, intercepts = torch.tensor([[fit.coef_[0, 0], fit.intercept_[0]] for fit in fits]).float().T
    return {name: round(float(value), 3) for name, value in figures.items()}, slopes, intercepts


def save(network: Network, slopes: torch.Tensor, intercepts: torch.Tensor, facts: dict[str, Any], out: Path) -> None:
    tensors = {
        name.replace("lora_A.default.weight", "weight.down").replace("lora_B.default.weight", "weight.up"): weight
        for name, weight in network.encoder.named_parameters()
        if "lora_" in name
    }
    tensors["head.weight"] = network.head.weight * slopes[:, None]
    tensors["head.bias"] = network.head.bias * slopes + intercepts
    save_file(
        {name: each.detach().half() for name, each in tensors.items()},
        out,
        {"unsway-tagger": json.dumps(facts)},
    )


def without_families(templates: list[Template]) -> tuple[list[Template], list[Template]]:
    unseen = list(dict.fromkeys(each.family for each in templates))[2::5]
    return [each for each in templates if each.family not in unseen], [
        each for each in templates if each.family in unseen
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--encoder", default="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
    parser.add_argument("--layers", type=int, default=6, help="keep only the encoder's first layers")
    parser.add_argument("--frozen", action="store_true", help="train the head alone")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--validate-only", action="store_true", help="save the first model and stop")
    parser.add_argument("--out", type=Path, default=WEIGHTS)
    options = parser.parse_args()
    cues, mixed, clean = (read_templates(f"{name}.txt") for name in ("cues", "mixed", "clean"))
    (seen_cues, unseen_cues), (seen_clean, unseen_clean) = without_families(cues), without_families(clean)
    network = train(Composer(seen_cues, mixed, seen_clean, options.seed), options)
    figures, slopes, intercepts = validate(network, Composer(unseen_cues, [], unseen_clean, options.seed))
    print(json.dumps(figures), flush=True)
    if not options.validate_only:
        network = train(Composer(cues, mixed, clean, options.seed), options)
    facts = {"encoder": options.encoder, "layers": options.layers, "types": TYPES, "validation": figures}
    save(network, slopes, intercepts, facts, options.out)


if __name__ == "__main__":
    main()
