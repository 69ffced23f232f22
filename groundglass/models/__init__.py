"""The model store, its manifests, the runtimes and the consensus rules."""

import os
import shutil

# The runtimes read these as they are imported, which is always after this package.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["KERAS_BACKEND"] = "tensorflow"
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
# With no NVIDIA driver, TensorFlow logs its failure to find one as an error.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2" if shutil.which("nvidia-smi") else "3")
