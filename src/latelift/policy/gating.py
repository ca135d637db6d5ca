"""Keeping a rule to the people of whom the data can tell: those who had a chance of its arm."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from latelift.cohort import Cohort
from latelift.cohort.eligibility import OPEN
from latelift.cohort.tree import Branch, Leaf, Node, Split, joined, leaves
from latelift.errors import Doubt, listing
from latelift.policy import wording
from latelift.policy.tree import TreeRule
from latelift.types import Array

MOST_NAMED = 3  # kinds of people, in a warning

Possible = Mapping[int, Array]
"""For each feature asked about on the way to a node, the codes that can reach it."""


def grafted(root: Node, cohort: Cohort) -> Node:
    """The tree that gives the control wherever `root` gives an arm that its gate, or the control's,
    is closed to. Its shares are those of the cohort's sample."""
    gates = cohort.eligibility.gates
    given = sorted({leaf.arm for _, leaf in leaves(root)} - {0})
    if not given or cohort.eligibility.ungated[[0, *given]].all():
        return root
    everyone = np.arange(len(cohort.sample))
    return _Graft(cohort).node(root, {arm: gates[arm] for arm in [0, *given]}, {}, everyone)


@dataclass(frozen=True, eq=False)
class _Graft:
    cohort: Cohort

    def node(self, rule: Node, gates: Mapping[int, Node], possible: Possible, at: Array) -> Node:
        """For the sample's rows `at`. A gate is asked first where it decides for every leaf."""
        sample = self.cohort.sample
        share = float(sample.weight[at].sum() / sample.weight.sum())
        rule = _pruned(rule, possible)
        gates = {arm: _pruned(gate, possible) for arm, gate in gates.items()}
        closed = {arm for arm, gate in gates.items() if isinstance(gate, Leaf) and gate.arm != OPEN}
        given = {leaf.arm for _, leaf in leaves(rule)} - closed - {0}
        if not given or 0 in closed or not len(at):
            return Leaf(0, share)

        deciding = [gates[0], gates[min(given)], rule] if len(given) == 1 else [gates[0], rule]
        asked = next((node for node in deciding if isinstance(node, Branch)), None)
        if asked is None:
            return Leaf(min(given), share)
        split = asked.split
        left = split.goes_left(sample.codes[at])
        return joined(
            split,
            self.node(rule, gates, _narrowed(possible, split, True), at[left]),
            self.node(rule, gates, _narrowed(possible, split, False), at[~left]),
        )


def _narrowed(possible: Possible, split: Split, side: bool) -> Possible:
    codes = np.array(split.left) == side
    return {**possible, split.feature: possible.get(split.feature, codes) & codes}


def _pruned(node: Node, possible: Possible) -> Node:
    """Without the questions whose answers are known."""
    if isinstance(node, Leaf):
        return node
    left = np.array(node.split.left)
    sides = left[possible.get(node.split.feature, slice(None))]
    if sides.all() or not sides.any():
        return _pruned(node.left if sides.all() else node.right, possible)
    return joined(node.split, _pruned(node.left, possible), _pruned(node.right, possible))


def left_out(cohort: Cohort) -> list[Doubt]:
    """A doubt for each arm that some people had no chance of."""
    labels = cohort.arms.labels
    doubts = []
    for arm in np.flatnonzero(~cohort.eligibility.ungated).tolist():
        gate = TreeRule.of(cohort.eligibility.gates[arm], cohort.encoding, cohort.arms)
        closed = [(path, leaf) for path, leaf in leaves(gate.root) if leaf.arm != OPEN]
        closed.sort(key=lambda pair: -pair[1].share)
        label = listing([labels[arm]])
        withheld = f"arm {label}" if arm else "any other arm"
        if isinstance(gate.root, Leaf):
            message = (
                f"Some people had no chance of arm {label}, and no feature says who. So the rule "
                f"gives nobody {withheld}."
            )
            remedy = "Add what decided it to features, or keep only those who had a chance."
        else:
            kinds = [wording.conditions(gate, path, prose=True) for path, _ in closed[:MOST_NAMED]]
            who = "; or ".join(kinds) + ("; and others" if len(closed) > MOST_NAMED else "")
            share = sum(leaf.share for _, leaf in closed)
            message = (
                f"People had no chance of arm {label} where {who} ({share:.0%} of all). The data "
                f"cannot tell the effect on them, so the rule does not give them {withheld}."
            )
            remedy = f"To find out, give arm {label} to some of them at random."
        doubts.append(Doubt("eligibility", message, remedy))
    return doubts
