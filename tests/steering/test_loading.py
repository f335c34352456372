"""A load that overlapped another would take its dtype, and leave a model half in float32."""

import torch

from tests.tiny import byte_tokenizer, new_model
from unsway.steering.engine.loading import loading_weights
from unsway.steering.engine.local_model import shared_model


def test_torchs_default_dtype_changes_only_under_the_one_lock(tmp_path, monkeypatch):
    new_model().save_pretrained(tmp_path)
    byte_tokenizer().save_pretrained(tmp_path)
    set_dtype, locked = torch.set_default_dtype, []
    monkeypatch.setattr(
        torch, "set_default_dtype", lambda dtype: (locked.append(loading_weights.locked()), set_dtype(dtype))
    )
    shared_model(tmp_path, dtype="bfloat16")
    assert set(locked) == {True}
