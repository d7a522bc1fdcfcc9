"""Errors and calibration by group, and the search for where a score is most wrong."""
