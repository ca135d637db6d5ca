"""LightGBM, for import where it is first needed. Its wheels do not bring the OpenMP runtime."""

from latelift.errors import InputError

try:
    import lightgbm
except OSError as error:
    raise InputError(
        "LightGBM could not be loaded, most likely for want of OpenMP. On macOS, run "
        "`brew install libomp`, and on Debian `apt install libgomp1`. Or do without it, with "
        f'learner="additive" (--learner additive). The cause: {str(error).splitlines()[0]}'
    ) from error

__all__ = ["lightgbm"]
