"""Generators of data whose truth is known."""

from latelift.simulate.campaign_data import campaign
from latelift.simulate.study import ArmTruth, Study, Truth, observe
from latelift.simulate.toy_data import toy

__all__ = ["ArmTruth", "Study", "Truth", "campaign", "observe", "toy"]
