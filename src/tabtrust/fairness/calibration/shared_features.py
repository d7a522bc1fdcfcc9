"""Several default repairs that read the same rows, and are saved and binned as one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tabtrust.arrays import Ints
from tabtrust.data.binning import Binning, Bytes, byte_codes
from tabtrust.fairness.calibration.auto import BoostedCorrection
from tabtrust.fairness.calibration.offsets import narrowed
from tabtrust.io.archive import Arrays
from tabtrust.parsing.rows import Rows


@dataclass(frozen=True, eq=False)
class SharedFeatures:
    """Some `corrections`, which were fitted on the same rows and so bin a column alike."""

    corrections: tuple[BoostedCorrection, ...]

    @classmethod
    def from_parts(cls, features: Sequence[Binning], arrays: Arrays) -> "SharedFeatures":
        """The inverse of `parts`."""
        found: list[BoostedCorrection] = []
        while own := _under(f"{len(found)}.", arrays):
            read = tuple(features[at] for at in own["reads"].tolist())
            found.append(BoostedCorrection.from_parts(read, own))
        return cls(tuple(found))

    @cached_property
    def features(self) -> tuple[Binning, ...]:
        """A column is here twice if only some corrections have offsets for its many values."""
        read = (feature for each in self.corrections for feature in each.features)
        return tuple({_key(each): each for each in read}.values())

    @property
    def updates(self) -> int:
        """Of all together."""
        return sum(each.updates for each in self.corrections)

    def coded(self, rows: Rows) -> Iterator[tuple[BoostedCorrection, Bytes]]:
        """Each correction, with the bins of the features that it reads."""
        codes = byte_codes(narrowed(self.features), rows)
        return ((each, codes[self._places(each)]) for each in self.corrections)

    def parts(self) -> Arrays:
        """For a model file."""
        return {
            f"{at}.{name}": array
            for at, each in enumerate(self.corrections)
            for name, array in {"reads": self._places(each), **each.parts()}.items()
        }

    def _places(self, correction: BoostedCorrection) -> Ints:
        keys = [*map(_key, self.features)]
        return np.array([keys.index(_key(each)) for each in correction.features], dtype=np.int64)


def _key(feature: Binning) -> tuple[str, int]:
    return feature.name, feature.size


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {key.removeprefix(prefix): own for key, own in arrays.items() if key.startswith(prefix)}
