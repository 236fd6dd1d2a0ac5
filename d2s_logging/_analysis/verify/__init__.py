"""Judges the steps of the two runs of `d2s verify`."""

from d2s_logging._analysis.verify.judge import Subject, Verdict, judge
from d2s_logging._analysis.verify.trails import read_trails

__all__ = ["Subject", "Verdict", "judge", "read_trails"]
