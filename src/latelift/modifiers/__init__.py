"""Why effects differ: the features that modify them, and how."""

from latelift.modifiers.find import find_modifiers
from latelift.modifiers.profiles import modifier_profiles

__all__ = ["find_modifiers", "modifier_profiles"]
