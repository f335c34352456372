"""What one forward pass does between the blocks: their own masks, the experts' pushes, and reading states."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch

from unsway.steering.engine.architecture import Architecture


@dataclass
class Interventions:
    window_masks: dict[int, torch.Tensor]
    """The attention mask for each size of sliding window in the model."""
    pushes: dict[int, tuple[torch.Tensor, torch.Tensor]]
    """For a block, the rows that are pushed at its output, and by what."""
    watched: torch.Tensor | None = None
    """Rows whose states, before any push, are collected in `states`, block by block."""
    twins: tuple[torch.Tensor, torch.Tensor] | None = None
    """One row of each set that agrees until a push, and for each row, which of those it equals."""
    states: list[torch.Tensor] = field(default_factory=list)


@contextmanager
def intervening(architecture: Architecture, interventions: Interventions) -> Iterator[None]:
    owner = threading.get_ident()

    def in_this_thread(hook: Callable[..., Any]) -> Callable[..., Any]:
        # The caller may be using the same weights directly from another thread.
        return lambda _, *args: hook(*args) if threading.get_ident() == owner else None

    with ExitStack() as hooks:
        for index, (block, window) in enumerate(zip(architecture.blocks, architecture.windows, strict=True)):
            if window is not None:
                before = partial(_replace_mask, architecture.block_parameters, interventions.window_masks[window])
                hooks.enter_context(block.register_forward_pre_hook(in_this_thread(before), with_kwargs=True))
            if index in interventions.pushes or interventions.watched is not None:
                after = partial(_watch_and_push, interventions, index)
                hooks.enter_context(block.register_forward_hook(in_this_thread(after)))
            # Most of a block's weights are in its MLP, which reads each row by itself.
            if interventions.twins and index <= min(interventions.pushes) and (mlp := getattr(block, "mlp", None)):
                distinct, copies = interventions.twins
                hooks.enter_context(mlp.register_forward_pre_hook(in_this_thread(partial(_rows, distinct))))
                hooks.enter_context(mlp.register_forward_hook(in_this_thread(partial(_rows, copies))))
        yield


def _rows(rows: torch.Tensor, *hooked: Any) -> Any:
    """Some rows of a module's first input, or of its first output."""
    if isinstance(values := hooked[-1], tuple):
        return _rows(rows, values[0]), *values[1:]
    return values.index_select(-2, rows.to(values.device))


def _replace_mask(
    parameters: list[str], mask: torch.Tensor, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    positional = parameters[: len(args)]
    named = dict(zip(positional, args, strict=True)) | kwargs | {"attention_mask": mask}
    return tuple(named.pop(name) for name in positional), named


def _watch_and_push(interventions: Interventions, index: int, _: Any, output: Any) -> None:
    hidden = output[0] if isinstance(output, tuple) else output
    hidden = hidden[(0,) * (hidden.ndim - 2)]  # the one sequence, and the first of Gemma 3n's streams
    if interventions.watched is not None:
        interventions.states.append(hidden[interventions.watched.to(hidden.device)])
    if index in interventions.pushes:
        rows, vectors = interventions.pushes[index]
        hidden.index_add_(0, rows.to(hidden.device), vectors.to(hidden.device, hidden.dtype))
