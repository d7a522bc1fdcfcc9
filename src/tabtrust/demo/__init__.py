"""`tabtrust demo`: every job on the Adult table."""
