"""A model's linear layers in 8 bits.

A few channels of a transformer's activations are hundreds of times larger than the rest, and would leave the rest no
bits. So a layer's input is centred, evened out and rotated, and its weights are given the inverse. Each token has a
scale of its own, so that one call's outliers cost no other call its bits.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any, cast

import torch
from transformers.pytorch_utils import Conv1D

from unsway.errors import warn_unused
from unsway.steering.engine.int8_kernels import WEIGHT_LEVELS, Kernel, Portable, best_kernel
from unsway.steering.engine.memory import release, trim_heap

_CHUNK = 1 << 19  # weights converted at a time
_TINY = 1e-20


@cache
def _hartley(size: int) -> torch.Tensor:
    """An orthogonal matrix of any size whose entries are all small."""
    angles = torch.outer(*[torch.arange(size, dtype=torch.float64)] * 2) * (2 * math.pi / size)
    return ((angles.cos() + angles.sin()) / math.sqrt(size)).float()


class _Basis:
    """The coordinates in which the layers that share an input read it."""

    def __init__(self, sample: torch.Tensor) -> None:
        width = sample.shape[1]
        self.centre = sample.median(0).values
        spread = (sample - self.centre).abs().mean(0)
        signs = torch.randint(2, (width,), generator=torch.Generator().manual_seed(0)) * 2 - 1
        self.stretch = signs * (spread + spread.mean() + _TINY).sqrt()
        self._shrink, self._shift = 1 / self.stretch, -self.centre / self.stretch
        # Rotating the rows and then the columns of a near square costs far less than one full matrix.
        height = max(size for size in range(1, math.isqrt(width) + 1) if width % size == 0)
        self._shape = height, width // height
        self._left, self._right = map(_hartley, self._shape)

    def of_inputs(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.rotated(torch.addcmul(self._shift, inputs, self._shrink))

    def rotated(self, rows: torch.Tensor) -> torch.Tensor:
        height, width = self._shape
        turned = torch.mm(rows.reshape(-1, width), self._right)
        if turned.shape[0] == height:  # one token, where each further operation shows in the time
            return torch.mm(self._left, turned).view(1, -1)
        return torch.matmul(self._left, turned.view(-1, height, width)).view(-1, height * width)


def _peaks(rows: torch.Tensor) -> torch.Tensor:
    return rows.abs().amax(1, keepdim=True).clamp_min_(_TINY)


def _matrix(layer: Any) -> torch.Tensor:
    return cast(torch.Tensor, layer.weight.T if type(layer) is Conv1D else layer.weight)


def _in_float32(weight: torch.Tensor) -> Iterator[torch.Tensor]:
    return (part.float() for part in weight.split(max(1, _CHUNK // weight.shape[1])))


class _Product:
    """The layers that read one input, such as a block's queries, keys and values, as one int8 matrix."""

    def __init__(self, layers: Sequence[Any], sample: torch.Tensor, kernel: type[Kernel]) -> None:
        self._basis, self._widths = _Basis(sample), [len(_matrix(layer)) for layer in layers]
        whole = torch.empty(sum(self._widths), sample.shape[1], dtype=torch.int8)
        scales, self._bias = torch.empty(len(whole)), torch.empty(len(whole))
        start = 0
        for part in (part for layer in layers for part in _in_float32(_matrix(layer))):
            rows = slice(start, start := start + len(part))
            self._bias[rows] = part @ self._basis.centre
            part = self._basis.rotated(part * self._basis.stretch)
            scales[rows] = _peaks(part)[:, 0] / WEIGHT_LEVELS
            whole[rows] = part.div_(scales[rows, None]).round_()
        for layer, bias in zip(layers, self._bias.split(self._widths), strict=True):
            bias += 0 if layer.bias is None else layer.bias
        self._kernel = kernel(whole, scales)
        self._inputs: torch.Tensor | None = None
        self._unclaimed: dict[int, torch.Tensor] = {}

    def output(self, place: int, inputs: torch.Tensor) -> torch.Tensor:
        """That of one of the layers. The others' wait until they are asked for, so it serves one thread at a time."""
        if inputs is not self._inputs or place not in self._unclaimed:
            rows = self._basis.of_inputs(inputs)
            peaks = _peaks(rows)
            outputs = self._kernel(rows, peaks)
            outputs = torch.addcmul(self._bias, outputs, peaks, out=outputs).view(*inputs.shape[:-1], -1)
            if len(self._widths) == 1:
                return outputs
            self._unclaimed = dict(enumerate(outputs.split_with_sizes(self._widths, -1)))
        self._inputs = inputs if len(self._unclaimed) > 1 else None
        return self._unclaimed.pop(place)


class _Converter:
    """Stands in for every linear layer during one pass, and converts each group when the next one begins."""

    def __init__(self, model: Any, kernel: type[Kernel]) -> None:
        self._kernel = kernel
        self._owners = Counter(weight.data_ptr() for _, weight in model.named_parameters(remove_duplicate=False))
        self._layers: list[Any] = []
        self._inputs = torch.empty(0)

    def forward(self, layer: Any, inputs: torch.Tensor) -> torch.Tensor:
        if inputs is not self._inputs:
            self.convert_group()
        if layer.weight is None:  # a layer that is used twice in a row
            return cast(torch.Tensor, layer.forward(inputs))
        self._inputs, self._layers = inputs, [*self._layers, layer]
        outputs = torch.cat([inputs @ part.T for part in _in_float32(_matrix(layer))], dim=-1)
        return outputs if layer.bias is None else outputs + layer.bias

    def convert_group(self) -> None:
        if not self._layers:
            return
        product = _Product(self._layers, self._inputs.reshape(-1, self._inputs.shape[-1]), self._kernel)
        for place, layer in enumerate(self._layers):
            release(layer.weight, is_needed=self._owners[layer.weight.data_ptr()] > 1)
            layer.weight, layer.forward = None, partial(product.output, place)
        self._layers = []


@torch.inference_mode()
def quantise(model: Any, sample: Sequence[int]) -> None:
    """Convert the linear layers as the tokens of `sample` reach them, so that no float32 copy of the model exists."""
    if best_kernel() is Portable:
        warn_unused("torch has no quick int8 kernel for this processor, so int8 saves memory and is slow.")
    converter, embedding = _Converter(model, best_kernel()), model.get_input_embeddings()
    before = sum(weight.numel() for weight in model.parameters())
    embedding.register_forward_hook(lambda _module, _inputs, output: output.float())
    for module in model.modules():
        if type(module) in (torch.nn.Linear, Conv1D):
            module.forward = partial(converter.forward, module)
        elif module is not embedding:
            module._apply(lambda values: values.float() if values.is_floating_point() else values, recurse=False)
    model(input_ids=torch.tensor([sample]), use_cache=False)
    converter.convert_group()
    trim_heap()
    left = sum(weight.numel() for weight in model.get_decoder().parameters()) - embedding.weight.numel()
    if left > before / 2:
        warn_unused("Most of this model's weights are not in linear layers, and stay in float32 despite int8.")
