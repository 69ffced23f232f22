"""Convert a Keras network for OpenVINO: `python -m groundglass.models.conversion MODEL.h5 OUT.xml`."""

import sys
from pathlib import Path
from typing import Any

import openvino

from groundglass.errors import SetupError
from groundglass.models import hdf5


def to_openvino(network: Any) -> Any:
    """The same network, its outputs under the same names."""
    graph = hdf5.traced(network)
    model = openvino.convert_model(graph)
    for name, tensor in graph.structured_outputs.items():
        output = next(output for output in model.outputs if {name, tensor.name} & output.names)
        output.get_tensor().set_names({name})
    return model


def convert(source: Path, target: Path) -> None:
    openvino.save_model(to_openvino(hdf5.open_network(source)), target, compress_to_fp16=False)


if __name__ == "__main__":
    try:
        convert(Path(sys.argv[1]), Path(sys.argv[2]))
    except SetupError as error:
        sys.exit(str(error))
