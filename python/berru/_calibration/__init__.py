"""Nonlinear calibration: the mode of the true posterior, and its covariance there."""

from .call import calibrate
from .experiment import Experiment
from .result import Calibration

__all__ = ["Calibration", "Experiment", "calibrate"]
