"""Settings, from `TAGREL_*` variables and `tagrel.toml`. docs/settings.md describes each."""

import os
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, SecretStr, ValidationError, field_validator
from pydantic_settings import (
    BaseSettings,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
    TomlConfigSettingsSource,
)

from tagrel_index.errors import InputError
from tagrel_index.evidence.queries import DEFAULT_ENGINE_WEIGHT, ENGINE_WEIGHTS
from tagrel_index.evidence.words import ENGLISH, language_code
from tagrel_index.learning.recipe import SUSPECT_BELOW


class CollectionSettings(BaseModel):
    """What decides the results. These are kept in the database, so that every worker agrees."""

    features: str = "auto"
    language: str = ENGLISH
    reading: Literal["auto", "all", "off"] = "auto"
    preset: Literal["guarded", "paper2013", "paper2014"] = "guarded"
    kernel: Literal["auto", "linear", "intersection"] = "auto"
    fusion: Literal["raw", "platt"] = "raw"
    seed: int = Field(default=0, ge=0)
    min_examples: int = Field(default=5, ge=2)
    vocabulary: Literal["evidence", "listed"] = "evidence"
    starter_vocabulary: bool = True
    engine_weights: dict[str, float] = Field(default_factory=lambda: dict(ENGINE_WEIGHTS))
    default_engine_weight: float = Field(default=DEFAULT_ENGINE_WEIGHT, ge=0)
    floor: float = Field(default=0.1, gt=0, lt=1)
    suspect_below: float = Field(default=SUSPECT_BELOW, ge=0, le=1)
    selector: Literal["expected-f", "adaptive-1", "adaptive-2", "adaptive-3", "top-k"] = "expected-f"
    top_k: int = Field(default=5, ge=1)
    min_probability: float = Field(default=0, ge=0, le=1)
    max_tags: int = Field(default=20, ge=1)
    retrain_after_change: float = Field(default=0.1, ge=0)
    retrain_stale_hours: float = Field(default=0, ge=0)
    review_pause_seconds: float = Field(default=5, ge=0, le=3600)
    keep_versions: int = Field(default=3, ge=0)
    keep_deletions_days: float = Field(default=30, ge=0, le=36_500)
    compare_hours: float = Field(default=6, ge=0, le=100_000)

    @field_validator("language")
    @classmethod
    def _as_code(cls, language: str) -> str:
        return language_code(language)

    @field_validator("features")
    @classmethod
    def _with_absolute_path(cls, name: str) -> str:
        """The name is stored, and read again by workers that start in another folder."""
        extractors, marker, path = name.partition("onnx:")
        return extractors + marker + str(Path(path).expanduser().absolute()) if path else name


def _user_folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or default).expanduser() / "tagrel"


def _default_home() -> Path:
    return _user_folder("XDG_DATA_HOME", "~/.local/share")


def _files() -> list[Path]:
    """The later one outranks the earlier."""
    home = Path(os.environ.get("TAGREL_HOME") or _default_home()).expanduser()
    return [home / "tagrel.toml", Path("tagrel.toml").absolute()]


class Settings(BaseSettings, CollectionSettings):
    """This machine's settings, and those of the collection that it asks to change."""

    model_config = SettingsConfigDict(env_prefix="TAGREL_", env_ignore_empty=True)

    home: Path = Field(default_factory=_default_home)
    cache: Path = Field(default_factory=lambda: _user_folder("XDG_CACHE_HOME", "~/.cache"))
    model_folder: Path | None = None
    database_url: SecretStr | None = None
    broker_url: SecretStr | None = None
    workers: int | None = Field(default=None, ge=1)
    model_memory_mb: int = Field(default=400, ge=1)
    lease_seconds: float = Field(default=30, ge=2)
    log_format: Literal["text", "json"] = "text"
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    admin_token: SecretStr | None = None
    read_token: SecretStr | None = None
    reviewer: str = Field(default_factory=lambda: os.environ.get("USER") or "admin", min_length=1, max_length=160)
    max_upload_mb: int = Field(default=100, ge=1, le=400)

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return init_settings, env_settings, TomlConfigSettingsSource(settings_cls, _files())

    def asked_of_collection(self) -> dict[str, object]:
        """The collection's settings that were given here, rather than left to what is stored."""
        return self.model_dump(include=self.model_fields_set & set(CollectionSettings.model_fields))


def load_settings() -> Settings:
    try:
        settings = Settings()
    except ValidationError as error:
        raise refusal(error) from None
    except (SettingsError, ValueError) as error:
        raise InputError(f"cannot read tagrel.toml or a TAGREL_ variable: {error}") from None
    settings.home = settings.home.expanduser().resolve()
    return settings


def source_of(name: str) -> str:
    """The variable or file that gives a setting here."""
    variable = f"TAGREL_{name.upper()}"
    if any(given.upper() == variable and text for given, text in os.environ.items()):
        return variable
    giving = [path for path in _files() if name in TomlConfigSettingsSource(Settings, path)()]
    return str(giving[-1]) if giving else "this program"


def refusal(error: ValidationError) -> InputError:
    """Name the wrong settings, without their values: one may be a secret."""
    return InputError("; ".join(f"setting {problem['loc'][0]}: {problem['msg']}" for problem in error.errors()))
