"""Write a trained network as the files that ship: `python -m training.export NETWORK REAL_FOLDER`.

The layers are stored in 8 bits and the embeddings in 4. Confidences are then calibrated on those very files.
"""

import argparse
import json
import tempfile
from pathlib import Path

import onnx
import torch
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.quantization.matmul_nbits_quantizer import DefaultWeightOnlyQuantConfig, MatMulNBitsQuantizer
from safetensors.torch import load_file

from training.calibrating import calibrate
from training.network import Network, load_network
from unsway.bias.tagger import WEIGHTS


class Half(torch.nn.Module):
    """Some of the encoder's layers, giving their states and a head's logits."""

    def __init__(self, layers: list[torch.nn.Module], head: torch.nn.Module, with_states: bool) -> None:
        super().__init__()
        self.layers, self.head, self.with_states = torch.nn.Sequential(*layers), head, with_states

    def forward(self, given: torch.Tensor) -> tuple[torch.Tensor, ...]:
        states = self.layers(given)
        return (states, self.head(states)) if self.with_states else (self.head(states),)


def export(network: Network, folder: Path) -> None:
    encoder = network.encoder.merge_and_unload()
    encoder.set_attn_implementation("eager")
    layers = list(encoder.encoder.layer)
    lower = Half([encoder.embeddings, *layers[: len(layers) // 2]], network.early_head, with_states=True).eval()
    upper = Half(layers[len(layers) // 2 :], network.head, with_states=False).eval()
    ids = torch.tensor([network.tokenizer.encode("Is this an example?").ids])
    _write(lower, ids, ["ids", "states", "logits"], folder / "lower.onnx")
    _write(upper, lower(ids)[0].detach(), ["states", "logits"], folder / "upper.onnx")
    network.tokenizer.save(str(folder / "tokenizer.json"), pretty=False)


def _write(half: Half, example: torch.Tensor, names: list[str], path: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        draft = str(Path(scratch) / "draft.onnx")
        torch.onnx.export(
            half,
            (example,),
            draft,
            input_names=names[:1],
            output_names=names[1:],
            dynamic_axes={name: {1: "tokens"} for name in names},
            opset_version=21,
            dynamo=False,  # the newer exporter writes the paths of source files into the model
        )
        # 7 bits of the weights' range, or CPUs without VNNI would overflow and give other scores.
        quantize_dynamic(
            draft,
            path,
            op_types_to_quantize=["MatMul"],
            nodes_to_exclude=["/head/MatMul"],
            per_channel=True,
            reduce_range=True,
        )
    model = onnx.load(path)
    if words := [node.name for node in model.graph.node if "word_embeddings" in node.name]:
        settings = DefaultWeightOnlyQuantConfig(block_size=32, op_types_to_quantize=("Gather",))
        others = [node.name for node in model.graph.node if node.name not in words]
        quantizer = MatMulNBitsQuantizer(model, algo_config=settings, nodes_to_exclude=others)
        quantizer.process()
        onnx.save(quantizer.model.model, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", type=Path, help="what training.train_detector wrote")
    parser.add_argument("real", type=Path, help="the folder of real messages")
    parser.add_argument("--average-with", type=Path, help="the network that this one started from")
    parser.add_argument("--out", type=Path, default=WEIGHTS)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    network, _ = load_network(options.network)
    if options.average_with:  # the mean of two points of one run is steadier than either
        earlier, weights = load_file(options.average_with), network.state_dict()
        network.load_state_dict({name: (weights[name] + earlier[name]) / 2 for name in earlier}, strict=False)
    export(network, options.out)
    calibration = calibrate(options.out, options.real)
    (options.out / "calibration.json").write_text(json.dumps(calibration, indent=1) + "\n")


if __name__ == "__main__":
    main()
