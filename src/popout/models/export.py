"""A network as one ONNX graph of standard operators."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import onnx
import torch
from onnxscript.optimizer import fold_constants, remove_unused_nodes
from torch import Tensor, nn

from popout.models.base import Inputs, SaliencyModel
from popout.models.description import METADATA_KEY, encode_description
from popout.runtime.errors import PopoutError
from popout.runtime.onnx_runtime import onnxruntime

_OPSET = 23  # the first with Attention
_INPUT_NAMES = "rgb", "depth", "noisy", "log_snr"
_LEAST_QUANTISED = 100_000  # weights of a layer; a smaller one is not worth its rounding


class _OneStep(nn.Module):
    def __init__(self, model: SaliencyModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, rgb: Tensor, depth: Tensor, noisy: Tensor, log_snr: Tensor) -> Tensor:
        return self.model.denoiser(Inputs(rgb, depth))(noisy, log_snr)


def write_graph(model: SaliencyModel, kind: str, path: Path, int8: bool) -> None:
    """Writes one denoising step for one image, of a float32 model on the CPU, with its settings."""
    config = model.config
    planes = [torch.zeros(1, n, config.size, config.size) for n in (3, config.depth_channels, 1)]
    with _hushed(), torch.no_grad():
        program = torch.onnx.export(
            _OneStep(model).eval(),
            (*planes, torch.zeros(1)),
            input_names=_INPUT_NAMES,
            output_names=["logits"],
            opset_version=_OPSET,
            optimize=False,  # it takes a small epsilon for zero, and drops it
            verbose=False,
        )
        assert program is not None
        fold_constants(program.model)
        remove_unused_nodes(program.model)
        graph = _simplified(program.model_proto, path)
        if int8:
            graph = _quantised(graph, path)
    _strip(graph)
    description = encode_description(kind, asdict(config), config.interface)
    onnx.helper.set_model_props(graph, {METADATA_KEY: description})
    onnx.save(graph, path)


def _simplified(graph: onnx.ModelProto, draft: Path) -> onnx.ModelProto:
    """Folds constants now, so that loading need not. This level adds no private operator."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath, options.log_severity_level = str(draft), 3
    onnxruntime.InferenceSession(
        graph.SerializeToString(),
        options,
        ["CPUExecutionProvider"],
        disabled_optimizers=["MatMulAddFusion"],  # the quantiser wants its MatMul nodes
    )
    return onnx.load(draft)


def _quantised(graph: onnx.ModelProto, draft: Path) -> onnx.ModelProto:
    """Weights get 7 bits: with 8, sums overflow on processors that lack VNNI."""
    from onnxruntime.quantization import quantize_dynamic

    large = {
        weight.name
        for weight in graph.graph.initializer
        if len(weight.dims) == 2 and weight.dims[0] * weight.dims[1] >= _LEAST_QUANTISED
    }
    layers = [n.name for n in graph.graph.node if n.op_type == "MatMul" and n.input[1] in large]
    if not layers:
        raise PopoutError("--int8 is for transformers, and this model has no large linear layer")
    quantize_dynamic(
        graph, draft, ["MatMul"], per_channel=True, reduce_range=True, nodes_to_quantize=layers
    )
    return onnx.load(draft)


def _strip(graph: onnx.ModelProto) -> None:
    """Drops unused inputs and operator sets, and notes that name the exporting machine's files."""
    body = graph.graph
    used = {name for node in body.node for name in node.input}
    for unused in [each for each in body.input if each.name not in used]:
        body.input.remove(unused)
    for foreign in [each for each in graph.opset_import if each.domain]:
        graph.opset_import.remove(foreign)
    body.ClearField("value_info")
    for part in (body, *body.node, *body.input, *body.output, *body.initializer):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")


@contextmanager
def _hushed() -> Iterator[None]:
    """The exporter reports its own internals. What matters is checked on the file afterwards."""
    level = logging.root.manager.disable
    handlers = logging.root.handlers[:]
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)
        logging.root.handlers[:] = handlers  # the quantiser configures the root logger
