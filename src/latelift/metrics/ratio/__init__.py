"""One metric's mean over another's."""
