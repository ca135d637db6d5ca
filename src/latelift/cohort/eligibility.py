"""Who had a chance of each arm, as a small tree of features for each.

Where chances are stated, a gate opens only to kinds of people whose chance was above 0. Otherwise
it is open to all but the kinds of people of whom none got the arm, while many like them did.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import xlogy

from latelift.cohort.encoding import Encoding, Feature
from latelift.cohort.rows import Rows
from latelift.cohort.tree import Leaf, Node, Split, assign, joined
from latelift.types import Array

OPEN = 1  # in a gate's leaves, in place of an arm
CLOSED = 0
DEEPEST = 6
SHARP_EDGE = 40  # marked rows, among as many rows again as the empty range that they lie beside
TELLING_LEVEL = 10  # marked rows that a level should have had, for having none to count
LEAST_GAIN = 15  # in log likelihood, for a split that leaves neither side empty
STRAYS = 0.01  # the share of a leaf that may have had no chance, if no feature tells who
MOST_BLENDED = 200  # columns
ROWS_PER_WEIGHT = 10  # of the marked, and of the rest, for each column of a blend
REFITS = 3  # of the weights in a blend of features
FINE_BIN = 0.01  # of the people: a narrower bin of a number may lie across an edge


@dataclass(frozen=True, eq=False)
class Eligibility:
    """`gates` has a tree for each arm, whose leaves are OPEN or CLOSED."""

    gates: Sequence[Node]

    @staticmethod
    def of(sample: Rows, encoding: Encoding, n_arms: int, assigned_share: float) -> "Eligibility":
        """`assigned_share` is the number of independent assignments per row."""
        rows = sample.take(sample.weight > 0)
        stated = rows.propensity.shape[1] == n_arms
        everyone = np.arange(len(rows))
        gates = []
        for arm in range(n_arms):
            if stated:
                search = _Search(rows, encoding, rows.propensity[:, arm] == 0, OPEN, 1.0)
            else:
                search = _Search(rows, encoding, rows.arm == arm, CLOSED, assigned_share)
            gate = search.gate(everyone, DEEPEST)
            if not stated and search.may_blend:
                gate = search.along_blend(gate)
            gates.append(gate)
        return Eligibility(gates)

    @staticmethod
    def of_all(n_arms: int) -> "Eligibility":
        return Eligibility([Leaf(OPEN, 1.0)] * n_arms)

    @property
    def ungated(self) -> Array:
        """A flag for each arm that everyone had a chance of."""
        return np.array([isinstance(gate, Leaf) and gate.arm == OPEN for gate in self.gates])

    def of_codes(self, codes: Array) -> Array:
        """(n, n_arms): whether people with these features had a chance of each arm."""
        return np.column_stack([assign(gate, codes) == OPEN for gate in self.gates])

    def of_rows(self, rows: Rows) -> Array:
        """The same for a cohort's own rows, where what is stated of each comes first."""
        if rows.propensity.shape[1] == len(self.gates):
            return rows.propensity > 0
        eligible = self.of_codes(rows.codes)
        if rows.propensity.shape[1]:  # of the arm received
            received = rows.arm[:, None] == np.arange(len(self.gates))
            return received | (eligible & (rows.propensity < 1))
        return eligible

    def comparable(self, codes: Array) -> Array:
        """(n, n_arms): what a rule may give. That is the control, and any arm that such people had
        a chance of, if they had one of the control too."""
        eligible = self.of_codes(codes)
        allowed = eligible & eligible[:, :1]
        allowed[:, 0] = True
        return allowed


@dataclass(frozen=True, eq=False)
class _Cuts:
    """A feature's codes in some order, with the `rows` and the `marked` rows up to each.

    One that is `mirrored` reverses an earlier order, and so has the same cuts.
    """

    number: int
    feature: Feature
    order: Array
    rows: Array
    marked: Array
    mirrored: bool

    def empty_end(self, assigned_share: float) -> int:
        """How many of the first codes have no marked row, if they end at a sharp edge; else 0."""
        if self.marked[0]:
            return 0
        end = int(np.searchsorted(self.marked, 0, "right"))
        if self.feature.categorical:
            expected = np.diff(self.rows, prepend=0) * self.marked[-1] / self.rows[-1]
            end = int(np.sum(expected[:end] * assigned_share >= TELLING_LEVEL))
        if not end:
            return 0
        beside = np.interp(2 * self.rows[end - 1], self.rows, self.marked)
        return end if beside * assigned_share >= SHARP_EDGE else 0

    def gains(self, n_log_n: Array) -> Array:
        """In log likelihood, of cutting after each code."""
        first = _log_likelihood(self.marked, self.rows, n_log_n)
        rest = _log_likelihood(self.marked[-1] - self.marked, self.rows[-1] - self.rows, n_log_n)
        # Levels in order of their rates fit noise too, by about half a unit each.
        luck = len(self.order) / 2 if self.feature.categorical else 0.0
        return first + rest - first[-1] - luck

    def past_edge(self, end: int, step: int) -> int:
        """The cut after `end` codes, moved by one (+1 or -1) if the edge may lie within a bin."""
        moved = end + step
        if self.feature.categorical or not 0 < moved < len(self.order):
            return end
        beside = self.order[end - 1 : end + 1]
        return moved if beside.all() and self.feature.shares[beside].max() < FINE_BIN else end

    def split(self, end: int) -> Split:
        """The first codes go left."""
        first = np.isin(np.arange(self.feature.size), self.order[:end])
        if not self.feature.categorical and not self.feature.shares[0]:
            first[0] = first[self.feature.median_code]
        return Split(self.number, tuple(first.tolist()))


@dataclass(frozen=True, eq=False)
class _Search:
    """For ranges without a `marked` row, whose leaves are `if_empty`."""

    rows: Rows
    encoding: Encoding
    marked: Array
    if_empty: int
    assigned_share: float

    def gate(self, at: Array, depth: int) -> Node:
        """The tree for the rows `at`."""
        n_marked = self.marked[at].sum()
        if not depth or n_marked in (0, len(at)) or not self.encoding.features:
            return self._leaf(at)
        offers = list(self._cuts(at))

        ends = [(cuts, cuts.empty_end(self.assigned_share)) for cuts in offers]
        cuts, end = max(ends, key=lambda pair: pair[0].rows[pair[1] - 1] * (pair[1] > 0))
        if end:
            cut = cuts.past_edge(end, +1 if self.if_empty == CLOSED else -1)  # so as to close more
            split = cuts.split(cut)
            empty = cuts.split(max(cut, end)).goes_left(self.rows.codes[at])
            leaf = Leaf(self.if_empty, self._share(at[empty]))
            return joined(split, leaf, self.gate(at[~empty], depth - 1))

        cuts, gains = self._best(offers)
        if gains.max() * self.assigned_share < LEAST_GAIN:
            return self._leaf(at)
        split = cuts.split(int(np.argmax(gains)) + 1)
        left = split.goes_left(self.rows.codes[at])
        return joined(split, self.gate(at[left], depth - 1), self.gate(at[~left], depth - 1))

    @property
    def may_blend(self) -> bool:
        """Whether features bear on the marks, and are too few to part them by chance."""
        n_columns = len(self.encoding.owners)
        rarer = min(self.marked.sum(), (~self.marked).sum()) * self.assigned_share
        if not 2 <= n_columns <= min(MOST_BLENDED, rarer / ROWS_PER_WEIGHT):
            return False
        _, gains = self._best(self._cuts(np.arange(len(self.rows))))
        return bool(gains.max() * self.assigned_share >= LEAST_GAIN)

    def along_blend(self, gate: Node) -> Node:
        """The gate, closed further if the marked rows end at a weighted sum of features.

        Leaves that lie across such an edge have marked rows, and so are open.
        """
        closed = assign(gate, self.rows.codes) == CLOSED
        dense = self.encoding.dense(self.rows.codes).astype(float)
        near = np.arange(len(dense))
        for _ in range(REFITS):  # each on the rows nearer to the edge
            centred = dense.take(near, axis=0)
            centred -= np.ones(len(near)) @ centred / len(near)
            ridge = 1e-6 * len(near) * np.eye(dense.shape[1])
            blend = dense @ np.linalg.solve(
                centred.T @ centred + ridge, self.marked[near] @ centred
            )
            edge = np.quantile(blend[self.marked], 0.02)
            n_near = 2 * len(near) // 3
            near = np.sort(np.argpartition(np.abs(blend - edge), n_near)[:n_near])
        beyond = blend < blend[self.marked].min()
        expected = np.sum(beyond & ~closed) * self.marked[~closed].mean() * self.assigned_share
        if expected < SHARP_EDGE:
            return gate
        beside = np.argsort(blend, kind="stable")[: 2 * beyond.sum()]
        if self.marked[beside].sum() * self.assigned_share < SHARP_EDGE:
            return gate
        search = _Search(self.rows, self.encoding, beyond | closed, OPEN, 1.0)
        return search.gate(np.arange(len(dense)), DEEPEST)

    def _leaf(self, at: Array) -> Leaf:
        """Of rows that no split tells apart."""
        weight = self.rows.weight[at]
        barred = self.if_empty == OPEN and weight @ self.marked[at] > STRAYS * weight.sum()
        return Leaf(CLOSED if barred else OPEN, self._share(at))

    def _share(self, at: Array) -> float:
        return float(self.rows.weight[at].sum() / self.rows.weight.sum())

    @cached_property
    def _n_log_n(self) -> Array:
        """For every number of rows."""
        counts = np.arange(len(self.rows) + 1)
        return xlogy(counts, counts)

    def _best(self, offers: Iterable[_Cuts]) -> tuple[_Cuts, Array]:
        """The order that has the best cut, and its gains."""
        scored = [(cuts, cuts.gains(self._n_log_n)) for cuts in offers if not cuts.mirrored]
        return max(scored, key=lambda pair: pair[1].max())

    def _cuts(self, at: Array) -> Iterator[_Cuts]:
        by_feature = self.rows.codes.take(at, axis=0).T.astype(np.uint16, order="C")
        cells = 2 * by_feature + self.marked[at]  # (n_features, n): a code, and whether marked
        for number, feature in enumerate(self.encoding.features):
            counts = np.bincount(cells[number], minlength=2 * feature.size)
            marked = counts[1::2]
            rows = counts[::2] + marked
            orders = _orders(feature, rows, marked)
            for k, order in enumerate(orders):
                mirrored = 2 * k >= len(orders)
                if mirrored and marked[order[0]]:  # nor has it an empty end to offer
                    continue
                sums = rows[order].cumsum(), marked[order].cumsum()
                yield _Cuts(number, feature, order, *sums, mirrored)


def _orders(feature: Feature, rows: Array, marked: Array) -> list[Array]:
    """Levels by their rate, and then the largest first. Numbers from either end, with the missing
    first or last."""
    if feature.categorical or feature.size == 1:
        present = np.flatnonzero(rows)
        return [present[np.lexsort([-rows[present], marked[present] / rows[present]])]]
    ascending = np.arange(1, feature.size)
    orders = [ascending, ascending[::-1]]
    if not feature.shares[0]:
        return orders
    return [np.insert(order, place, 0) for order in orders for place in (0, len(order))]


def _log_likelihood(marked: Array, rows: Array, n_log_n: Array) -> Array:
    """The binomial's, at the share that is marked."""
    return n_log_n[marked] + n_log_n[rows - marked] - n_log_n[rows]
