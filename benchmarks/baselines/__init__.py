"""The nine baselines of the CFR-DF paper. All of them read "no response yet" as "never"."""

from benchmarks.baselines.balancing import CFR, CFRISW, SITE, Dragonnet, TLearner
from benchmarks.baselines.disentangling import DRCFR, DeRCFR
from benchmarks.baselines.generative import CEVAE, GANITE
from benchmarks.baselines.trainer import estimate_rates

BASELINES = {
    "T-learner": TLearner(),
    "CFR": CFR(),
    "SITE": SITE(),
    "Dragonnet": Dragonnet(),
    "CFR-ISW": CFRISW(),
    "DR-CFR": DRCFR(),
    "DeR-CFR": DeRCFR(),
    "CEVAE": CEVAE(),
    "GANITE": GANITE(),
}

__all__ = ["BASELINES", "estimate_rates"]
