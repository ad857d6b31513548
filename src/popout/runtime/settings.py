"""Typed settings: frozen dataclasses, filled from TOML tables and checked field by field."""

import dataclasses
import difflib
import math
import tomllib
import types
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypeVar, Union, get_args, get_origin, get_type_hints

from popout.runtime.errors import PopoutError, first_line

T = TypeVar("T")
ConfigLike: TypeAlias = str | Path | Mapping[str, Any] | None

_TABLES = ("label", "model", "train")


def bounded(default: Any, low: float, high: float = math.inf) -> Any:
    """A field whose value, or each of whose values, lies from `low` to `high`."""
    return dataclasses.field(default=default, metadata={"range": (low, high)})


def read_config(source: ConfigLike) -> dict[str, dict[str, Any]]:
    """The `label`, `model` and `train` tables of a TOML file or a mapping."""
    content: Any = source or {}
    if isinstance(source, str | Path):
        try:
            content = tomllib.loads(Path(source).read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise PopoutError(
                f"{source}: is not readable UTF-8 TOML ({first_line(error)})"
            ) from error
    for name, table in content.items():
        if not isinstance(table, Mapping):
            raise PopoutError(f"the setting {name} belongs under [label], [model] or [train]")
        require_choice(name, _TABLES, "table")
    return {name: dict(content.get(name, {})) for name in _TABLES}


def given(**options: Any) -> dict[str, Any]:
    """The options that were set."""
    return {name: value for name, value in options.items() if value is not None}


def require_choice(value: object, choices: Collection[Any], what: str) -> None:
    if not any(value == choice for choice in choices):
        names = [str(choice) for choice in choices]
        close = difflib.get_close_matches(str(value), names, n=1)
        hint = f"did you mean {close[0]}?" if close else f"choose from {', '.join(names)}"
        raise PopoutError(f"unknown {what} {value!r}; {hint}")


def read_choices(names: str | Sequence[str], choices: Collection[str], what: str) -> list[str]:
    """The distinct choices in a list, or in text that separates them by commas."""
    listed = [name.strip() for name in (names.split(",") if isinstance(names, str) else names)]
    chosen = list(dict.fromkeys(name for name in listed if name))
    for name in chosen:
        require_choice(name, choices, what)
    return chosen


def updated(settings: T, changes: Mapping[str, Any], table: str) -> T:
    """A copy of a settings dataclass with `changes`, each checked for name, type and range."""
    fields = {field.name: field for field in dataclasses.fields(settings)}  # type: ignore[arg-type]
    hints = get_type_hints(type(settings))
    checked = {}
    for name, value in changes.items():
        require_choice(name, fields, f"[{table}] setting")
        checked[name] = value = _typed(value, hints[name], f"{table}.{name}")
        if "range" in fields[name].metadata and value is not None:
            low, high = fields[name].metadata["range"]
            if not all(low <= v <= high for v in (value if isinstance(value, tuple) else [value])):
                limits = f"at least {low}" if high == math.inf else f"from {low} to {high}"
                raise PopoutError(f"{table}.{name} must be {limits}, not {value}")
    return dataclasses.replace(settings, **checked)  # type: ignore[type-var]


def _typed(value: Any, hint: Any, name: str) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Literal:
        require_choice(value, arguments, name)
        return value
    if origin in (types.UnionType, Union):  # always "something | None"
        return None if value is None else _typed(value, arguments[0], name)
    if origin is tuple:
        if not isinstance(value, list | tuple):
            raise PopoutError(f"{name} must be a list, not {value!r}")
        return tuple(_typed(item, arguments[0], name) for item in value)
    if hint is float and type(value) is int:
        return float(value)
    if type(value) is not hint:
        wanted = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
        raise PopoutError(f"{name} must be {wanted[hint]}, not {value!r}")
    return value


def as_table(settings: Any) -> dict[str, Any]:
    """A settings dataclass as plain values that TOML and JSON both hold."""
    values = given(**dataclasses.asdict(settings))
    return {name: list(v) if isinstance(v, tuple) else v for name, v in values.items()}
