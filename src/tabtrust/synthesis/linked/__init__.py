"""Histories and linked tables. Start reading at `pipeline.py`."""
