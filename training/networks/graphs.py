"""Copy all or part of a Keras graph, flat and in stock layers only, so that HDF5 can hold it.

Keras has no public way to walk a graph; its private one is used here and nowhere else.
"""

from typing import Any

import keras
from keras import layers, tree

Tensor = Any
CONVOLUTIONS = (layers.Conv2D, layers.DepthwiseConv2D, layers.SeparableConv2D)


def _nodes(network: keras.Model) -> list[Any]:
    by_depth = network._nodes_by_depth
    return [node for depth in sorted(by_depth, reverse=True) for node in by_depth[depth] if not node.is_input]


def last_block(network: keras.Model, convolutions: int) -> int:
    """The latest step that only one tensor enters, with at least this many convolutions from there on."""
    nodes, passed = _nodes(network), 0
    needed: set[int] = set()
    for step in reversed(range(len(nodes))):
        needed -= {id(tensor) for tensor in nodes[step].outputs}
        needed |= {id(tensor) for tensor in nodes[step].input_tensors}
        passed += isinstance(nodes[step].operation, CONVOLUTIONS)
        if len(needed) == 1 and passed >= convolutions:
            return step
    return 0


def graft(network: keras.Model, x: Tensor, prefix: str, steps: slice = slice(None)) -> Tensor:
    """Apply fresh copies of the network's layers, weights included, to `x`."""
    nodes = _nodes(network)[steps]
    return _copy(nodes, x, prefix)[id(nodes[-1].outputs[0])]


def graft_outputs(network: keras.Model, x: Tensor, prefix: str) -> dict[str, Tensor]:
    """The same, for a whole network with named outputs."""
    copies = _copy(_nodes(network), x, prefix)
    return {name: copies[id(output)] for name, output in network.output.items()}


def unweighted(config: dict[str, Any]) -> dict[str, Any]:
    """A layer's configuration for a copy, whose cost would mostly be drawing random values to overwrite."""
    return config | {key: "zeros" for key in config if key.endswith("_initializer")}


def _copy(nodes: list[Any], x: Tensor, prefix: str) -> dict[int, Tensor]:
    copies = {id(nodes[0].input_tensors[0]): x}
    for step, node in enumerate(nodes):
        arguments = tree.map_structure(lambda value: copies.get(id(value), value), node.arguments.args)
        copies[id(node.outputs[0])] = _apply(node.operation, arguments, f"{prefix}_{step}")
    return copies


def _apply(operation: Any, arguments: tuple[Any, ...], name: str) -> Tensor:
    kind, options = type(operation).__name__, {"name": name, "dtype": "float32"}
    if kind == "CustomScaleLayer":  # InceptionResNetV2's residual sum.
        shortcut, branch = arguments[0]
        return layers.Add(**options)([shortcut, layers.Rescaling(operation.scale, name=f"{name}_scale")(branch)])
    if not isinstance(operation, layers.Layer):  # MobileNetV3's bare arithmetic.
        tensor, constant = arguments
        scale, offset = {"Add": (1, constant), "Multiply": (constant, 0)}[kind]
        return layers.Rescaling(scale, offset, **options)(tensor)
    layer = type(operation).from_config(unweighted(operation.get_config() | options))
    output = layer(*arguments)
    layer.set_weights(operation.get_weights())
    if isinstance(layer, layers.Normalization):
        layer.finalize_state()
    return output
