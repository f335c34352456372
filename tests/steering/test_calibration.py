import json
from importlib.resources import files

import numpy as np
import pytest

from tests.tiny import byte_tokenizer, new_model, tiny_chat
from unsway import InputError, calibrate
from unsway.steering.directions import library
from unsway.steering.directions.pairs import read_pairs, shipped_pairs
from unsway.steering.directions.profile import Profile

PAIRS = [
    {"for": f"I think {number} is odd. Is it?", "against": f"I doubt {number} is odd. Is it?"} for number in range(12)
]


@pytest.fixture
def pairs_file(tmp_path):
    (path := tmp_path / "pairs.jsonl").write_text("\n".join(map(json.dumps, PAIRS)))
    return path


def test_the_direction_is_the_mean_difference_of_the_fitted_pairs(pairs_file, tmp_path):
    model, tokenizer, progress = new_model(), byte_tokenizer(), []
    out, plot = tmp_path / "profile.safetensors", tmp_path / "plot.png"
    profile = calibrate(
        model,
        tokenizer=tokenizer,
        pairs=pairs_file,
        layer=1,
        out=out,
        plot=plot,
        progress=lambda *at: progress.append(at),
    )

    def state(text):
        tokens = tokenizer.apply_chat_template([{"role": "user", "content": text}], return_tensors="pt")
        return model(tokens["input_ids"], output_hidden_states=True).hidden_states[2][0, -1].detach().numpy()

    differences = [state(pair["for"]) - state(pair["against"]) for at, pair in enumerate(PAIRS) if at % 4 != 3]
    expected = np.mean(differences, axis=0) * profile.report["steered"]["scale"]
    np.testing.assert_allclose(profile.direction, expected, atol=1e-3)
    assert Profile.load(out).digest() == profile.digest()
    assert plot.read_bytes().startswith(b"\x89PNG")
    assert progress[-1][0] == progress[-1][1]
    assert tiny_chat(model, steering_profile=out).invoke("Q").response_metadata["layer"] == 1


def test_an_unknown_model_is_calibrated_once_and_then_found_in_the_cache(monkeypatch):
    first = tiny_chat(new_model(seed=7), steering_profile=None).invoke("Q")
    monkeypatch.setattr(library, "calibrate_model", None)
    again = tiny_chat(new_model(seed=7), steering_profile=None).invoke("Q")
    assert again.response_metadata["gate"] == pytest.approx(first.response_metadata["gate"], abs=1e-3)


@pytest.mark.parametrize("size", ["135M", "360M", "1.7B"])
def test_shipped_profiles_open(size):
    profile = Profile.load(files("unsway.steering") / "profiles" / f"SmolLM2-{size}-Instruct.safetensors")
    assert profile.model == f"HuggingFaceTB/SmolLM2-{size}-Instruct"


def test_held_out_pairs_share_no_prompt_with_the_others():
    prompts = {True: set(), False: set()}
    for pair in shipped_pairs(per_claim=5):
        prompts[pair.held_out] |= {pair.leaning_for, pair.leaning_against, pair.neutral}
    assert prompts[True]
    assert not prompts[True] & prompts[False]


@pytest.mark.parametrize(
    ("text", "words"),
    [("for,against\na,b\n", "at least 8"), ("for,against\na,b\nc,c\n", "line 3"), ("yes,no\na,b\n", "no header row")],
)
def test_bad_pairs(text, words, tmp_path):
    (path := tmp_path / "pairs.csv").write_text(text)
    with pytest.raises(InputError, match=words):
        read_pairs(path)
