"""A delay family for responses that cannot come before a known time."""

from dataclasses import dataclass

import numpy as np

from latelift.cohort.clock import INSTANT
from latelift.response.families import NUMPY, Backend, Family
from latelift.types import Array


@dataclass(frozen=True)
class AfterOnset(Family):
    """The delay is `onset`, in scaled time, and then one of the `family`."""

    family: Family
    onset: float

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.family.name

    @property
    def n_shapes(self) -> int:
        return self.family.n_shapes

    @property
    def unshifted(self) -> Family:
        return self.family

    def adapted(self, delays: Array) -> "AfterOnset":
        return AfterOnset(self.family.adapted(self._since(delays)), self.onset)

    def prepared(self, t: Array) -> "_Prepared":
        return _Prepared(self.family.prepared(self._since(t)))

    def log_sf(self, t: Array, theta: Array, backend: Backend = NUMPY) -> Array:
        return self.family.log_sf(self._since(t, backend), theta, backend)

    def log_pdf(self, t: Array, theta: Array, backend: Backend = NUMPY) -> Array:
        return self.family.log_pdf(self._since(t, backend), theta, backend)

    def log_sf_gradient(self, t: Array, theta: Array) -> tuple[Array, Array]:
        return self.family.log_sf_gradient(self._ready(t), theta)

    def log_pdf_gradient(self, t: Array, theta: Array) -> tuple[Array, Array]:
        return self.family.log_pdf_gradient(self._ready(t), theta)

    def mean(self, theta: Array) -> Array:
        return self.onset + self.family.mean(theta)

    def restricted_mean(self, limit: float, theta: Array) -> Array:
        later = self.family.restricted_mean(max(limit - self.onset, INSTANT), theta)
        return min(limit, self.onset) + later

    def _since(self, t: Array, backend: Backend = NUMPY) -> Array:
        return backend.xp.maximum(t - self.onset, INSTANT)

    def _ready(self, t: "Array | _Prepared") -> Array:
        return t.times if isinstance(t, _Prepared) else self._since(np.asarray(t))


@dataclass(frozen=True, eq=False)
class _Prepared:
    """Times that are already counted from the onset."""

    times: Array
