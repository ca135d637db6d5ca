"""Rows that stand for several people, who are alike in every column.

A count is a frequency weight: sums over people are sums over rows, and only squares need care.

Cross-fitting must hold out people, not rows: a row of responders that sat in one fold would leave
the others short of them. So each person falls at random into one of a few pieces of their row, and
each piece lies in one fold. A sample is likewise drawn of people, and has a row for each.
"""

from dataclasses import dataclass, replace

import numpy as np

from latelift.cohort.hashes import binomial, scramble
from latelift.types import Array

N_FOLDS = 5  # of a table of counts, whose rows have a multiple of this many pieces
PIECE_SEED = 2**43  # not one that a user will pick for folds


@dataclass(frozen=True)
class Counts:
    """Each row has `count` people: those in one `piece`, of `n_pieces`, of a row of the table."""

    count: Array
    piece: Array
    n_pieces: int = 1

    @staticmethod
    def whole(count: Array) -> "Counts":
        """Of rows that have not been split."""
        return Counts(count, piece=np.broadcast_to(np.uint8(0), len(count)))

    @property
    def single(self) -> bool:
        """Whether each row is one person."""
        return bool((self.count == 1).all())

    def __getitem__(self, rows: Array | slice) -> "Counts":
        return replace(self, count=self.count[rows], piece=self.piece[rows])

    @staticmethod
    def join(chunks: list["Counts"]) -> "Counts":
        count = np.concatenate([chunk.count for chunk in chunks])
        piece = np.concatenate([chunk.piece for chunk in chunks])
        return replace(chunks[0], count=count, piece=piece)

    def split(self, key: Array, n_pieces: int) -> tuple[Array, "Counts"]:
        """The row of each piece that has anybody, and those pieces' counts. The split is
        multinomial, by each row's hash."""
        sizes = np.empty((len(key), n_pieces))
        left = self.count
        for piece in range(n_pieces):
            chance = 1 / (n_pieces - piece)
            sizes[:, piece] = binomial(left, chance, scramble(key, PIECE_SEED + piece))
            left = left - sizes[:, piece]
        rows, pieces = np.nonzero(sizes)
        return rows, Counts(sizes[rows, pieces], pieces.astype(np.uint8), n_pieces)

    def singly(self, rows: Array) -> "Counts":
        """Of one person from each of these rows."""
        return replace(self, count=np.ones(len(rows)), piece=self.piece[rows])


def repeated(times: Array) -> Array:
    """Each row's position, so many `times` over."""
    return np.repeat(np.arange(len(times)), times.astype(int))


def personal_keys(key: Array, count: Array, rows: Array) -> Array:
    """A hash for each person of the `repeated` rows. A row of one person keeps its own."""
    turn = np.arange(len(rows)) - np.searchsorted(rows, rows)
    own = scramble(key[rows] + turn.astype(np.uint64))
    return np.where(count[rows] > 1, own, key[rows])
