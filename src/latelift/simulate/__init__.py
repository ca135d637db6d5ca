"""Generators of data whose truth is known."""

from latelift.simulate.campaign_data import campaign
from latelift.simulate.modifier_data import (
    ModifierStudy,
    lin_mean,
    lin_var,
    nonlin_mean,
    nonlin_var,
)
from latelift.simulate.order_data import OrderStudy, orders
from latelift.simulate.study import ArmTruth, Study, Truth, observe
from latelift.simulate.toy_data import toy

__all__ = [
    "ArmTruth",
    "ModifierStudy",
    "OrderStudy",
    "Study",
    "Truth",
    "campaign",
    "lin_mean",
    "lin_var",
    "nonlin_mean",
    "nonlin_var",
    "observe",
    "orders",
    "toy",
]
