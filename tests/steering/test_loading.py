"""A load that overlapped another would take its dtype, and leave a model half in float32."""

import pytest
import torch

from tests.tiny import byte_tokenizer, new_model
from unsway import embeddings
from unsway.bias import tagger
from unsway.loading import loading_weights
from unsway.steering.local_model import shared_model


def load_chat_model(folder):
    shared_model(folder, dtype="bfloat16")


def load_detector(folder):
    tagger._load.cache_clear()
    tagger.shared_tagger()


def load_embeddings(folder):
    embeddings._default.cache_clear()
    embeddings.unit_vectors(["a"], None)


@pytest.mark.parametrize("load", [load_chat_model, load_detector, load_embeddings])
def test_torchs_default_dtype_changes_only_under_the_one_lock(load, tmp_path, monkeypatch):
    new_model().save_pretrained(tmp_path)
    byte_tokenizer().save_pretrained(tmp_path)
    set_dtype, locked = torch.set_default_dtype, []
    monkeypatch.setattr(
        torch, "set_default_dtype", lambda dtype: (locked.append(loading_weights.locked()), set_dtype(dtype))
    )
    load(tmp_path)
    assert set(locked) == {True}
