import errno
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tabtrust import InputError
from tabtrust.files import Confidential, check_outputs, require_file, text_writer, write_together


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


def python(script):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    imports = "from pathlib import Path; from tabtrust.files import *\n"
    return subprocess.Popen([sys.executable, "-c", imports + script], text=True, **pipes)


PAUSING = """
def pause(draft):
    draft.write_text("real rows")
    print(flush=True)
    input()
write_together({Path("a.csv"): text_writer("more rows"), Path("b.csv"): Confidential(pause)})
"""


@pytest.mark.usefixtures("folder")
def test_the_drafts_of_a_killed_run_go_when_anything_is_next_written_there():
    Path(".mine.part").write_text("not ours")
    with python(PAUSING) as killed:
        killed.stdout.readline()
        killed.send_signal(signal.SIGKILL)
    assert "real rows" in listing().values()
    write_together({Path("other.csv"): text_writer("new")})
    assert listing() == {".mine.part": "not ours", "other.csv": "new"}


@pytest.mark.parametrize("ending", ["None", "os.kill(os.getpid(), 9)"])
def test_a_writers_working_files_go_with_its_draft(ending, old):
    writer = f"lambda draft: ((working_folder(draft) / 'rows').touch(), {ending})"
    with python(f"import os; write_together({{Path('old.csv'): {writer}}})") as run:
        assert run.communicate() == ("", "")
    write_together({old: text_writer("new")})
    assert listing() == {"old.csv": "new"}


def test_a_draft_without_a_lock_is_abandoned(old):
    Path(".tabtrust-0123456789ab-ba9876543210.part").write_text("real rows")
    write_together({old: text_writer("new")})
    assert listing() == {"old.csv": "new"}


@pytest.mark.usefixtures("folder")
def test_the_drafts_of_a_live_run_stay():
    with python(PAUSING) as live:
        live.stdout.readline()
        write_together({Path("b.csv"): Confidential(text_writer("in between"))})
        assert live.communicate("\n") == ("", "")
    assert listing() == {"a.csv": "more rows", "b.csv": "real rows"}


@pytest.mark.usefixtures("folder")
def test_a_run_spares_its_own_drafts():
    write_together({Path("a.csv"): lambda _: write_together({Path("b.csv"): text_writer("b")})})
    assert listing() == {"a.csv": "", "b.csv": "b"}


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize("named", [None, "elsewhere/input.csv"])
def test_another_files_failure_is_not_blamed_on_the_output(named):
    def fail(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), named)

    with pytest.raises(InputError) as caught:
        write_together({Path("new.csv"): fail})
    assert (named or f"temporary folder {tempfile.gettempdir()}") in str(caught.value)
    assert "new.csv was not written" in str(caught.value)
    assert not listing()


@pytest.mark.usefixtures("folder")
def test_an_output_that_cannot_grow_is_blamed():
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))\n"
    with python(limit + "write_together({Path('a.csv'): text_writer('x' * 10**7)})") as run:
        assert "a.csv could not be written (File too large)" in run.communicate()[1]
    assert not listing()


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
