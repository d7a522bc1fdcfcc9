"""Writing files so that a failure leaves nothing half written and no input is overwritten."""

import hashlib
import json
import os
import re
import secrets
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tabtrust.addresses import Address, address_of
from tabtrust.errors import InputError

if sys.platform != "win32":
    import fcntl

FilePath = str | os.PathLike[str]
Writer = Callable[[Path], object]
Writers = Mapping[Any, "Writer | DatabaseWriter"]
"""By the `Path` of a file, or the `Address` of a table, a database or a package's descriptor."""

_OTHER_FORMATS = re.compile(
    r"\.(csv|tsv|txt|md|json|jsonl|ndjson|xml|ya?ml|toml|html?|pdf|docx?|png|svg"  # text and pages
    r"|xls[xmb]?|ods|parquet|pq|arrow|feather|ipc|orc|avro|sav|zsav|dta|sas7bdat|xpt"  # tables
    r"|sql|db|sqlite3?|duckdb|py|ipynb|r|sas|js|java|jar|c|cpp"  # databases and code
    r"|pkl|pickle|joblib|dill|skops|onnx|pmml|pfa|rds|rda|rdata|mat|npy|npz|h5|hdf5|keras"  # models
    r"|pt|pth|pb|tflite|safetensors|mlmodel|cbm|ubj|gz|tgz|bz2|xz|zst|tar|7z)",  # and packed files
    re.IGNORECASE,
)
_TAG = "[0-9a-f]" * 12
_IN_USE = PermissionError if sys.platform == "win32" else BlockingIOError
_PROBE_BYTES = 2**16
"""More than a block of any common disk, so that writing it needs new space."""


def require_file(path: FilePath) -> Path:
    """Return `path` if it is a file that can be read."""
    file = Path(path)
    with _explaining(file, "read"):
        if file.is_dir():
            raise InputError(f"{file} is a folder. Give the path of a file.")
        if not file.exists():
            raise InputError(f"{file} does not exist. Check the path.")
    if not file.is_file() or not os.access(file, os.R_OK):
        raise InputError(f"{file} is not a readable file. Check its permissions, or save a copy.")
    return file


def paths_among(*inputs: object) -> tuple[Path, ...]:
    """The inputs that are files. A result keeps these, and must never keep a table itself.

    A table in a database has a path too, as `Address` spells it: with no password and no query.
    """
    given = (address_of(each) or each for each in inputs)
    return tuple(
        Path(each) if isinstance(each, Address) and each.url else Path(each).absolute()
        for each in given
        if isinstance(each, str | os.PathLike)
    )


def digest_of(path: Path) -> str:
    """The SHA-256 of a file, or of the names and digests of the files in a folder."""
    if path.is_dir():
        files = sorted(each for each in path.rglob("*") if each.is_file())
        lines = (f"{digest_of(each)}  {each.relative_to(path).as_posix()}\n" for each in files)
        return hashlib.sha256(os.fsencode("".join(lines))).hexdigest()
    with _explaining(path, "read"), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_outputs(outputs: Iterable[FilePath | None], inputs: Sequence[Path] = ()) -> None:
    """Refuse outputs that cannot be written, or that would replace an input or each other."""
    earlier: list[Path] = []
    given = [output for output in outputs if output is not None]
    tables = [each for each in given if isinstance(each, Address) and not _is_package(each)]
    databases, packages = _databases_for(tables, inputs), _packages_among(given)
    inputs = [file for source in inputs for file in _files_of(source)]
    for path in (*databases, *(Path(each) for each in given if each not in tables)):
        if any(_same_file(path, source) for source in inputs):
            raise InputError(f"{path} is an input, and would be overwritten. Choose another name.")
        if any(_real(source) in _real(path).parents for source in inputs):
            raise InputError(f"{path} is inside a folder that is an input. Choose another folder.")
        if any(_same_file(path, other) for other in earlier):
            raise InputError(f"{path} is named for two outputs. Give each its own name.")
        with _explaining(path, "written"):
            if path.exists() and not path.is_file():
                raise InputError(
                    f"{path} is not an ordinary file. Give the name of a file to write."
                )
            folder = min(new := _new_folders(path, packages), default=_real(path)).parent
            if not folder.is_dir():
                absent = folder if new else path.parent
                raise InputError(f"The folder {absent} does not exist. Create it first.")
        if not os.access(folder, os.W_OK):
            raise InputError(f"The folder {path.parent} is not writable. Choose another.")
        earlier.append(path)


def _is_package(output: object) -> bool:
    return isinstance(output, Address) and output.store == "Data Package"


def _packages_among(outputs: Iterable[FilePath]) -> list[Path]:
    """The folders of those that are Data Packages."""
    return [_real(Path(each).parent) for each in outputs if _is_package(each)]


def _new_folders(path: Path, packages: Sequence[Path]) -> list[Path]:
    """Those to make for a file, outermost first. Only a package's own are ever made."""
    above = reversed(_real(path).parents)
    return [each for each in above if any(map(each.is_relative_to, packages)) and not each.exists()]


def _databases_for(tables: Sequence[Address], inputs: Sequence[Path]) -> list[Path]:
    """The files that these tables go into. A database that is an input is only ever read."""
    sources, files = [address for each in inputs if (address := address_of(each))], []
    for at, table in enumerate(tables):
        if any(_same_database(table, source) for source in sources):
            raise InputError(
                f"{table.place} is an input, and is only read. Write into another database."
            )
        beside = [other for other in tables[:at] if _same_database(table, other)]
        if any(other.part.lower() == table.part.lower() for other in beside):
            raise InputError(f"{table} is named for two outputs. Give each its own name.")
        files += [] if beside or table.url else [Path(table.place)]
    return files


def _same_database(first: Address, second: Address) -> bool:
    if "PostgreSQL" in (first.store, second.store):
        return first.is_beside(second)
    return _same_file(Path(first.place), Path(second.place))


def _files_of(source: Path) -> list[Path]:
    """Those that hold an input. A Data Package has its descriptor and all that it names."""
    address = address_of(source)
    if address is None or address.url:
        return [] if address else [source]
    files = [Path(address.place)]
    # A descriptor of the wrong form gets its message when it is read.
    with suppress(InputError, AttributeError, TypeError):
        for entry in (
            read_json(files[0]).get("resources") if address.store == "Data Package" else ()
        ):
            for named in map(entry.get, ("path", "schema", "dialect")):
                names = named if isinstance(named, list) else [named]
                files += [files[0].parent / each for each in names if isinstance(each, str)]
    return files


def check_model_name(path: FilePath) -> None:
    """Refuse a name that promises another format."""
    if _OTHER_FORMATS.fullmatch(suffix := Path(path).suffix):
        raise InputError(
            f"A model is written in tabtrust's own format, not as {suffix}. "
            f"Name it {Path(path).with_suffix('.model')} instead of {path}."
        )


def write_together(writers: Writers) -> None:
    """Let each writer fill a temporary file or a transaction, then put them all into place."""
    check_outputs(writers)
    staged: dict[Path, Path] = {}
    begun: dict[Address, Any] = {}
    with ExitStack() as stack, ExitStack() as transactions:
        for path, write in writers.items():
            if isinstance(write, DatabaseWriter):
                first = next((each for each in begun if _same_database(each, path)), path)
                if first not in begun:
                    new = _new_database(path, write.confidential, stack, staged)
                    begun[first] = transactions.enter_context(write.begin(new))
                    if new and write.confidential:
                        new.chmod(0o600)
                write.fill(begun[first])
                continue
            target, confidential = _real(path), isinstance(write, Confidential)
            with _explaining(path, "written"):
                for folder in _new_folders(path, _packages_among(writers)):
                    folder.mkdir()
                    stack.callback(_remove_if_empty, folder)
                draft = stack.enter_context(_draft_in(target.parent, target.name, confidential))
                # A file that its owner has locked down stays locked down.
                mode = target.stat().st_mode & 0o777 | 0o200 if target.exists() else 0o666
                draft.touch(0o600 if confidential else mode)
                _fill(draft, write, path)
                with draft.open("rb+") as written:
                    os.fsync(written.fileno())
                # A stored model can be rewritten, to forget someone, whatever it is called.
                if _is_model(draft) and not _is_model(target):
                    check_model_name(path)
            staged[draft] = target
        # A commit is likelier to fail than a rename, so it comes first.
        transactions.close()
        for draft, target in staged.items():
            with _explaining(target, "written"):
                draft.replace(target)
            _settle(target.parent)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _new_database(
    table: Address, confidential: bool, stack: ExitStack, staged: dict[Path, Path]
) -> Path | None:
    """A draft for the database's file, if it is yet to be made. Its journal stays beside that."""
    target = _real(Path(table.place))
    if table.url or target.exists():
        return None
    with _explaining(target, "written"):
        draft = stack.enter_context(_draft_in(target.parent, target.name, confidential))
        draft.touch()
        staged[new := working_folder(draft) / target.name] = target
    return new


def working_folder(draft: Path) -> Path:
    """A private folder for a writer's working files. It goes with the draft, even after a kill."""
    (folder := draft.with_suffix(".work")).mkdir(0o700)
    return folder


@dataclass(frozen=True)
class Confidential:
    """A writer whose file only its owner can read."""

    write: Writer

    def __call__(self, path: Path) -> object:
        path.chmod(0o600)
        return self.write(path)


@dataclass(frozen=True)
class DatabaseWriter:
    """`begin` opens a transaction, in a draft if it is given one, and commits it on leaving.

    `fill` writes a table there. A new file that is `confidential` is for its owner alone.
    """

    begin: Callable[[Path | None], AbstractContextManager[Any]]
    fill: Callable[[Any], None]
    confidential: bool = False


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Wait for any other run that is changing this file. A killed one lets go at once."""
    from filelock import FileLock

    real = _real(path)
    lock = FileLock(name := real.with_name(f".{real.name}.lock"))
    with _explaining(name, "locked"):
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def read_json(path: FilePath) -> Any:
    """The content of a JSON file."""
    content = require_file(path).read_bytes()
    try:
        return json.loads(content)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {error.lineno}, column {error.colno} is not valid JSON: {error.msg}. "
            "Check the commas and quotes there."
        ) from None
    except (ValueError, RecursionError):
        raise InputError(f"{path} is not a JSON file in UTF-8. Save it as one.") from None


def make_folder(path: Path) -> None:
    """Create a folder, and any above it, unless it is there."""
    with _explaining(path, "made a folder"):
        path.mkdir(parents=True, exist_ok=True)


def text_writer(text: str) -> Writer:
    """A writer of `text` as UTF-8."""
    return lambda path: path.write_text(text, encoding="utf-8")


@contextmanager
def _explaining(path: Path, verb: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = error.strerror or str(error)
        raise InputError(
            f"{path} could not be {verb} ({reason}). Check the path and the disk, and try again."
        ) from None


@contextmanager
def _draft_in(folder: Path, name: str, confidential: bool) -> Iterator[Path]:
    """An unused path for a draft of the file `name`. The folder's abandoned drafts are removed.

    A draft has an empty lock file beside it, which its run holds from before the draft exists until
    after it is gone. The system releases the lock however the run ends, so a draft whose lock is
    free is abandoned. A lock on the draft itself would shut out its writer on a network share.

    A `confidential` file's own must go: they may hold what its new version is to be rid of.
    """
    stem = f".tabtrust-{hashlib.sha256(os.fsencode(name)).hexdigest()[:12]}"
    for other in folder.glob(f".tabtrust-{_TAG}-{_TAG}.part"):
        try:
            _remove_if_abandoned(other)
        except OSError:
            if confidential and other.name.startswith(stem):
                raise
    draft = folder / f"{stem}-{secrets.token_hex(6)}.part"
    lock = draft.with_suffix(".lock")
    try:
        with lock.open("xb") as held:
            if sys.platform != "win32":
                # Where the disk has no locks, nobody can show that the draft is abandoned either.
                with suppress(OSError):
                    fcntl.flock(held, fcntl.LOCK_EX)
            try:
                yield draft
            finally:
                _remove(draft)
    finally:
        with suppress(OSError):
            lock.unlink()


def _remove_if_abandoned(draft: Path) -> None:
    lock = draft.with_suffix(".lock")
    if not _is_held(lock):
        _remove(draft)
        lock.unlink(missing_ok=True)


def _remove(draft: Path) -> None:
    shutil.rmtree(draft.with_suffix(".work"), ignore_errors=True)
    draft.unlink(missing_ok=True)


def _is_held(lock: Path) -> bool:
    try:
        if sys.platform == "win32":
            # Windows refuses to remove a file that any process has open.
            lock.unlink()
        else:
            with lock.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except _IN_USE:
        return True
    return False


def _fill(draft: Path, write: Writer, path: Path) -> None:
    """A writer also reads inputs and uses working space, and their failures are not the draft's."""
    try:
        write(draft)
    except OSError as error:
        reason = error.strerror or str(error)
        if isinstance(error.filename, str | os.PathLike) and Path(error.filename) != draft:
            raise InputError(
                f"{error.filename} could not be used ({reason}), so {path} was not written. "
                "Check that file and its disk, and try again."
            ) from None
        if _has_room(draft):
            raise InputError(
                f"{path} was not written ({reason}), though its own disk has room. Check the "
                f"inputs, and the temporary folder {tempfile.gettempdir()}: TMPDIR sets another."
            ) from None
        raise


def _has_room(draft: Path) -> bool:
    """An error in writing to an open file does not name the file, so the draft is tried."""
    with suppress(OSError):
        with draft.open("ab") as file:
            file.write(os.urandom(_PROBE_BYTES))
            file.flush()
            os.fsync(file.fileno())
        return True
    return False


def _is_model(path: Path) -> bool:
    """Whether it is a zip whose first member is a model's document, as `archive` writes them."""
    with suppress(OSError), path.open("rb") as file:
        start = file.read(40)
        return start.startswith(b"PK") and start.endswith(b"model.json")
    return False


def _settle(folder: Path) -> None:
    """Make a rename outlast a power cut, where the system can."""
    with suppress(OSError):
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


def _real(path: Path) -> Path:
    """Unlike `Path.resolve`, this does not raise on a loop of links."""
    return Path(os.path.realpath(path))


def _same_file(first: Path, second: Path) -> bool:
    try:
        return first.samefile(second)
    except OSError:
        return _real(first) == _real(second)
