"""One row of an analysis's diagnostics."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Check:
    """`status` is "ok", "warning" or "cannot tell". The message is about the figure `value`."""

    check: str
    status: str
    value: float
    message: str
    remedy: str

    @staticmethod
    def of(check: str, failed: object, value: float, message: str, remedy: str) -> "Check":
        return Check(
            check, "warning" if failed else "ok", float(value), message, remedy * bool(failed)
        )
