"""A user's metrics, written outside the package with the public names alone."""

from dataclasses import dataclass

import numpy as np

import latelift as ll


class Margin(ll.TotalMetric):
    columns = ("total", "cost")

    def values(self, events):
        return events.numbers("total") - events.numbers("cost")


class ActiveWeeks(ll.TotalMetric):
    def values(self, events):
        return np.ones(len(events))

    def steps(self, events):
        return events.take(events.firsts(events.age // 7))


@dataclass(frozen=True)
class Heavy(ll.MeanMetric):
    least: int
    columns = ("tickets",)
    desirable = False

    def values(self, people):
        return people.numbers("tickets") >= self.least
