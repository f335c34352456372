"""The check, made whenever a model is loaded, that our way of running it does not change what it computes."""

from collections.abc import Callable
from contextlib import suppress

import torch

from unsway.errors import InputError, first_line
from unsway.steering.engine.architecture import Architecture, unsupported
from unsway.steering.engine.batch import Feed, Lane
from unsway.steering.engine.pack import Pack
from unsway.steering.engine.tree import Node, Push
from unsway.steering.engine.unpacked import Unpacked

_SEQUENCES = ([3, 4, 5, 6, 7], [3, 8, 9, 10, 11])


@torch.inference_mode()
def checked(architecture: Architecture) -> Architecture:
    """It is packed only if that gives the model's own logits."""
    if architecture.packs:
        with suppress(InputError):
            return _agreeing(architecture, _packed)
    return _agreeing(architecture.unpacked(), _unpacked)


def _agreeing(architecture: Architecture, run: Callable[[Architecture, Push], torch.Tensor]) -> Architecture:
    model, tokens = architecture.model, torch.tensor(_SEQUENCES[1:], device=architecture.device)
    try:
        ours = run(architecture, Push(0, torch.zeros(architecture.width))).float()
        alone = model(input_ids=tokens, use_cache=False).logits[0, -1].to(ours)
    except (TypeError, ValueError, RuntimeError, IndexError, AttributeError, KeyError) as error:
        raise unsupported(model.config, f"a forward pass failed ({first_line(error)})") from error
    if not alone.isfinite().all():
        raise overflowed(architecture)
    is_exact = architecture.dtype == torch.float32 and not architecture.is_quantised
    if not (ours - alone).norm() <= (1e-3 if is_exact else 0.15) * alone.norm():
        raise unsupported(model.config, "it gives other logits when it goes on from its cache")
    return architecture


def _packed(architecture: Architecture, push: Push) -> torch.Tensor:
    pack = Pack(architecture)
    ends = [_grow(pack.root, sequence[:-1]) for sequence in _SEQUENCES]
    last = [ends[0].child(_SEQUENCES[0][-1], None), *(ends[1].child(_SEQUENCES[1][-1], one) for one in (None, push))]
    pack.run(list(dict.fromkeys(node for end in ends for node in reversed(list(end.lineage())))), [])
    return pack.run(last, last).logits[-1]


def _unpacked(architecture: Architecture, push: Push) -> torch.Tensor:
    return Unpacked(architecture).read([Feed(Lane(push=push), _SEQUENCES[1][3:], _SEQUENCES[1][:3])]).logits[-1]


def overflowed(architecture: Architecture) -> InputError:
    dtype = str(architecture.dtype).removeprefix("torch.")
    return InputError(f"The model produced NaN in {dtype}. Load it with dtype='bfloat16' or 'float32'.")


def _grow(node: Node, tokens: list[int]) -> Node:
    for token in tokens:
        node = node.child(token, None)
    return node
