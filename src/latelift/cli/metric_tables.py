"""The `[metrics.NAME]` tables of a TOML file: a `kind`, and the arguments of its class."""

import inspect
import json
import re
import runpy
import traceback
from collections.abc import Callable, Hashable, Mapping
from functools import cache
from inspect import Parameter
from pathlib import Path
from types import UnionType
from typing import NamedTuple, Union, get_args, get_origin

from latelift.errors import InputError, listing
from latelift.metrics import Metric
from latelift.metrics.catalogue import KINDS

Definitions = Mapping[str, object]
"""All that a file of Python defines, by name."""


class Shape(NamedTuple):
    """The TOML values that an argument of some type takes, and what to call them."""

    types: tuple[type, ...]
    described: str


_SHAPES: dict[object, Shape] = {
    bool: Shape((bool,), "true or false, without quotes"),
    int: Shape((int,), "a whole number, without quotes"),
    float: Shape((int, float), "a number, without quotes"),
    str: Shape((str,), "text in quotes"),
    Hashable: Shape((str,), "the name of one column, in quotes"),
    Mapping: Shape((dict,), 'a table, such as { status = ["paid", "shipped"] }'),
}


def read_metrics(tables: object, path: Path, folder: Path) -> dict[str, Metric]:
    """`tables` is what the file at `path` has under "metrics". Kinds' paths start at `folder`."""
    if not isinstance(tables, dict):
        raise InputError(f"In {path}, each metric is a table of its own, such as [metrics.orders].")
    run_once = cache(_run)
    metrics = {}
    for name, table in tables.items():
        try:
            metrics[name] = _metric(table, folder, run_once)
        except InputError as error:
            raise InputError(f"In {heading(name)} of {path}: {error}") from error
    return metrics


def heading(name: str) -> str:
    """That of a metric's table, as TOML spells it."""
    is_bare = re.fullmatch(r"[A-Za-z0-9_-]+", name)
    return f"[metrics.{name if is_bare else quoted(name)}]"


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _metric(table: object, folder: Path, run: Callable[[Path], Definitions]) -> Metric:
    if not isinstance(table, dict):
        raise InputError(
            f'A metric is one table, with a line such as kind = "count", not {table!r}.'
        )
    arguments = {key.replace("-", "_"): value for key, value in table.items()}
    kind = arguments.pop("kind", None)
    metric_class = _class_of(kind, folder, run)
    _check_arguments(arguments, metric_class, kind)
    return metric_class(**arguments)


def _class_of(kind: object, folder: Path, run: Callable[[Path], Definitions]) -> type[Metric]:
    text = kind.strip() if isinstance(kind, str) else ""
    if text.lower() in KINDS:
        return KINDS[text.lower()]
    file, _, class_name = text.rpartition(":")
    if not file:
        given = "there is none" if kind is None else f"it is {kind!r}"
        raise InputError(
            f"kind must be one of {listing(KINDS, 30)}, or a class of your own such as "
            f"'margin.py:Margin', and {given}."
        )
    path = folder / Path(file).expanduser()
    found = run(path).get(class_name)
    if found is None:
        raise InputError(f"{path} defines no {class_name!r}.")
    if not (inspect.isclass(found) and issubclass(found, Metric)):
        raise InputError(f"{class_name} must be a subclass of TotalMetric or MeanMetric.")
    if inspect.isabstract(found):
        raise InputError(f"{class_name} must define {listing(sorted(found.__abstractmethods__))}.")
    return found


def _run(path: Path) -> Definitions:
    """The file is not left as a module, so Dask sends its classes to workers whole."""
    if not path.is_file():
        raise InputError(
            f"There is no file {path}. A kind's path starts at the TOML file's folder."
        )
    try:
        return runpy.run_path(str(path))
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        place = f"Line {lines[-1]} of {path}" if lines else str(path)
        raise InputError(f"{place} fails with {type(error).__name__}: {error}") from error


def _check_arguments(
    arguments: Mapping[str, object], metric_class: type[Metric], kind: object
) -> None:
    parameters = inspect.signature(metric_class).parameters.values()
    starred = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
    named = {each.name: each for each in parameters if each.kind not in starred}
    takes_any = any(each.kind is Parameter.VAR_KEYWORD for each in parameters)

    unknown = [key for key in arguments if key not in named]
    if unknown and not takes_any:
        raise InputError(
            f"Kind {kind!r} has no key {listing(unknown)}. Its keys are {listing(named, 30)}. "
            "The command's own options must stand above the file's first table."
        )
    for key, parameter in named.items():
        if key in arguments:
            _check_type(key, arguments[key], parameter.annotation)
        elif parameter.default is Parameter.empty:
            raise InputError(f"Kind {kind!r} needs the key {key!r}.")


def _check_type(key: str, value: object, annotation: object) -> None:
    """An argument of a type that TOML has no shape for is left to its class to check."""
    is_union = get_origin(annotation) in (Union, UnionType)
    allowed = get_args(annotation) if is_union else [annotation]
    classes = [get_origin(each) or each for each in allowed if each is not type(None)]
    if not all(each in _SHAPES for each in classes):
        return
    shapes = [_SHAPES[each] for each in classes]
    if not any(type(value) in shape.types for shape in shapes):
        described = " or ".join(shape.described for shape in shapes)
        raise InputError(f"{key} must be {described}, not {value!r}.")
