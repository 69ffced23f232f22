"""Every setting. Each is the environment variable GROUNDGLASS_ and its name in capitals."""

import re
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import unquote

import platformdirs
from pydantic import (
    AnyUrl,
    BeforeValidator,
    Field,
    HttpUrl,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    StringConstraints,
    UrlConstraints,
    ValidationError,
    field_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from groundglass.errors import SetupError

GIGABYTE = 2**30
Title = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=16, pattern=r"^[ -\[\]-~]+$")]
"""A DICOM Application Entity title."""
Titles = Annotated[
    tuple[Title, ...], NoDecode, BeforeValidator(lambda text: text.split(",") if isinstance(text, str) else text)
]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="GROUNDGLASS_", env_ignore_empty=True, frozen=True)

    model_store: Path = Field(default_factory=lambda: _data("models"))
    cache: Path = Field(default_factory=lambda: platformdirs.user_cache_path("groundglass"))
    runtime: Literal["auto", "openvino", "tensorflow", "tensorflow-gpu"] = "auto"
    precision: Literal["auto", "float32"] = "auto"
    threads: PositiveInt = Field(default_factory=lambda: usable_cores())
    max_upload_bytes: PositiveInt = 4 * GIGABYTE
    max_unpacked_bytes: PositiveInt = 8 * GIGABYTE
    max_files: PositiveInt = 20_000
    max_frames: PositiveInt = 20_000
    max_pixels: PositiveInt = 4096 * 4096
    max_nesting: PositiveInt = 3
    max_stall_seconds: PositiveInt = 30

    database_url: SecretStr = Field(default_factory=lambda: SecretStr(f"sqlite:///{_data('records.sqlite3')}"))
    proxies: NonNegativeInt = 0
    idle_minutes: PositiveInt = 30
    retention_days: int | None = Field(default=None, ge=1, le=100_000)
    viewer_days: int = Field(default=30, ge=0, le=100_000)

    pacs_title: Title = "GROUNDGLASS"
    pacs_host: str = "127.0.0.1"
    pacs_port: int = Field(default=11112, ge=1, le=65535)
    pacs_callers: Titles = ()
    pacs_spool: Path = Field(default_factory=lambda: _data("spool"))
    pacs_model: str = "default"
    pacs_quiet_seconds: PositiveFloat = 30
    pacs_grace_minutes: NonNegativeFloat = 60
    pacs_read_callers: Titles = ("*",)
    pacs_read_description: re.Pattern[str] | None = None
    pacs_read_from_age: NonNegativeInt = 18
    pacs_peer: (
        Annotated[AnyUrl, UrlConstraints(allowed_schemes=["dicom", "http", "https"], host_required=True)] | None
    ) = None
    pacs_send_at_once: bool = False
    dicomweb_url: HttpUrl | None = None

    @field_validator("pacs_peer")
    @classmethod
    def _whole_address(cls, peer: AnyUrl | None) -> AnyUrl | None:
        if peer and peer.scheme == "dicom" and not (peer.port and 0 < len(unquote(peer.username or "")) <= 16):
            raise ValueError("write dicom://AE_TITLE@HOST:PORT")
        return peer


def _data(name: str) -> Path:
    return platformdirs.user_data_path("groundglass") / name


def usable_cores() -> int:
    """Those that the process's affinity and its container's quota leave it."""
    import joblib

    return int(joblib.cpu_count())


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
