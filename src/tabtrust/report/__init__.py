"""Findings and tables, and how they are shown: in a terminal, as text, as a page."""
