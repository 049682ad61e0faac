"""The base of every block of settings: strict about keys, and clear about what is wrong."""

from collections.abc import Mapping
from functools import cache
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, model_validator

from alphadiana.errors import ConfigError, suggestion
from alphadiana.original_keys import NO_EFFECT, RENAMED, UNSUPPORTED


def is_unset(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value.strip().upper() in ("", "EMPTY"))


def as_list(value: Any) -> list[Any]:
    """Let one value stand for a list of one."""
    return value if isinstance(value, list) else [value]


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Lay `changes` over `base`, block by block."""
    merged = dict(base)
    for key, value in changes.items():
        both_blocks = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merge(merged[key], value) if both_blocks else value
    return merged


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False, serialize_by_alias=True
    )

    # Keys that may change between invocations of one run.
    free: ClassVar[frozenset[str]] = frozenset()
    # Keys that make no sense for this class, each with the reason.
    refused: ClassVar[Mapping[str, str]] = {}

    @classmethod
    def parse(cls, values: Any, where: str = "", ignored: list[str] | None = None) -> Self:
        """Validate the block that lies at `where`. Keys with no effect are added to `ignored`."""
        unused: list[str] = []
        try:
            settings = cls.model_validate(values, context=unused)
        except ValidationError as error:
            # Pydantic's own text quotes the input, which may hold a key.
            raise ConfigError("\n".join(_describe(e, where) for e in error.errors()[:5])) from None
        if ignored is not None:
            ignored += [f"{where}.{key}".lstrip(".") for key in unused]
        return settings

    def fixed(self, *, with_defaults: bool = True) -> dict[str, Any]:
        """The settings that define the experiment."""
        return self.model_dump(
            mode="json", exclude=set(self.free), exclude_defaults=not with_defaults
        )

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, values: Any, info: ValidationInfo) -> Any:
        if not isinstance(values, Mapping):
            return values
        names = {field.alias or name for name, field in cls.model_fields.items()}
        renamed, no_effect, refused = _other_keys(cls)
        checked: dict[str, Any] = {}
        for key, value in values.items():
            name = renamed.get(key) or key
            if key in no_effect and key not in names:
                if info.context is not None:
                    info.context.append(key)
            elif key in refused:
                if value:
                    raise ValueError(f"{key!r} is not supported: {refused[key]}")
            elif name not in names and cls.model_config["extra"] == "forbid":
                raise ValueError(f"unknown key {key!r}. {suggestion(str(key), names)}")
            elif name not in checked or is_unset(checked[name]):
                checked[name] = value
            elif checked[name] != value and not is_unset(value):
                raise ValueError(f"{name!r} is given twice, under two of its names")
        return checked


class OpenSettings(Settings):
    """For a plug-in that declares no settings of its own."""

    model_config = ConfigDict(extra="allow")


@cache
def _other_keys(cls: type[Settings]) -> tuple[dict[str, str], set[str], dict[str, str]]:
    """The keys that a class knows under another name, that it ignores, and that it refuses."""
    ours = [base.__name__ for base in cls.__mro__ if base.__module__.startswith("alphadiana.")]
    renamed = {old: new for name in ours for old, new in RENAMED.get(name, {}).items()}
    refused = {key: why for name in ours for key, why in UNSUPPORTED.get(name, {}).items()}
    no_effect = {key for name in ours for key in NO_EFFECT.get(name, "").split()}
    return renamed, no_effect, {**refused, **cls.refused}


def _describe(error: Any, where: str) -> str:
    path = ".".join(filter(None, [where, *map(str, error["loc"])]))
    message = error["msg"].removeprefix("Value error, ")
    if error["type"] == "model_type":
        message = "expected a block of `key: value` lines"
    return f"{path}: {message}" if path else message
