"""Settings, from `TAGREL_*` variables and `tagrel.toml`. Their docstrings make docs/reference/settings.md."""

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
    """These decide the results, so they are kept in the database, where every worker reads the same ones.

    `tagrel settings` shows them, and `tagrel settings max_tags 8` changes one. You can also give one as you would a
    machine's setting. It is then stored by the next `index`, `import`, `wait`, `retrain`, `tags add`, `worker`, `up` or
    `db upgrade`, and **stays even if you remove the variable or the file**.
    """

    features: str = "auto"
    """The feature set, or `vectors` for your own; `vectors:LABEL` starts a new set of those. `auto` takes your
    vectors if the collection starts with some. A change builds the new set beside the old, and then switches."""
    language: str = ENGLISH
    """The two-letter code of the language of the tags, queries and captions. A change reads the texts again."""
    reading: Literal["auto", "all", "off"] = "auto"
    """Which pictures have their words read. `auto` takes those that seem to have some. What was read stays."""
    preset: Literal["guarded", "paper2013", "paper2014"] = "guarded"
    """The recipe for learning. A change retrains every tag, as does one of the next three."""
    kernel: Literal["auto", "linear", "intersection"] = "auto"
    """The SVMs' kernel. `auto` is the preset's, and `intersection` for SIFT."""
    fusion: Literal["raw", "platt"] = "raw"
    """How a tag's scorers are combined: `raw` adds their scores, and `platt` their probabilities."""
    seed: int = Field(default=0, ge=0)
    """Seeds the random draws of training."""
    min_examples: int = Field(default=5, ge=2)
    """How many examples a tag or a query word needs before it is learned without being asked for."""
    vocabulary: Literal["evidence", "listed"] = "evidence"
    """`evidence` learns every tag that has enough examples, and `listed` only those that an admin added."""
    starter_vocabulary: bool = True
    """Adds everyday tags while fewer than 15 tags have `min_examples` examples, and those have under 1,000 in all."""
    engine_weights: dict[str, float] = Field(default_factory=lambda: dict(ENGINE_WEIGHTS))
    """The weights of search engines. In a variable, write them as JSON."""
    default_engine_weight: float = Field(default=DEFAULT_ENGINE_WEIGHT, ge=0)
    """The weight of any other engine."""
    floor: float = Field(default=0.1, gt=0, lt=1)
    """Pairs below this probability are not stored, unless they are shown. A change scores the collection again."""
    suspect_below: float = Field(default=SUSPECT_BELOW, ge=0, le=1)
    """An owner tag is suspect under this held-out probability. A change scores the collection again."""
    selector: Literal["expected-f", "adaptive-1", "adaptive-2", "adaptive-3", "top-k"] = "expected-f"
    """Decides how many annotations an image gets. A change annotates again, as does one of the next three."""
    top_k: int = Field(default=5, ge=1)
    """The k of `top-k`."""
    min_probability: float = Field(default=0, ge=0, le=1)
    """The least probability of an annotation."""
    max_tags: int = Field(default=20, ge=1)
    """The most annotations of an image."""
    retrain_after_change: float = Field(default=0.1, ge=0)
    """A tag is retrained when this share of its examples has changed."""
    retrain_stale_hours: float = Field(default=0, ge=0)
    """Every so many hours, the tags whose evidence has changed at all are retrained. 0 is never."""
    review_pause_seconds: float = Field(default=5, ge=0, le=3600)
    """A tag under review is retrained once no judgment has come for this long."""
    keep_versions: int = Field(default=3, ge=0)
    """How many old versions of each model are kept, besides the one from before the tag's latest review."""
    keep_deletions_days: float = Field(default=30, ge=0, le=36_500)
    """How long the change feed lists a deleted image."""
    compare_hours: float = Field(default=6, ge=0, le=100_000)
    """Every so many hours, workers compare the attached tables and look for overwritten files. 0 is never."""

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
    """Each process reads these when it starts, with any of the collection's settings that it is to change.

    Give one in the variable `TAGREL_<NAME>`, or in a file `tagrel.toml`. The variable wins, then the file in the
    current folder, and then the file in `home`. An unknown name in a file is an error.
    """

    model_config = SettingsConfigDict(env_prefix="TAGREL_", env_ignore_empty=True)

    home: Path = Field(default_factory=_default_home)
    """The folder of the private cluster and the workers' files. Default: `~/.local/share/tagrel`."""
    cache: Path = Field(default_factory=lambda: _user_folder("XDG_CACHE_HOME", "~/.cache"))
    """The folder of the image models, once they are built. Default: `~/.cache/tagrel`."""
    model_folder: Path | None = None
    """A folder with the image models' files, for a machine that cannot download them."""
    database_url: SecretStr | None = None
    """`postgresql://user:password@host:5432/database`. Default: the private cluster."""
    replica_url: SecretStr | None = None
    """A streaming read replica of that database, to which the pages and the API send their searches."""
    broker_url: SecretStr | None = None
    """`redis://:password@host:6379/0` or `amqp://user:password@host:5672//`. Default: the database."""
    workers: int | None = Field(default=None, ge=1)
    """The number of bulk worker processes. Default: one for each core, within a budget of connections."""
    model_memory_mb: int = Field(default=400, ge=1)
    """A worker's memory for tag models. Those that do not fit are read again for each batch."""
    range_files_gb: float = Field(default=100, ge=0)
    """The most disk that this home's files of vectors may take. Ranges that do not fit are read from the database."""
    lease_seconds: float = Field(default=30, ge=2)
    """How long a worker may stay silent before its jobs go to another."""
    log_format: Literal["text", "json"] = "text"
    """How logs are written. There is a line for each batch, with its kind, size and time."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """The least level that is logged."""
    admin_token: SecretStr | None = None
    """A shared token that may do everything. It takes the place of the sign-in link."""
    read_token: SecretStr | None = None
    """A shared token for reading only."""
    reviewer: str = Field(default_factory=lambda: os.environ.get("USER") or "admin", min_length=1, max_length=160)
    """Signs the judgments of the command line, and of a browser that used the link. Default: your login name."""
    max_upload_mb: int = Field(default=100, ge=1, le=400)
    """The largest HTTP upload."""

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
