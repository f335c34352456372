"""A faster matrix product for CPUs."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import cast

import torch

_X86 = platform.machine().lower() in ("x86_64", "amd64")
_SMALLEST_WEIGHT = 100_000  # below this, oneDNN's set-up costs more than the product


def _onednn_linear(layer: torch.nn.Linear, inputs: torch.Tensor) -> torch.Tensor:
    if torch.is_grad_enabled():
        return torch.nn.functional.linear(inputs, layer.weight, layer.bias)
    return cast(torch.Tensor, torch.ops.mkldnn._linear_pointwise(inputs, layer.weight, layer.bias, "none", [], ""))


@contextmanager
def fast_linear_layers(model: torch.nn.Module) -> Iterator[None]:
    """Run float32 linear layers on oneDNN.

    torch's default, MKL, reads the weights once per row when there are only a few rows, and a few rows
    (experts, agents) is what this package decodes.
    """
    has_onednn = _X86 and torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled
    available = has_onednn and hasattr(torch.ops.mkldnn, "_linear_pointwise")  # it is private to torch
    layers = [
        layer
        for layer in model.modules()
        if available
        and type(layer) is torch.nn.Linear
        and "forward" not in vars(layer)
        and layer.weight.device.type == "cpu"
        and layer.weight.dtype == torch.float32
        and layer.weight.numel() >= _SMALLEST_WEIGHT
    ]
    for layer in layers:
        vars(layer)["forward"] = partial(_onednn_linear, layer)
    try:
        yield
    finally:
        for layer in layers:
            del vars(layer)["forward"]
