"""From plain settings to checked, typed arguments."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from pydantic import PydanticSchemaGenerationError, TypeAdapter, ValidationError

from data_prep.runtime.errors import InputError, unknown

Settings = dict[str, Any]
ROOT = Path(__file__).parents[2]
CONF = ROOT / "compat_lit/conf" if (ROOT / "compat_lit/conf").is_dir() else ROOT / "conf"  # wheel or checkout


def checked(function: Callable[..., Any], settings: Mapping[str, Any], prefix: str = "") -> Settings:
    """`settings` converted to the types that `function` declares. `prefix` is their place in the config."""
    parameters = inspect.signature(function, eval_str=True).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    arguments = dict(settings)
    for name, value in settings.items():
        if name not in parameters and not takes_any:
            raise unknown("setting", prefix + name, [prefix + known for known in parameters])
        if name in parameters and parameters[name].annotation is not inspect.Parameter.empty:
            try:
                with suppress(PydanticSchemaGenerationError):  # another library's own type
                    arguments[name] = TypeAdapter(parameters[name].annotation).validate_python(value)
            except ValidationError as error:
                raise InputError(f"{prefix}{name}={value}: {error.errors()[0]['msg']}.") from None
    return arguments


def target_of(settings: Mapping[str, Any], prefix: str) -> Any:
    """The function or class that `_target_` names."""
    try:
        return resolve_name(settings.get("_target_", ""))
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"{prefix}_target_={settings.get('_target_', '')} cannot be imported ({error}). "
            "Install its module or add its folder to PYTHONPATH."
        ) from None


def build(base: type, settings: Mapping[str, Any], prefix: str, *first: Any, **offered: Any) -> Any:
    """The subclass of `base` that `_target_` names, given those of the `offered` arguments that it declares.

    Nothing else is ever called, since the settings may come from someone else's run folder.
    """
    target = target_of(settings, prefix)
    if not (isinstance(target, type) and issubclass(target, base)):
        raise InputError(f"{prefix}_target_={settings['_target_']} is not a {base.__name__} class. Name one.")
    parameters = inspect.signature(target).parameters
    options = {name: value for name, value in offered.items() if name in parameters}
    options |= checked(
        target, {name: value for name, value in settings.items() if name != "_target_"}, prefix
    )
    for name, parameter in list(parameters.items())[len(first) :]:
        is_needed = parameter.default is parameter.empty and parameter.kind is parameter.POSITIONAL_OR_KEYWORD
        if is_needed and name not in options:
            raise InputError(f"{settings['_target_']} needs {name}. Add +{prefix}{name}=... to the command.")
    return target(*first, **options)
