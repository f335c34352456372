"""The network that reads turns: a low-rank update of the shipped detector's upper layers, and a new head.

Its file holds only the update. For the layers' own weights it points into `upper.onnx`, so it must be trained again
whenever that file changes.
"""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx.external_data_helper import set_external_data
from onnx.numpy_helper import to_array
from onnxruntime.quantization import quantize_dynamic
from peft import LoraConfig, inject_adapter_in_model
from transformers import RobertaConfig
from transformers.models.roberta.modeling_roberta import RobertaLayer

from unsway.bias.tagger import WEIGHTS
from unsway.bias.turn_tagger import OBJECTS, TURN_OUTPUTS

UPPER = WEIGHTS / "upper.onnx"
_RANK = 16
_LAYERS = 4


class TurnNetwork(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        config = RobertaConfig(hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0, layer_norm_eps=1e-5)
        config._attn_implementation = "eager"
        self.layers = torch.nn.ModuleList(RobertaLayer(config) for _ in range(_LAYERS))
        self.load_state_dict(_shipped_weights())
        update = LoraConfig(r=_RANK, lora_alpha=2 * _RANK, target_modules=["query", "key", "value", "dense"])
        inject_adapter_in_model(update, self)
        self.head = torch.nn.Linear(config.hidden_size, len(TURN_OUTPUTS))
        self.shortcut: torch.nn.Linear | None = None

    def forward(self, states: torch.Tensor, mask: torch.Tensor | None = None) -> torch.Tensor:
        direct = 0 if self.shortcut is None else self.shortcut(states)
        for layer in self.layers:
            states = layer(states, mask)
        return self.head(states) + direct

    def blend_with(self, weights: NDArray[np.floating], bias: float) -> None:
        """Add a linear model's vote on whether a turn objects. It errs on other turns than the layers do."""
        self.shortcut = torch.nn.Linear(self.head.in_features, len(TURN_OUTPUTS)).requires_grad_(False)
        self.shortcut.weight.zero_()[OBJECTS] = torch.from_numpy(weights)
        self.shortcut.bias.zero_()[OBJECTS] = bias
        for overconfident in self.head.requires_grad_(False).parameters():
            overconfident[OBJECTS] /= 2

    def read_batch(self, rows: Sequence[torch.Tensor]) -> torch.Tensor:
        states = torch.nn.utils.rnn.pad_sequence(list(rows), batch_first=True)
        is_padding = torch.arange(states.shape[1]) >= torch.tensor([len(row) for row in rows])[:, None]
        return self(states, -1e4 * is_padding[:, None, None, :])


def export(network: TurnNetwork, path: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        draft, quantized = Path(scratch) / "draft.onnx", Path(scratch) / "quantized.onnx"
        torch.onnx.export(
            network.eval(),
            (torch.zeros(1, 8, network.head.in_features),),
            str(draft),
            input_names=["states"],
            output_names=["logits"],
            dynamic_axes={"states": {1: "tokens"}, "logits": {1: "tokens"}},
            opset_version=21,
            dynamo=False,
        )
        shared = [node.name for node in onnx.load(draft).graph.node if node.name.endswith("base_layer/MatMul")]
        quantize_dynamic(draft, quantized, nodes_to_quantize=shared, per_channel=True, reduce_range=True)
        model = onnx.load(quantized)
    upper_bytes, theirs = UPPER.read_bytes(), _quantized_matrices(onnx.load(UPPER))
    for (weight, scale), (their_weight, their_scale) in zip(
        _quantized_matrices(model).values(), theirs.values(), strict=True
    ):
        scale.CopyFrom(onnx.numpy_helper.from_array(to_array(their_scale), scale.name))
        set_external_data(weight, UPPER.name, upper_bytes.index(their_weight.raw_data), len(their_weight.raw_data))
        weight.ClearField("raw_data")
    path.write_bytes(model.SerializeToString())


def _quantized_matrices(model: onnx.ModelProto) -> dict[str, tuple[onnx.TensorProto, onnx.TensorProto]]:
    """Each 8-bit matrix and its scales, by the name of its module, in the order of the layers."""
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    return {
        node.name[node.name.index("layers.") :].rpartition("/")[0].replace("/", "."): (
            tensors[node.input[1]],
            tensors[node.input[1].replace("_quantized", "_scale")],
        )
        for node in model.graph.node
        if node.op_type == "MatMulInteger"
    }


def _shipped_weights() -> dict[str, torch.Tensor]:
    upper = onnx.load(UPPER)
    weights = {tensor.name: to_array(tensor) for tensor in upper.graph.initializer if tensor.name.startswith("layers.")}
    for module, (weight, scale) in _quantized_matrices(upper).items():
        weights[f"{module}.weight"] = (to_array(weight) * to_array(scale)).T
    return {name: torch.from_numpy(np.array(weight, dtype=np.float32)) for name, weight in weights.items()}
