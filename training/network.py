"""A low-rank update of the detector's upper layers with a head of its own, and the file that ships it.

The file holds only the update, in 16 bits. For the layers' own weights it points into `upper.onnx`.
"""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx.external_data_helper import set_external_data
from onnx.numpy_helper import from_array, to_array
from onnxruntime.quantization import quantize_dynamic
from peft import LoraConfig, inject_adapter_in_model
from transformers import RobertaConfig
from transformers.models.roberta.modeling_roberta import RobertaLayer

from unsway.bias.detect.network import WEIGHTS

UPPER = WEIGHTS / "upper.onnx"
_RANK, _LAYERS = 16, 4


class Update(torch.nn.Module):
    def __init__(self, outputs: int) -> None:
        super().__init__()
        config = RobertaConfig(hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0, layer_norm_eps=1e-5)
        config._attn_implementation = "eager"
        self.layers = torch.nn.ModuleList(RobertaLayer(config) for _ in range(_LAYERS))
        self.load_state_dict(_base_weights())
        update = LoraConfig(r=_RANK, lora_alpha=2 * _RANK, target_modules=["query", "key", "value", "dense"])
        inject_adapter_in_model(update, self)
        self.head = torch.nn.Linear(config.hidden_size, outputs)
        self.shortcut = torch.nn.Linear(config.hidden_size, outputs, bias=False)
        """Reads the lower layers directly. It errs on other texts than the upper ones do."""
        torch.nn.init.zeros_(self.shortcut.weight)

    def forward(self, states: torch.Tensor, mask: torch.Tensor | None = None) -> torch.Tensor:
        direct = self.shortcut(states)
        for layer in self.layers:
            states = layer(states, mask)
        return self.head(states) + direct

    def read_batch(self, rows: Sequence[torch.Tensor]) -> torch.Tensor:
        states = torch.nn.utils.rnn.pad_sequence(list(rows), batch_first=True)
        is_padding = torch.arange(states.shape[1]) >= torch.tensor([len(row) for row in rows])[:, None]
        return self(states, -1e4 * is_padding[:, None, None, :])

    def start_from(self, path: Path) -> None:
        """Take the head, and any update, of an earlier file."""
        model = onnx.load(path, load_external_data=False)
        tensors = {tensor.name: tensor for tensor in model.graph.initializer}
        weights = {"head.bias": to_array(tensors["head.bias"])}
        if "shortcut.bias" in tensors:
            weights["head.bias"] = weights["head.bias"] + to_array(tensors["shortcut.bias"])
        for node in model.graph.node:
            if node.op_type == "MatMul" and node.input[1] in tensors:
                module = node.name.strip("/").rpartition("/")[0].replace("/", ".")
                module = module.replace(".default", ".lora_A.default").replace("A.default_1", "B.default")
                weights[f"{module}.weight"] = to_array(tensors[node.input[1]]).T
        assert not self.load_state_dict(_as_tensors(weights), strict=False).unexpected_keys


def export(update: Update, path: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        draft, quantized = Path(scratch) / "draft.onnx", Path(scratch) / "quantized.onnx"
        torch.onnx.export(
            update.eval(),
            (torch.zeros(1, 8, update.head.in_features),),
            str(draft),
            input_names=["states"],
            output_names=["logits"],
            dynamic_axes={"states": {1: "tokens"}, "logits": {1: "tokens"}},
            opset_version=21,
            dynamo=False,  # the newer exporter writes the paths of source files into the model
        )
        shared = [node.name for node in onnx.load(draft).graph.node if node.name.endswith("base_layer/MatMul")]
        quantize_dynamic(draft, quantized, nodes_to_quantize=shared, per_channel=True, reduce_range=True)
        model = onnx.load(quantized)
    upper_bytes, theirs = UPPER.read_bytes(), _quantized_matrices(onnx.load(UPPER))
    for (weight, scale), (their_weight, their_scale) in zip(
        _quantized_matrices(model).values(), theirs.values(), strict=True
    ):
        scale.CopyFrom(from_array(to_array(their_scale), scale.name))
        set_external_data(weight, UPPER.name, upper_bytes.index(their_weight.raw_data), len(their_weight.raw_data))
        weight.ClearField("raw_data")
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and len(tensor.dims) == 2:
            name = tensor.name
            tensor.CopyFrom(from_array(to_array(tensor).astype(np.float16), f"{name}_16"))
            model.graph.node.insert(0, onnx.helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))
    del model.graph.value_info[:]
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


def _base_weights() -> dict[str, torch.Tensor]:
    upper = onnx.load(UPPER)
    weights = {tensor.name: to_array(tensor) for tensor in upper.graph.initializer if tensor.name.startswith("layers.")}
    for module, (weight, scale) in _quantized_matrices(upper).items():
        weights[f"{module}.weight"] = (to_array(weight) * to_array(scale)).T
    return _as_tensors(weights)


def _as_tensors(weights: dict[str, NDArray[np.floating]]) -> dict[str, torch.Tensor]:
    return {name: torch.from_numpy(np.array(weight, dtype=np.float32)) for name, weight in weights.items()}
