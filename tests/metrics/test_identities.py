"""What must hold exactly: metrics against plain pandas, and changes that change no answer."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

import latelift as ll
from tests.metrics.shop import METRICS, UNTIMED, Shop, shop

QUICK = {"learner": "additive", "delay": "weibull"}
NUMBERS = ["estimate", "std_error", "lower", "upper"]


@pytest.fixture(scope="module")
def finished():
    study = shop(2_000, entry=5, days=40)
    cohort = study.cohort(features=[], past=0)
    return study, ll.analyze(cohort, **QUICK)


@pytest.mark.parametrize("measure", METRICS)
def test_finished_windows_without_features_give_the_plain_difference(finished, measure):
    study, analysis = finished
    horizon = None if measure in UNTIMED else 28
    levels = study.levels(28, ["arm"])[measure]
    effect = analysis.ate(horizon, measure=measure).iloc[0]
    plain = levels["offer"] - levels["control"]
    assert effect["estimate"] == pytest.approx(plain, abs=0.05 * effect["std_error"])


def test_a_ratio_has_the_delta_methods_standard_error(finished):
    study, analysis = finished
    variance = 0.0
    for _, arm in study.by_hand(28).groupby(study.people["arm"].to_numpy()):
        ratio = arm["revenue"].mean() / arm["orders"].mean()
        variance += ((arm["revenue"] - ratio * arm["orders"]) / arm["orders"].mean()).sem() ** 2
    found = analysis.ate(28, measure="basket")["std_error"][0]
    assert found == pytest.approx(np.sqrt(variance), rel=0.02)


def answers(study, control):
    metrics = {name: METRICS[name] for name in ("orders", "revenue", "basket", "tickets")}
    analysis = ll.analyze(study.cohort(metrics, control=control), delay="weibull")
    found = {}
    for measure in ("revenue", "basket", "tickets"):
        asked = {"horizon": None if measure in UNTIMED else 28, "measure": measure}
        people = study.people["customer"].to_numpy()
        effects = pd.Series(analysis.model.effect(analysis.cohort, **asked), people).sort_index()
        tables = [analysis.ate(**asked), analysis.ate(by="member", **asked)]
        tables.append(ll.evaluate(analysis, scores="age", **asked).summary)
        found[measure] = np.append(pd.concat(tables)[NUMBERS], effects)
    return found


@pytest.fixture(scope="module")
def original():
    study = shop(1_200)
    return study, answers(study, "control")


@settings(max_examples=3, deadline=None, derandomize=True, phases=[Phase.explicit, Phase.generate])
@example(shift=1e9, unit=1e-9, order=1, names=("z", "a"))
@given(
    shift=st.integers(-(10**9), 10**9),
    unit=st.floats(1e-6, 1e9),
    order=st.integers(0, 100),
    names=st.lists(
        st.text("abcXYZ", min_size=3, max_size=6), min_size=2, max_size=2, unique_by=str.lower
    ),
)
def test_shifts_units_row_order_and_arm_names_change_no_answer(original, shift, unit, order, names):
    study, expected = original
    people = study.people.sample(frac=1, random_state=order)
    people["arm"] = people["arm"].map({"control": names[0], "offer": names[1]})
    people["tickets"] = people["tickets"] + shift
    lines = study.lines.sample(frac=1, random_state=order)
    lines["total"] = lines["total"] * unit
    found = answers(Shop(people, lines, study.cutoff), names[0])
    for measure, scale in (("revenue", unit), ("basket", unit), ("tickets", 1.0)):
        std_error = expected[measure][1]
        np.testing.assert_allclose(found[measure] / scale, expected[measure], atol=0.01 * std_error)
