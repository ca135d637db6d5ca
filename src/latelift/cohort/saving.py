"""An encoding and its arms as settings and arrays, for the files of models and policies."""

from collections.abc import Mapping

from latelift.cohort.arms import Arms
from latelift.cohort.encoding import MOST_CODES, Encoding, Feature
from latelift.types import Array, Json


def pack(encoding: Encoding, arms: Arms) -> tuple[dict[str, Json], dict[str, Array]]:
    features = []
    arrays = {"basis": arms.basis}
    for j, feature in enumerate(encoding.features):
        features.append(
            {
                "name": feature.name,
                "categorical": feature.categorical,
                "levels": feature.levels,
                "pooled": feature.pooled,
                "decimal": feature.decimal,
                "text": feature.text,
            }
        )
        arrays[f"shares{j}"] = feature.shares
        arrays[f"values{j}"] = feature.values
        arrays[f"edges{j}"] = feature.edges
    about = {"labels": arms.labels, "control": arms.control, "continuous": arms.continuous}
    return {"features": features, "past": encoding.past, "arms": about}, arrays


def unpack(settings: Mapping[str, Json], arrays: Mapping[str, Array]) -> tuple[Encoding, Arms]:
    features = [_feature(about, arrays, j) for j, about in enumerate(settings["features"])]
    about = settings["arms"]
    arms = Arms(tuple(about["labels"]), about["control"], arrays["basis"], about["continuous"])
    if len(arms.basis) != len(arms):
        raise ValueError("the arms do not match")
    return Encoding(features, settings["past"]), arms


def _feature(about: Mapping[str, Json], arrays: Mapping[str, Array], j: int) -> Feature:
    feature = Feature(
        name=about["name"],
        categorical=about["categorical"],
        shares=arrays[f"shares{j}"],
        values=arrays[f"values{j}"],
        edges=arrays[f"edges{j}"],
        levels=tuple(about["levels"]),
        pooled=tuple(about["pooled"]),
        decimal=about["decimal"],
        text=about["text"],
    )
    n_codes = len(feature.levels)
    if not feature.categorical and feature.size > 1:
        n_codes = len(feature.edges) + 1
    sound = feature.shares.shape == feature.values.shape == (n_codes + 1,)
    if not sound or n_codes > MOST_CODES or feature.edges.ndim != 1:
        raise ValueError("a feature's codes do not match")
    return feature
