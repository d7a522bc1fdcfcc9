"""Opening a model file of any kind."""

from tabtrust.archive import kind_of
from tabtrust.calibration import repair
from tabtrust.files import FilePath
from tabtrust.synthesis import model


def load_model(path: FilePath) -> model.SyntheticModel | repair.Repair:
    """Read a file written by `synth --model` or by `calibrate`."""
    return repair.load_repair(path) if kind_of(path) == repair.KIND else model.load_synthetic(path)
