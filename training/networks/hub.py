"""ImageNet weights in timm's safetensors format, from a folder or from huggingface.co."""

from pathlib import Path

from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

from groundglass.arrays import Array
from training.errors import WeightsUnavailable

Tensors = dict[str, Array]


def timm_tensors(name: str, folder: Path | None) -> Tensors:
    """`folder/NAME.safetensors` where a folder is given, otherwise the hub's `timm/NAME`."""
    try:
        if folder is not None:
            return load_file(folder / f"{name}.safetensors")
        return load_file(hf_hub_download(f"timm/{name}", "model.safetensors"))
    except Exception as error:  # The hub client and safetensors share no base class.
        place = folder or "huggingface.co"
        raise WeightsUnavailable(f"The weights {name} could not be read from {place}: {error}") from error


def kernel(tensors: Tensors, name: str) -> Array:
    """A convolution's kernel in Keras's order of axes."""
    return tensors[f"{name}.weight"].transpose(2, 3, 1, 0)


def normalisation(tensors: Tensors, name: str) -> list[Array]:
    """A batch normalisation's gamma, beta, mean and variance."""
    return [tensors[f"{name}.{part}"] for part in ("weight", "bias", "running_mean", "running_var")]
