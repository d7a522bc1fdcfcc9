import errno
from pathlib import Path

import pytest

from tabtrust import InputError
from tabtrust.files import check_outputs, require_file, text_writer, write_together


@pytest.fixture
def old(folder):
    Path("old.csv").write_text("old")
    return Path("old.csv")


def listing():
    return {path.name: path.read_text() for path in Path().iterdir()}


def test_all_files_appear_and_no_draft_is_left(old):
    write_together({old: text_writer("one"), Path("new.csv"): text_writer("two")})
    assert listing() == {"old.csv": "one", "new.csv": "two"}


@pytest.mark.parametrize(
    ("failure", "seen", "cause"),
    [
        (OSError(errno.ENOSPC, "No space left"), InputError, r"new.csv .* \(No space left\)"),
        (KeyboardInterrupt(), KeyboardInterrupt, None),
    ],
)
def test_a_failure_in_the_last_file_changes_nothing(failure, seen, cause, old):
    def fail(path):
        path.write_text("half")
        raise failure

    with pytest.raises(seen, match=cause):
        write_together({old: text_writer("one"), Path("new.csv"): fail})
    assert listing() == {"old.csv": "old"}


def test_a_private_file_stays_private(old):
    old.chmod(0o600)
    write_together({old: text_writer("new")})
    assert old.stat().st_mode & 0o777 == 0o600


def test_a_link_is_written_through(old):
    Path("link.csv").symlink_to(old)
    write_together({Path("link.csv"): text_writer("new")})
    assert Path("link.csv").is_symlink()
    assert old.read_text() == "new"


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_an_input_is_recognised_under_another_name(link, old):
    link(Path("link.csv"), old)
    with pytest.raises(InputError, match="is an input"):
        check_outputs(["link.csv"], [old.resolve()])


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize(
    ("outputs", "cause"),
    [
        (["a.csv", None, "./a.csv"], "two outputs"),
        (["."], "not an ordinary file"),
        (["nowhere/a.csv"], "folder nowhere does not exist"),
        (["a" * 300], "could not be written"),
    ],
)
def test_outputs_that_cannot_be_written_are_refused(outputs, cause):
    with pytest.raises(InputError, match=cause):
        check_outputs(outputs)


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize(
    ("path", "cause"),
    [(".", "is a folder"), ("a.csv", "does not exist"), ("a" * 300, "Check the path")],
)
def test_inputs_that_cannot_be_read_are_refused(path, cause):
    with pytest.raises(InputError, match=cause):
        require_file(path)
