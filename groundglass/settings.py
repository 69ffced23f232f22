"""Every setting. Each is the environment variable GROUNDGLASS_ and its name in capitals."""

from pathlib import Path
from typing import Literal

import platformdirs
from pydantic import Field, PositiveInt, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from groundglass.errors import SetupError

GIGABYTE = 2**30


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="GROUNDGLASS_", env_ignore_empty=True, frozen=True)

    model_store: Path = Field(default_factory=lambda: platformdirs.user_data_path("groundglass") / "models")
    cache: Path = Field(default_factory=lambda: platformdirs.user_cache_path("groundglass"))
    runtime: Literal["auto", "openvino", "tensorflow", "tensorflow-gpu"] = "auto"
    precision: Literal["auto", "float32"] = "auto"
    max_upload_bytes: PositiveInt = 4 * GIGABYTE
    max_unpacked_bytes: PositiveInt = 8 * GIGABYTE
    max_files: PositiveInt = 20_000
    max_frames: PositiveInt = 20_000
    max_pixels: PositiveInt = 4096 * 4096
    max_nesting: PositiveInt = 3


def read_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        faults = (f"GROUNDGLASS_{str(fault['loc'][0]).upper()}: {fault['msg']}." for fault in error.errors())
        raise SetupError(" ".join(faults)) from None


def bundled(folder: str) -> Path:
    """`templates`, `static` or `model_store`: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent
    return package / folder if (package / folder).is_dir() else package.parent / folder
