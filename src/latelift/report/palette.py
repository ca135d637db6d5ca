"""The colours and marks that every chart shares."""

from latelift.report.svg import ACROSS, MUTED, Mark

# Grey for the control, then colours of Paul Tol's, which the colour-blind can tell apart. None is
# red or green, as those would read as bad and good.
COLOURS = ("#6b7280", "#0077bb", "#aa4499", "#999933", "#332288", "#33bbee", "#882255")
NO_EFFECT = Mark("rule", x=ACROSS, y=0, colour=MUTED)  # a line across a panel, at zero
