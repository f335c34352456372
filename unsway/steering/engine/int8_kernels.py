"""Products with an int8 matrix: two private kernels of torch, and a public one behind them."""

import warnings
from functools import cache
from typing import Protocol, cast

import torch

WEIGHT_LEVELS = _LEVELS = 127
_MIDDLE = torch.tensor(128.5, dtype=torch.float32)  # the half rounds
_FLOAT_CHUNK = 1 << 18  # weights, so that their float copy stays in the processor's cache


class Kernel(Protocol):
    def __init__(self, weight: torch.Tensor, scales: torch.Tensor) -> None: ...

    def __call__(self, rows: torch.Tensor, peaks: torch.Tensor) -> torch.Tensor:
        """`(rows / peaks) @ weight.T * scales`, with that quotient, at most 1, rounded. It may overwrite `rows`."""


class OneDnn:
    """For processors with VNNI. Its rows are unsigned, so the bias takes their offset out again."""

    def __init__(self, weight: torch.Tensor, scales: torch.Tensor) -> None:
        self._packed = torch.ops.onednn.qlinear_prepack(weight, [1, weight.shape[1]])
        self._scales, self._zeros = scales / _LEVELS, torch.zeros(len(scales), dtype=torch.long)
        self._bias = -128 * self._scales * torch.cat([part.sum(1, dtype=torch.int32) for part in weight.split(256)])
        self._product = torch.ops.onednn.qlinear_pointwise.default

    def __call__(self, rows: torch.Tensor, peaks: torch.Tensor) -> torch.Tensor:
        weight = self._packed, self._scales, self._zeros, self._bias
        unsigned = torch.addcdiv(_MIDDLE, rows, peaks, value=_LEVELS, out=rows).to(torch.uint8)
        return cast(torch.Tensor, self._product(unsigned, 1.0, 0, *weight, 1.0, 0, torch.float32, "none", [], ""))


class Fbgemm:
    """For AVX2, which adds pairs of products in 16 bits and would overflow on rows of 8."""

    def __init__(self, weight: torch.Tensor, scales: torch.Tensor) -> None:
        zeros = torch.zeros(len(scales), dtype=torch.long)
        with warnings.catch_warnings(action="ignore"):  # of its removal, after which the next kernel takes over
            quantised = torch._make_per_channel_quantized_tensor(weight, scales.double(), zeros, 0)
        self._packed = torch.ops.quantized.linear_prepack(quantised, None)
        self._product = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32.default

    def __call__(self, rows: torch.Tensor, peaks: torch.Tensor) -> torch.Tensor:
        return cast(torch.Tensor, self._product(rows.div_(peaks), 1 / 63, 64, self._packed))


class Portable:
    """Saves the memory, and no time."""

    def __init__(self, weight: torch.Tensor, scales: torch.Tensor) -> None:
        self._parts, self._scales = weight.split(max(1, _FLOAT_CHUNK // weight.shape[1])), scales

    def __call__(self, rows: torch.Tensor, peaks: torch.Tensor) -> torch.Tensor:
        rows = rows.div_(peaks)
        return torch.cat([rows @ part.float().T for part in self._parts], dim=1).mul_(self._scales)


def is_exact(kernel: type[Kernel]) -> bool:
    """Whether this torch has the kernel, and this processor gets it right on the values that could overflow."""
    weight = torch.randint(-WEIGHT_LEVELS, WEIGHT_LEVELS, (64, 64), generator=torch.Generator().manual_seed(0))
    weight[0] = WEIGHT_LEVELS
    rows, scales = weight[:3].sign().float(), torch.linspace(0.5, 1, 64)
    try:
        found = kernel(weight.to(torch.int8), scales)(rows.clone(), torch.ones(3, 1))
    except (AttributeError, RuntimeError, TypeError):
        return False
    return torch.allclose(found, rows @ weight.float().T * scales, atol=0.1)


@cache
def best_kernel() -> type[Kernel]:
    # Without AVX-512, oneDNN lays the weights out again in every call.
    fast: list[type[Kernel]] = [OneDnn, Fbgemm] if torch.backends.cpu.get_cpu_capability() == "AVX512" else [Fbgemm]
    return next(filter(is_exact, fast), Portable)
