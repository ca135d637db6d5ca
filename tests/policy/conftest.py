import pytest

import latelift as ll


@pytest.fixture(scope="package")
def analyze():
    """The quickest analysis of a study, with any of its roles changed."""

    def run(study, frame=None, **roles):
        cohort = ll.Cohort.from_frame(
            study.frame if frame is None else frame, **study.roles | roles
        )
        return ll.analyze(cohort, learner="additive", delay="weibull", n_jobs=1)

    return run


@pytest.fixture(scope="package")
def campaign():
    return ll.simulate.campaign(24_000)


@pytest.fixture(scope="package")
def analysis(analyze, campaign):
    return analyze(campaign)
