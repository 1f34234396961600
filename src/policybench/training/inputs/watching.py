"""The hooks that note what a user's code reads and writes in this process.

Python announces most of it in audit events. The rest is seen by wrapping a few functions. The hooks
are installed on first use, so a built-in algorithm on one of Gymnasium's tasks never pays for them.
"""

import fcntl
import functools
import glob
import importlib.util
import math
import os
import pickle
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import ExtensionFileLoader, SourceFileLoader
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import IO, Any

from policybench.training.inputs import callers, contents, mujoco_files
from policybench.training.inputs.callers import Role
from policybench.training.inputs.journal import Journal, ModuleText, report

# Gymnasium imports these itself, and its version does not settle theirs.
SIMULATORS = ("Box2D", "mujoco")
_SYSTEM_FOLDERS = ("/etc/", "/lib/", "/proc/", "/sys/", "/usr/lib/", "/usr/share/")
_CLOCK_TICK = 10_000_000  # in nanoseconds; the times of files can lag by this much
_SWEEPS = ("__iter__", "__or__", "copy")  # the methods of `os.environ` that read every variable
_NO_DESCRIPTOR = -1  # a path is relative to the working directory, and not to an open folder

Observer = Callable[..., None]


class InputWatch:
    """Has a method for each kind of event, which takes the calling frame and the arguments."""

    def __init__(self, read_task_source: Callable[[Path], bytes] | None) -> None:
        self.of_task = read_task_source is not None
        self._read_source = read_task_source or Path.read_bytes
        self._news: list[Journal] = []
        self._stamps: dict[str, contents.Stamp | None] = {}  # of each file when it was last read
        self._noted: set[tuple[str, ...]] = set()
        self._process = os.getpid()
        self._from_children: IO[bytes] | None = None  # forked processes append their news to this
        self._read_up_to = 0
        self._first_program_at = math.inf  # when the user's code first started another program

    def opened(self, frame: FrameType, file: Any, mode: Any, flags: int) -> None:
        if (path := _path_of(file)) and callers.file_is_for_user(frame):
            stamp = contents.stamp_of(path)
            # `tempfile` opens a whole folder for writing, and O_EXCL leaves an existing file alone.
            if stamp and (not stamp.is_regular or flags & os.O_EXCL):
                return
            is_replaced = flags & (os.O_TRUNC | os.O_EXCL | os.O_APPEND)
            if flags & os.O_ACCMODE != os.O_WRONLY and not is_replaced:
                self._read(path)
            if flags & os.O_ACCMODE != os.O_RDONLY:
                self._write(path)

    def opened_database(self, frame: FrameType, file: Any) -> None:
        if isinstance(file, str) and file.startswith("file:"):
            file = file.removeprefix("file:").partition("?")[0]
        self.opened(frame, file, None, os.O_RDWR)

    def looked_up(self, frame: FrameType, file: Any = None, *_: Any, **options: Any) -> None:
        path = _path_of(file)
        if path and path not in self._stamps and callers.file_is_for_user(frame):
            if contents.stamp_of(path) is None:
                self._read(path)  # the code may act otherwise once the file exists
            elif self._is_new("mentioned", path):
                self._report(Journal(mentioned={path}))

    def changed(self, frame: FrameType, file: Any, base_folder: int = _NO_DESCRIPTOR) -> None:
        path = _path_of(file) if base_folder == _NO_DESCRIPTOR else None
        if path and callers.file_is_for_user(frame):
            self._write(path)

    def renamed(self, frame: FrameType, old: Any, new: Any, old_base: int, new_base: int) -> None:
        self.changed(frame, old, old_base)
        self.changed(frame, new, new_base)

    def made_folder(self, frame: FrameType, folder: Any, _mode: int, base_folder: int) -> None:
        if (path := _path_of(folder)) and contents.stamp_of(path) is None:
            self.changed(frame, path, base_folder)

    def saved(
        self, frame: FrameType, _object: Any = None, f: Any = None, *_: Any, **o: Any
    ) -> None:
        """`torch.save` opens its file in C++."""
        self.changed(frame, f)

    def mapped(self, frame: FrameType, filename: Any = None, *_: Any, **options: Any) -> None:
        """So does `torch.from_file`."""
        self.opened(frame, filename, None, os.O_RDONLY)

    def listed(self, frame: FrameType, folder: Any) -> None:
        module = str(frame.f_globals.get("__name__"))
        # A search by pattern has an event of its own, which says more.
        in_search = module == "glob" or (
            module.startswith("pathlib") and frame.f_code.co_name != "iterdir"
        )
        if not in_search:
            self.searched(frame, "." if folder is None else folder, "*")

    def globbed(self, frame: FrameType, pattern: Any, _recursive: bool, root: Any, _: Any) -> None:
        parts = Path(os.fsdecode(root or ""), os.fsdecode(pattern)).parts
        fixed = next((i for i, part in enumerate(parts) if glob.has_magic(part)), len(parts) - 1)
        self.searched(frame, Path(*parts[:fixed]), "/".join(parts[fixed:]))

    def searched_below(self, frame: FrameType, folder: Any, pattern: str) -> None:
        self.searched(frame, folder, f"**/{pattern}")

    def searched(self, frame: FrameType, folder: Any, pattern: str) -> None:
        path = _path_of(folder)
        if path and callers.file_is_for_user(frame) and self._is_new("listing", path, pattern):
            self._report(Journal(listings={path: {pattern: contents.listing(path, pattern)}}))

    def started_program(self, frame: FrameType, program: Any, arguments: Any, *_: Any) -> None:
        words = [program, *([arguments] if isinstance(arguments, str | bytes) else arguments)]
        self.ran_command(frame, " ".join(os.fsdecode(word) for word in words if word))

    def ran_command(self, frame: FrameType, command: Any) -> None:
        if callers.caller(frame) in (Role.USER, Role.PACKAGE):
            self._first_program_at = min(self._first_program_at, time.time_ns() - _CLOCK_TICK)
            words = os.fsdecode(command).replace("=", " ").split()
            paths = {path for word in words if (path := _path_of(word.strip("'\"<")))}
            files = {path for path in paths if contents.stamp_of(path)}
            self._report(Journal(mentioned=files, ran_native_code=True))

    def loaded_library(self, frame: FrameType, file: Any) -> None:
        path = _path_of(file)
        if path and contents.stamp_of(path) and callers.file_is_for_user(frame):
            self._read(path)
            self._report(Journal(ran_native_code=True))

    def loaded_model(self, frame: FrameType, *arguments: Any, **options: Any) -> None:
        """The first argument of each of MuJoCo's loaders is a path or the XML itself."""
        source = str(next(iter((*arguments, *options.values()))))
        if "<" in source:
            files = mujoco_files.files_named_in(source, Path.cwd())
        else:
            files = mujoco_files.files_of_model(Path(source).absolute())
        for path in filter(None, map(_path_of, files)):
            self._read(path)

    def read_variable(self, frame: FrameType, _environment: Any, key: Any) -> None:
        name = os.fsdecode(key)
        if ("variable", name) in self._noted or contents.is_session_variable(name):
            return
        role = callers.caller(frame)
        # An installed package counts only for the variables that it asks for by name.
        is_sweep = name == contents.ALL_VARIABLES or frame.f_code.co_name in _SWEEPS
        if (role == Role.USER or (role == Role.PACKAGE and not is_sweep)) and not _starts_program(
            frame
        ):
            self._noted.add(("variable", name))
            self._report(Journal(variables={name: contents.variable_digest(name)}))

    def listed_variables(self, frame: FrameType, environment: Any) -> None:
        self.read_variable(frame, environment, contents.ALL_VARIABLES)

    def set_variable(self, frame: FrameType, _environment: Any, key: Any, *_: Any) -> None:
        contents.keep_variable_digest(os.fsdecode(key))

    def imported(self, frame: FrameType, loader: Any, module: ModuleType) -> None:
        name, file, importer = loader.name, Path(loader.path).absolute(), callers.importer(frame)
        package = name.partition(".")[0]
        if callers.is_harness(name):  # identity.py follows the imports of `training` by itself
            is_own = importer == Role.USER and not name.startswith("policybench.training")
        else:
            is_own = package == "policybench" or not callers.is_installed(file)
        if is_own and not callers.is_standard(file):
            if isinstance(loader, SourceFileLoader):
                self._read_module(str(file), name)
            else:
                self._read(str(file))
                self._report(Journal(ran_native_code=True))
        elif callers.is_installed(file) and package != "policybench":
            # In a task's process, it is the harness that imports an installed task.
            wanted = importer in (Role.USER, Role.PACKAGE) or package in SIMULATORS
            wanted |= self.of_task and importer == Role.HARNESS
            if (
                wanted
                and package not in callers.LOGGING_LIBRARIES
                and self._is_new("library", package)
            ):
                self._report(Journal(libraries={package: str(file)}))

    def _is_new(self, *event: str) -> bool:
        is_new = event not in self._noted
        self._noted.add(event)
        return is_new

    def _read(self, path: str) -> None:
        stamp = contents.stamp_of(path)
        if (path in self._stamps and self._stamps[path] == stamp) or (
            "written",
            path,
        ) in self._noted:
            return
        self._stamps[path] = stamp
        if stamp and not stamp.is_regular:
            return
        if stamp and path.endswith(".py"):
            self._read_module(path, Path(path).stem, whole=True)
        elif stamp and stamp.modified >= self._first_program_at:
            self._write(path)  # it is taken to be that program's output
        else:
            self._report(Journal(files={path: contents.file_digest(path)}))

    def _read_module(self, path: str, name: str, whole: bool = False) -> None:
        text = importlib.util.decode_source(self._read_source(Path(path)))
        module = ModuleText(name, text, of_task=self.of_task and not whole)
        self._report(Journal(modules={os.path.normpath(path): module}))

    def _write(self, path: str) -> None:
        if self._is_new("written", path):
            self._report(Journal(written={path}))

    def _report(self, news: Journal) -> None:
        if os.getpid() == self._process:
            self._news.append(news)
        elif self._from_children:
            os.write(self._from_children.fileno(), pickle.dumps(news))

    def prepare_fork(self) -> None:
        if self._from_children is None:
            self._from_children = tempfile.TemporaryFile()  # noqa: SIM115
            fcntl.fcntl(self._from_children, fcntl.F_SETFL, os.O_APPEND)

    def take_news(self) -> list[Journal]:
        """What has happened since the last call, here and in the processes forked from here."""
        if file := self._from_children:
            with suppress(EOFError, pickle.UnpicklingError):
                while True:
                    file.seek(self._read_up_to)
                    self._news.append(pickle.load(file))
                    self._read_up_to = file.tell()
        news, self._news = self._news, []
        return news


def _starts_program(frame: FrameType | None) -> bool:
    """`subprocess` copies every variable, which says nothing about what the program reads."""
    while frame and frame.f_code.co_filename.startswith("<frozen"):
        frame = frame.f_back
    return frame is not None and frame.f_globals.get("__name__") == "subprocess"


def _path_of(file: Any) -> str | None:
    """The absolute path, unless this is a descriptor or belongs to the operating system."""
    if not isinstance(file, str | bytes | os.PathLike):
        return None
    path = os.path.abspath(os.fsdecode(file))  # noqa: PTH100
    is_system = path.startswith(_SYSTEM_FOLDERS) or "/__pycache__/" in path
    return None if is_system else path


_AUDITED: dict[str, Observer] = {
    "open": InputWatch.opened,
    "sqlite3.connect": InputWatch.opened_database,
    "os.remove": InputWatch.changed,
    "os.rename": InputWatch.renamed,
    "os.mkdir": InputWatch.made_folder,
    "os.listdir": InputWatch.listed,
    "os.scandir": InputWatch.listed,
    "glob.glob/2": InputWatch.globbed,
    "pathlib.Path.glob": InputWatch.searched,
    "pathlib.Path.rglob": InputWatch.searched_below,
    "subprocess.Popen": InputWatch.started_program,
    "os.system": InputWatch.ran_command,
    "ctypes.dlopen": InputWatch.loaded_library,
}
# The functions to wrap in each library, once it has been imported.
_WRAPPED: dict[str, dict[str, Observer]] = {
    "os": {
        "stat": InputWatch.looked_up,
        "access": InputWatch.looked_up,
        "_Environ.__getitem__": InputWatch.read_variable,
        "_Environ.__iter__": InputWatch.listed_variables,
        "_Environ.__setitem__": InputWatch.set_variable,
        "_Environ.__delitem__": InputWatch.set_variable,
    },
    "torch": {"save": InputWatch.saved, "from_file": InputWatch.mapped},
    "mujoco": {
        "MjModel.from_xml_path": InputWatch.loaded_model,
        "MjModel.from_xml_string": InputWatch.loaded_model,
        "MjModel.from_binary_path": InputWatch.loaded_model,
        "MjSpec.from_file": InputWatch.loaded_model,
        "MjSpec.from_string": InputWatch.loaded_model,
    },
}

_watch: InputWatch | None = None
_observing: set[int] = set()  # the threads that are inside a hook, whose own reads do not count


@contextmanager
def watching(read_task_source: Callable[[Path], bytes] | None = None) -> Iterator[InputWatch]:
    """Meanwhile, note what a user's code reads and writes. At the end, that is reported.

    A task's process passes the function that gives the text of its modules.
    """
    global _watch
    _install_hooks()
    outer, _watch = _watch, InputWatch(read_task_source)
    try:
        yield _watch
    finally:
        report_news()
        _watch = outer


def report_news() -> None:
    """Bring the open journal up to date with what this process has done."""
    if _watch:
        report(*_watch.take_news())


def _observe(observer: Observer, frame: FrameType, *arguments: Any, **options: Any) -> None:
    thread = threading.get_ident()
    if _watch is None or thread in _observing:
        return
    _observing.add(thread)
    try:
        # With bad arguments, the call that we observe raises its own and better error.
        with suppress(OSError, TypeError, ValueError, SyntaxError):
            observer(_watch, frame, *arguments, **options)
    finally:
        _observing.discard(thread)


def _on_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _AUDITED and (frame := sys._getframe().f_back):
        _observe(_AUDITED[event], frame, *arguments)


def _observed(function: Callable[..., Any], observer: Observer) -> Callable[..., Any]:
    @functools.wraps(function)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        _observe(observer, sys._getframe(1), *arguments, **options)
        return function(*arguments, **options)

    return wrapper


def _wrap_library(library: ModuleType) -> None:
    for name, observer in _WRAPPED[library.__name__].items():
        class_name, _, attribute = name.rpartition(".")
        owner = getattr(library, class_name, None) if class_name else library
        if function := getattr(owner, attribute, None):
            wrapper = _observed(function, observer)
            is_static = observer is InputWatch.loaded_model
            setattr(owner, attribute, staticmethod(wrapper) if is_static else wrapper)
            # `shutil` looks a function up in these sets, to learn which options it takes.
            for support in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
                if function in support:
                    support.add(wrapper)


@functools.cache
def _install_hooks() -> None:
    sys.addaudithook(_on_audit_event)
    os.register_at_fork(before=lambda: _watch.prepare_fork() if _watch else None)
    for name in _WRAPPED.keys() & sys.modules.keys():
        _wrap_library(sys.modules[name])
    execute, read_code = SourceFileLoader.exec_module, SourceFileLoader.get_code

    def exec_module(loader: Any, module: ModuleType) -> None:
        _observe(InputWatch.imported, sys._getframe(1), loader, module)
        execute(loader, module)
        if module.__name__ in _WRAPPED:
            _wrap_library(module)

    def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        # Python's cached bytecode misses an edit that keeps the size and falls in the same second.
        file = Path(loader.path)
        is_library = callers.is_installed(file) or callers.is_standard(file)
        if _watch is None or _watch.of_task or is_library or callers.is_harness(name):
            return read_code(loader, name)
        return loader.source_to_code(loader.get_data(loader.path), loader.path)

    load_extension = _observed(ExtensionFileLoader.exec_module, InputWatch.imported)
    SourceFileLoader.exec_module = exec_module  # type: ignore[assignment, method-assign]
    SourceFileLoader.get_code = get_code  # type: ignore[assignment, method-assign]
    ExtensionFileLoader.exec_module = load_extension  # type: ignore[method-assign]
