"""Counts, sums, means and medians by groups. Start reading at `measuring.py`."""
