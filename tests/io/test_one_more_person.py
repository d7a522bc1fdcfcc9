"""One more person changes neither a file's names nor how anyone else is read, or it is refused."""

import gzip
from collections import Counter
from pathlib import Path

import pytest
from neighbour_files import CANARY, pair

import tabtrust
from tabtrust import InputError, Layout
from tabtrust.io.reading import open_table

pytestmark = pytest.mark.usefixtures("folder")

AS_WRITTEN = Layout(header_row=1, header_lines=1, footer_rows=0)


def directly(path, layout, output=None):
    """All that a private job gets from a file: what it takes for public, and the rows."""
    source = open_table(path, layout)
    assert CANARY not in "".join(source.names)
    rows = source.read()
    texts = zip(*map(rows.texts, rows.names), strict=True)
    return (
        (source.names, source.delimiter, source.conventions),
        Counter(filter(any, texts)),
        len(rows),
    )


def through_split(path, layout, output):
    sides = [Path(f"{side}.{output}") for side in ("train", "holdout")]
    parts = tabtrust.split(path, share=0.5, seed=1, layout=layout)
    parts.write(*sides)
    assert CANARY not in str(parts)
    (public, first, _), (same, second, _) = (directly(side, AS_WRITTEN) for side in sides)
    assert public == same
    if output.startswith(("csv", "tsv")):
        # Other programs read these files too, so the very lines must stay the same.
        for side in sides:
            content = side.read_bytes()
            first.update((gzip.decompress(content) if "gz" in output else content).split(b"\n"))
    return public, first + second, len(parts.train) + len(parts.holdout)


def compare(seed, read):
    """Whether both files were read."""
    case, readings = pair(seed), []
    if any(map(case.passes_a_person_for_the_header, (False, True))):
        return False
    for added in False, True:
        try:
            readings.append(read(case.save(added), Layout(**case.options), case.output))
        except InputError as error:
            assert CANARY not in str(error), seed
    if len(readings) < 2:
        return False
    (public, rows, length), (same, more, longer) = readings
    assert public == same, seed
    assert not rows - more, seed
    assert 0 <= longer - length <= len(case.newcomer), seed
    return True


@pytest.mark.parametrize(
    ("read", "seeds"), [(directly, range(150)), (through_split, range(150, 220))]
)
def test_one_more_person_changes_nothing_for_the_others(read, seeds):
    compared = sum(compare(seed, read) for seed in seeds)
    assert compared > len(seeds) / 3


@pytest.mark.usefixtures("seeded_noise")
@pytest.mark.parametrize("seed", range(220, 232))
def test_a_canary_in_any_row_reaches_nothing_that_synth_prints_or_writes(seed, cli, folder):
    case = pair(seed)
    if case.passes_a_person_for_the_header(True):
        case.options = {"no_header": True}
    options = [
        part
        for key, value in case.options.items()
        for part in (f"--{key.replace('_', '-')}", ",".join(value) if key == "keys" else value)
        if part is not True
    ]
    case.newcomer = case.newcomer[:1]
    line = (
        f"synth {case.save(True)} --epsilon 1 --method mst --rows 20 -o out.csv --report out.html"
    )
    code, out, err = cli(line, *options)
    written = "".join(path.read_text() for path in folder.glob("out*"))
    assert (code, bool(written)) in ((0, True), (2, False))
    assert CANARY not in out + err + written
