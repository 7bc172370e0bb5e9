"""Options that are declared once, as the fields of a dataclass, and shared among commands."""

import functools
from collections.abc import Callable
from dataclasses import is_dataclass
from inspect import Parameter, Signature, signature
from typing import Any


def flattened(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer should see it, with the fields of each dataclass parameter in its place."""
    groups: dict[str, Any] = {}
    flat: list[Parameter] = []
    for name, parameter in signature(command).parameters.items():
        if is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            flat += signature(groups[name]).parameters.values()
        else:
            flat.append(parameter)

    @functools.wraps(command)
    def regrouped(**values: Any) -> None:
        built = {
            name: group(**{field: values.pop(field) for field in signature(group).parameters})
            for name, group in groups.items()
        }
        command(**values, **built)

    regrouped.__signature__ = Signature([p.replace(kind=Parameter.KEYWORD_ONLY) for p in flat])  # type: ignore[attr-defined]
    regrouped.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return regrouped
