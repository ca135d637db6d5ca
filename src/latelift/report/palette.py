"""The colours and marks that every chart shares."""

from latelift.report.svg import ACROSS, MUTED, Mark

# Grey for the control, then Okabe and Ito's colours, which the colour-blind can tell apart.
COLOURS = ("#6b7280", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
NO_EFFECT = Mark("rule", ACROSS, 0, MUTED)
