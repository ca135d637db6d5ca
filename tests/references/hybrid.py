"""Prints hybrid.json, with multiple-inference 1.2.0 (which needs SciPy below 1.12)."""

import json

import numpy as np
from multiple_inference.rank_condition import RankCondition

CASES = [
    ([0.3, 1.9, 1.2, -0.4], [1.0, 1.0, 1.0, 1.0]),
    ([2.5, 2.2, 0.1], [0.5, 2.0, 1.0]),
    ([0.1, 0.9, 0.4, 1.4, 1.1, 0.0, -0.3, 0.8, 3.0, 0.5], [1.0] * 10),
]

found = []
for estimates, own in CASES:
    covariance = 1.0 + np.diag(own)  # the control's variance is 1
    model = RankCondition(np.array(estimates), covariance, random_state=0)
    winner = model.get_marginal_distribution(int(np.argmax(estimates)), beta=0.005)
    tail = (0.05 - 0.005) / (2 * (1 - 0.005))
    limits = winner.ppf([tail, 0.5, 1 - tail]).round(4).tolist()
    found.append({"estimates": estimates, "own": own, "limits": limits})
print(json.dumps(found))
