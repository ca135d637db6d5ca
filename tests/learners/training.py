from latelift.metrics.study import Fitting, Study


def train(cohort, learner, delay, seed):
    """The outcome model of the cohort's default metric."""
    study = Study(cohort, Fitting(learner, delay, seed))
    return study.splits[0].training(study.default)
