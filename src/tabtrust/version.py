"""The version, in a module that any floor may import."""

__version__ = "0.1.0"
