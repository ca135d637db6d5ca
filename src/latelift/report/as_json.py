"""Results as strict JSON. A missing number is null, and an eventual horizon is "inf"."""

import json
from collections.abc import Mapping
from dataclasses import fields, is_dataclass

import numpy as np
import pandas as pd

from latelift.decision.record import Decision
from latelift.findings import Findings
from latelift.findings.rules import Advice
from latelift.types import Json

UNWRITTEN = ("policy", "learned", "terms")  # of a decision's fields


def dumps(result: object) -> str:
    """A table becomes a list of records, and a record an object."""
    return json.dumps(_plain(result), indent=2, allow_nan=False)


def decision_keys(decision: Decision, advice: Advice) -> dict[str, object]:
    """The record, with its policy as `rules` and `sql`."""
    keys = {name: item for name, item in _fields(decision).items() if name not in UNWRITTEN}
    return keys | {"rules": advice.rules, "sql": advice.sql}


def _fields(record: object) -> dict[str, object]:
    assert is_dataclass(record)
    return {field.name: getattr(record, field.name) for field in fields(record)}


def _plain(value: object) -> Json:
    if isinstance(value, Findings):
        decision = decision_keys(value.decision, value.policy.advice)
        return _plain(_fields(value) | {"decision": decision})
    if isinstance(value, pd.DataFrame):
        return _plain(value.to_dict("records"))
    if is_dataclass(value):
        return _plain(_fields(value))
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return _plain(value._asdict())
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(item) for item in value]
    if pd.isna(value):
        return None
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and np.isinf(value):
        return str(value)
    if isinstance(value, pd.Timestamp):
        return value.isoformat()
    return value if isinstance(value, bool | int | float | str) else str(value)
