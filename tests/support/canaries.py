"""A word and a number that one person alone holds, and the search for them in an output."""

import io
import zipfile

import numpy as np
import polars as pl

WORD, NUMBER = "Zyxwvutsbury", 8_675_309_421_337


def assert_silent(content):
    for sign in (WORD, str(NUMBER), f"{NUMBER:,}", f"{NUMBER:.12e}".partition("e")[0]):
        assert sign.encode() not in content
    for kind in (np.int64, np.float64):
        assert kind(NUMBER).tobytes() not in content


def unpacked(path):
    if path.suffix == ".parquet":
        plain = io.BytesIO()
        pl.read_parquet(path).write_ipc(plain)
        return path.read_bytes() + plain.getvalue()
    if path.suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            return path.read_bytes() + b"".join(map(archive.read, archive.namelist()))
    return path.read_bytes()
