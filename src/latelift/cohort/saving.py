"""An encoding and its arms as settings and arrays, for the files of models and policies."""

from collections.abc import Mapping
from typing import Any

from latelift.cohort.arms import Arms
from latelift.cohort.encoding import Encoding, Feature
from latelift.types import Array


def pack(encoding: Encoding, arms: Arms) -> tuple[dict[str, Any], dict[str, Array]]:
    features, arrays = [], {"basis": arms.basis}
    for j, f in enumerate(encoding.features):
        levels = {"categorical": f.categorical, "levels": f.levels, "pooled": f.pooled}
        features.append({"name": f.name, **levels, "decimal": f.decimal, "text": f.text})
        arrays |= {f"shares{j}": f.shares, f"values{j}": f.values, f"edges{j}": f.edges}
    about = {"labels": arms.labels, "control": arms.control, "continuous": arms.continuous}
    return {"features": features, "arms": about}, arrays


def unpack(settings: Mapping[str, Any], arrays: Mapping[str, Array]) -> tuple[Encoding, Arms]:
    features = []
    for j, about in enumerate(settings["features"]):
        shares, values, edges = (arrays[f"{name}{j}"] for name in ("shares", "values", "edges"))
        levels, pooled = tuple(about["levels"]), tuple(about["pooled"])
        n_codes = len(levels) if about["categorical"] else len(edges) + (len(shares) > 1)
        if not shares.shape == values.shape == (n_codes + 1,) or n_codes > 255 or edges.ndim != 1:
            raise ValueError("a feature's codes do not match")
        coding = (
            shares,
            values,
            edges,
            levels,
            pooled,
            about.get("decimal"),
            about.get("text", False),
        )
        features.append(Feature(about["name"], about["categorical"], *coding))
    about = settings["arms"]
    arms = Arms(tuple(about["labels"]), about["control"], arrays["basis"], about["continuous"])
    if len(arms.basis) != len(arms):
        raise ValueError("the arms do not match")
    return Encoding(features), arms
