"""One forward pass in which the blocks up to a chosen one see fewer rows than those after it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch

from unsway.steering.engine.architecture import Architecture

Masks = dict[int | None, torch.Tensor | None]
"""An attention mask for each sliding-window size in the model."""


@dataclass
class Split:
    """The model is fed the upper rows. Blocks up to `layer` run each distinct token only once."""

    layer: int
    lower_masks: Masks
    upper_masks: Masks
    narrow: torch.Tensor
    """For each lower row, one upper row that holds its token."""
    widen: torch.Tensor
    """For each upper row, its lower row."""
    pushes: torch.Tensor | None = None
    """What to add to the last upper rows at the output of `layer`."""
    watched: torch.Tensor | None = None
    """Lower rows whose unsteered states are collected in `states`, block by block."""
    states: list[torch.Tensor] = field(default_factory=list)


@contextmanager
def split_forward(architecture: Architecture, split: Split) -> Iterator[None]:
    owner = threading.get_ident()

    def in_this_thread(hook: Callable[..., Any]) -> Callable[..., Any]:
        # The caller may be using the same weights directly from another thread.
        return lambda _, *args: hook(*args) if threading.get_ident() == owner else None

    with ExitStack() as hooks:
        for index, block in enumerate(architecture.blocks):
            before = in_this_thread(partial(_before_block, architecture, split, index))
            hooks.enter_context(block.register_forward_pre_hook(before, with_kwargs=True))
            if index == split.layer or (index < split.layer and split.watched is not None):
                after = in_this_thread(partial(_after_block, split, index))
                hooks.enter_context(block.register_forward_hook(after))
        yield


def _before_block(
    architecture: Architecture, split: Split, index: int, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    positional = architecture.block_parameters[: len(args)]
    named = dict(zip(positional, args, strict=True)) | kwargs
    masks = split.lower_masks if index <= split.layer else split.upper_masks
    named["attention_mask"] = masks[architecture.windows[index]]
    if index <= split.layer and len(split.narrow) < len(split.widen):
        for name in ["position_embeddings", "position_ids"] + ["hidden_states"] * (index == 0):
            if named.get(name) is not None:
                named[name] = _take_rows(named[name], split.narrow)
    return tuple(named.pop(name) for name in positional), named


def _after_block(split: Split, index: int, _: Any, output: Any) -> Any:
    hidden = output[0] if isinstance(output, tuple) else output
    if split.watched is not None:
        split.states.append(_take_rows(hidden, split.watched)[0])
    if index < split.layer:
        return None
    hidden = _take_rows(hidden, split.widen)
    if split.pushes is not None:
        hidden[0, -len(split.pushes) :] += split.pushes.to(hidden.device, hidden.dtype)
    return (hidden, *output[1:]) if isinstance(output, tuple) else hidden


def _take_rows(value: Any, rows: torch.Tensor) -> Any:
    if isinstance(value, tuple):
        return tuple(_take_rows(part, rows) for part in value)
    return value.index_select(1, rows.to(value.device))
