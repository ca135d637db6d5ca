"""From effects to a decision: how well a ranking targets, and whom to treat."""

from latelift.policy.evaluation import Evaluation, evaluate
from latelift.policy.learning import learn_policy
from latelift.policy.policy import Policy

__all__ = ["Evaluation", "Policy", "evaluate", "learn_policy"]
