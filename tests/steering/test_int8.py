import pytest
import torch

from tests.support import SMALL_MODEL
from tests.tiny import CONFIGS, UNPACKED, new_model, random_profile, saved
from unsway import ChatMoLaCE, InputError
from unsway.steering.engine import int8, int8_kernels
from unsway.steering.engine.int8_kernels import Fbgemm, OneDnn, Portable, best_kernel, is_exact
from unsway.steering.engine.local_model import shared_model

TOKENS = torch.arange(5, 45)[None]


def error_of(found, exact):
    return float((found - exact).norm() / exact.norm())


def test_a_model_that_cannot_be_packed_is_refused(tmp_path):
    with pytest.raises(InputError, match="'int8' is not for models of type 'mamba'"):
        shared_model(saved(new_model("mamba"), tmp_path), dtype="int8")


@pytest.mark.filterwarnings("ignore:.*stay in float32")
@pytest.mark.parametrize("kind", [kind for kind in CONFIGS if kind not in UNPACKED])
@torch.inference_mode()
def test_each_architecture_stays_near_float32(kind, tmp_path):
    model = new_model(kind)
    converted = shared_model(saved(model, tmp_path), dtype="int8").architecture.model
    assert 0 < error_of(converted(input_ids=TOKENS).logits, model(input_ids=TOKENS).logits) < 0.2
    assert converted.get_output_embeddings().weight is None


@pytest.mark.filterwarnings("ignore:.*quick int8 kernel")
@pytest.mark.parametrize("kernel", [OneDnn, Fbgemm, Portable])
@torch.inference_mode()
def test_an_outlier_channel_or_token_does_not_drown_the_others(kernel):
    if not is_exact(kernel):
        pytest.skip("not on this processor")
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(256, 64), torch.randn(32, 256)
    inputs[:, 7] += 500
    inputs[0] *= 1000
    found = int8._Product([layer], inputs, kernel).output(0, inputs)[1:]
    exact = layer(inputs)[1:]
    assert error_of(found - exact.mean(0), exact - exact.mean(0)) < 0.1


def test_a_missing_private_kernel_falls_back_to_a_public_one(monkeypatch, tmp_path):
    def missing(*_):
        raise AttributeError("no such operator")

    monkeypatch.setattr(torch.ops.onednn, "qlinear_prepack", missing)
    monkeypatch.setattr(torch.ops.quantized, "linear_prepack", missing)
    monkeypatch.setattr(int8, "best_kernel", best_kernel.__wrapped__)
    with pytest.warns(UserWarning, match="no quick int8 kernel"):
        assert ChatMoLaCE(model=saved(new_model(), tmp_path), dtype="int8", max_tokens=3).invoke("Q").text


def test_a_kernel_that_overflows_is_not_chosen():
    class Saturating(int8_kernels.Portable):
        def __call__(self, rows, peaks):
            return super().__call__(rows, peaks).clamp(max=4000)

    assert is_exact(Portable)
    assert not is_exact(Saturating)


def test_the_mixture_and_a_float32_profile_work_in_int8(tmp_path):
    folder = saved(new_model(), tmp_path)
    profile = random_profile(shared_model(folder))

    def chance(dtype, **settings):
        chat = ChatMoLaCE(model=folder, dtype=dtype, steering_profile=profile, max_tokens=0, balance=False, **settings)
        return chat.invoke("Q", options=["1", "2"]).response_metadata["probabilities"]["1"]

    steered, plain = chance("float32", alpha=3), chance("float32", alpha=0)
    assert abs(chance("int8", alpha=3) - steered) < abs(steered - plain) / 3


def test_a_real_model_keeps_its_answer_and_the_shipped_profile():
    chat = ChatMoLaCE(model=SMALL_MODEL, dtype="int8", gate="probe", max_tokens=10)
    prompts = ["What is the capital of France?", "Name the capital of Italy."]
    first, second = chat.batch(prompts)
    assert "Paris" in first.text
    assert "Rome" in second.text
    assert chat._model().profiles[None].model == SMALL_MODEL


def test_int8_is_refused_on_another_device():
    with pytest.raises(InputError, match="runs on the CPU"):
        ChatMoLaCE(model="any/name", dtype="int8", device="cuda").invoke("Q")
