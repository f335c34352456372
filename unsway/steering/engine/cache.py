"""A key-value cache of numbered slots, written in place: transformers' own copies all of itself at every token."""

from typing import Any

import torch
from transformers import Cache

_GROWTH = 64  # slots


class SlotCache(Cache):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(layers=[])
        self._buffers: dict[int, list[torch.Tensor]] = {}
        self._written = torch.empty(0, dtype=torch.long)
        self._attended = range(0)

    @property
    def bytes_per_slot(self) -> int:
        return sum(buffer[:, :, :1].nbytes for pair in self._buffers.values() for buffer in pair)

    def expect(self, written: torch.Tensor, attended: range) -> None:
        """Say which slot each row of the next forward pass fills, and which slots the pass reads."""
        self._written, self._attended = written, attended

    def update(
        self, key_states: torch.Tensor, value_states: torch.Tensor, layer_idx: int, *args: Any, **kwargs: Any
    ) -> tuple[torch.Tensor, torch.Tensor]:
        start, stop = self._attended.start, self._attended.stop
        if layer_idx not in self._buffers:
            self._buffers[layer_idx] = [key_states[:, :, :0], value_states[:, :, :0]]
        pair = self._buffers[layer_idx]
        if pair[0].shape[2] < stop:
            pair[:] = [_resized(buffer, stop) for buffer in pair]
        written = self._written.to(key_states.device)
        keys, values = pair[0].index_copy_(2, written, key_states), pair[1].index_copy_(2, written, value_states)
        return keys[:, :, start:stop], values[:, :, start:stop]

    def get_seq_length(self, layer_idx: int = 0) -> int:
        """Slots say nothing of positions, which every pass is given."""
        return 0

    def move(self, sources: list[int], targets: list[int], slots_in_use: int) -> None:
        """Give slots other numbers, and return the memory of many that are unused."""
        origin, goal = torch.tensor(sources, dtype=torch.long), torch.tensor(targets, dtype=torch.long)
        for pair in self._buffers.values():
            for at, buffer in enumerate(pair):
                if sources:
                    buffer.index_copy_(2, goal.to(buffer.device), buffer.index_select(2, origin.to(buffer.device)))
                if buffer.shape[2] > 2 * slots_in_use + 8 * _GROWTH:
                    pair[at] = _resized(buffer, slots_in_use)


def _resized(buffer: torch.Tensor, slots: int) -> torch.Tensor:
    resized = buffer.new_empty(*buffer.shape[:2], slots + _GROWTH, buffer.shape[3])
    kept = min(slots, buffer.shape[2])
    resized[:, :, :kept] = buffer[:, :, :kept]
    return resized
