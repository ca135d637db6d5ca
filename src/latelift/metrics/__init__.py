"""What a test is judged by: the protocol, and then a file or a folder for each kind of metric."""

from latelift.cohort.definition import Columns
from latelift.cohort.records import Events
from latelift.metrics.mean.metric import Mean, MeanMetric
from latelift.metrics.protocol import Metric
from latelift.metrics.ratio.metric import Ratio
from latelift.metrics.response.metric import Responded
from latelift.metrics.total.metric import Count, Total, TotalMetric
from latelift.metrics.trial import Competing

__all__ = [
    "Columns",
    "Competing",
    "Count",
    "Events",
    "Mean",
    "MeanMetric",
    "Metric",
    "Ratio",
    "Responded",
    "Total",
    "TotalMetric",
]
