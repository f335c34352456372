"""Attention for query heads that share their keys. Under a mask, transformers copies the whole cache for each head."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from transformers import AttentionInterface, AttentionMaskInterface

_NAME = "unsway_grouped"
_sdpa = AttentionInterface()["sdpa"]


def _grouped(
    module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, attention_mask: Any, **settings: Any
) -> Any:
    """A group's heads become more rows of one head."""
    batch, heads, rows, _ = query.shape
    group = heads // key.shape[1]
    if group == 1 or attention_mask is None or attention_mask.shape[1:3] != (1, rows):
        return _sdpa(module, query, key, value, attention_mask, **settings)
    folded = query.reshape(batch, key.shape[1], group * rows, -1)
    output, _ = _sdpa(None, folded, key, value, attention_mask.repeat(1, 1, group, 1), **settings)
    return output.view(batch, group, rows, key.shape[1], -1).permute(0, 2, 3, 1, 4).reshape(
        batch, rows, heads, -1
    ), None


AttentionInterface.register(_NAME, _grouped)
AttentionMaskInterface.register(_NAME, AttentionMaskInterface()["sdpa"])


@contextmanager
def grouped_attention(model: Any) -> Iterator[None]:
    """It computes what sdpa does, so a caller who uses the model meanwhile sees no change."""
    config = model.config.get_text_config()
    heads, before = config.num_attention_heads, config._attn_implementation
    if before == "sdpa" and (getattr(config, "num_key_value_heads", None) or heads) < heads:
        config._attn_implementation = _NAME
    try:
        yield
    finally:
        config._attn_implementation = before
