"""Epoch marks for a job that memcreep may be watching, and its reports as objects.

Without the shim the marks do nothing, so they can stay in production code.
"""

from memcreep._command import MemcreepError
from memcreep._marks import epochs, is_watched, mark_epoch, mark_phase, phase
from memcreep._report import Balance, Ending, Epoch, Finding, Forecast, Frame, Growth, Holder, Rank, Report, load

__all__ = [
    "Balance",
    "Ending",
    "Epoch",
    "Finding",
    "Forecast",
    "Frame",
    "Growth",
    "Holder",
    "MemcreepError",
    "Rank",
    "Report",
    "epochs",
    "is_watched",
    "load",
    "mark_epoch",
    "mark_phase",
    "phase",
]
