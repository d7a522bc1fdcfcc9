import io
import json
import zipfile

import numpy as np
import pytest

from tabtrust import InputError
from tabtrust.io.archive import FORMAT_VERSION, read_archive, write_archive

SAVED = ({"name": "é"}, [0.5, 2.0])


def read(path, kind="test"):
    return read_archive(path, kind, lambda content, arrays: (content, arrays["w"].tolist()))


@pytest.fixture
def path(tmp_path):
    write_archive(tmp_path / "m", "test", SAVED[0], {"w": np.array(SAVED[1])})
    return tmp_path / "m"


def rewrite(path, name, change):
    with zipfile.ZipFile(path) as archive:
        members = {each: archive.read(each) for each in archive.namelist()}
    members[name] = change(members[name])
    with zipfile.ZipFile(path, "w") as archive:
        for each, packed in members.items():
            archive.writestr(each, packed)


def test_a_model_reads_back_and_carries_no_time(path):
    assert read(path) == SAVED
    with zipfile.ZipFile(path) as archive:
        assert {member.date_time[0] for member in archive.infolist()} == {1980}


def test_a_model_of_another_kind_is_named(path):
    with pytest.raises(InputError, match=r"kind 'test'.*needs a 'scorecard'"):
        read(path, "scorecard")


@pytest.mark.parametrize(
    ("heading", "cause"),
    [
        ({"version": FORMAT_VERSION + 1}, "Upgrade tabtrust"),
        ({"version": "one"}, "damaged"),
        ({"format": "another"}, "not a tabtrust model"),
    ],
)
def test_a_heading_that_is_not_ours_is_refused(heading, cause, path):
    rewrite(path, "model.json", lambda packed: json.dumps(json.loads(packed) | heading))
    with pytest.raises(InputError, match=cause):
        read(path)


def test_a_cut_file_is_called_damaged(path):
    whole = path.read_bytes()
    for length in range(0, len(whole), 7):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match="damaged"):
            read(path)


@pytest.mark.parametrize("bits", [0x01, 0x06, 0xFF])
def test_a_changed_byte_is_noticed_or_harmless(bits, path):
    whole = path.read_bytes()
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ bits]) + whole[at + 1 :])
        try:
            assert read(path) == SAVED
        except InputError as error:
            assert "damaged" in str(error)


def test_an_array_of_objects_is_never_unpickled(path):
    pickled = io.BytesIO()
    np.save(pickled, np.array([{}]), allow_pickle=True)
    rewrite(path, "w.npy", lambda _: pickled.getvalue())
    with pytest.raises(InputError, match="damaged"):
        read(path)


@pytest.mark.parametrize("shape", [b"(9,)", b"(2, "])
def test_an_array_with_a_false_header_is_called_damaged(shape, path):
    rewrite(path, "w.npy", lambda packed: packed.replace(b"(2,)", shape))
    with pytest.raises(InputError, match="damaged"):
        read(path)
