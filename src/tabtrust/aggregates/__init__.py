"""Counts and sums by cell, the statistics that follow from them, and what a report may show."""
