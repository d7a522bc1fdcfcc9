"""From a cell to its text, and from that to a number or a date. Each cell is read alone."""
