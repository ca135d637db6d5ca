import pandas as pd
import pytest

import latelift as ll
from latelift.inference import sums


@pytest.mark.parametrize("extra", [{}, {"cluster": "store"}])
def test_sums_in_blocks_are_the_same_sums(monkeypatch, extra):
    study = ll.simulate.campaign(2_000)
    frame = study.frame.assign(store=study.frame.index % 50)
    cohort = ll.Cohort.from_frame(frame, **study.roles, **extra)
    analysis = ll.analyze(cohort, learner="additive", delay="weibull")
    whole = analysis.ate([7, None], by="plan")
    monkeypatch.setattr(sums, "BLOCK_CELLS", 500)
    again = ll.analyze(cohort, learner="additive", delay="weibull")
    pd.testing.assert_frame_equal(again.ate([7, None], by="plan"), whole, rtol=1e-7)
