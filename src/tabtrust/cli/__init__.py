"""The command line: parse, call, display. Heavy imports wait until a command runs."""
