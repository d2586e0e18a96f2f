"""On whose behalf something is done, judged from the stack."""

import os
from collections.abc import Iterator
from enum import Enum, auto
from types import FrameType

from oloproof.cache.tracking.places import LIBRARIES, OURS, is_standard, package_of
from oloproof.systems.recorder import in_case

_SYSTEMS = tuple(os.path.join(folder, "systems", "") for folder in OURS)
_LOADERS = tuple(folder + file for folder in _SYSTEMS for file in ("loading.py", "building.py"))
_CAPTURE = tuple(os.path.join(folder, "capture", "") for folder in OURS)
_IMPORT_WATCHER = tuple(os.path.join(folder, "hooks", "__init__.py") for folder in _CAPTURE)
_IMPORTING = "<frozen importlib._bootstrap"
_INSPECTING = tuple(
    f"{os.sep}{name}"
    for name in (f"importlib{os.sep}metadata", "importlib_metadata", "pkg_resources")
)


class Caller(Enum):
    system = auto()
    evaluator = auto()
    """A custom evaluator, in code that it does not share with the system."""
    other = auto()
    """Oloproof itself, or a library that the system does not use."""


def frames(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def file_of(frame: FrameType) -> str:
    return frame.f_code.co_filename


def standard_frames(frame: FrameType | None) -> Iterator[FrameType]:
    """The calls within the standard library that led here, innermost first."""
    while frame and is_standard(file_of(frame)):
        yield frame
        frame = frame.f_back


def first_outside_standard(frame: FrameType | None) -> str:
    return next((file for file in map(file_of, frames(frame)) if not is_standard(file)), "")


def looks_for_packages(frame: FrameType | None) -> bool:
    """Whether Python or a library is searching `sys.path`, which holds the project's folder."""
    if frame and file_of(frame).startswith(_IMPORTING):
        return True
    files = [*map(file_of, standard_frames(frame)), first_outside_standard(frame)]
    return any(part in file for file in files for part in _INSPECTING)


def asks_about_machine(frame: FrameType | None) -> bool:
    """Whether a child process is one like `uname` for `platform`, or `lscpu` for joblib."""
    modules = (str(f.f_globals.get("__name__")) for f in standard_frames(frame))
    return any(name.startswith(("platform", "uuid", "ctypes")) for name in modules) or any(
        f.f_code.co_name == "_count_physical_cores" for f in frames(frame)
    )


class Callers:
    def __init__(self) -> None:
        self.app: tuple[str, ...] = ()
        """The folders of any installed packages that are the system itself."""
        self.system_files: set[str] = set()
        self.packages: set[str] = set()
        """Those that the system or its evaluators use."""
        self.loading_evaluator = False

    def is_project(self, file: str) -> bool:
        if not file or file.startswith("<frozen"):
            return False
        return file.startswith(self.app) or not file.startswith(LIBRARIES)

    def is_project_call(self, frame: FrameType | None) -> bool:
        """The project's code is the caller, directly or through the standard library."""
        return self.is_project(first_outside_standard(frame))

    def who(self, frame: FrameType | None) -> Caller:
        if frame and file_of(frame).startswith(OURS) and not file_of(frame).startswith(_SYSTEMS):
            return Caller.other
        project, packages, importing = list[str](), set[str | None](), False
        for file in map(file_of, frames(frame)):
            if file.startswith(OURS):
                own_import = importing and not project and file not in _IMPORT_WATCHER
                if file.startswith(_CAPTURE) and not own_import:
                    continue  # it only passes the app's call on
                return self._called_from(file, project, importing=importing)
            if self.is_project(file):
                if in_case():
                    return Caller.system
                project.append(file)
            elif not is_standard(file):
                packages.add(package_of(file))
            importing |= file.startswith(_IMPORTING)
        # A thread or a task that none of our code started.
        foreign = packages and self.packages.isdisjoint(packages)
        return Caller.other if foreign and not (project or in_case()) else Caller.system

    def _called_from(self, ours: str, project: list[str], *, importing: bool) -> Caller:
        """`ours` is the nearest of our files on the stack, and `project` the user's before it."""
        if ours.startswith(_LOADERS):
            for_system = not self.loading_evaluator
        elif project:
            for_system = ours.startswith(_SYSTEMS)
        else:
            by_system = in_case() and (ours.startswith(_SYSTEMS) or not importing)
            return Caller.system if by_system else Caller.other
        shared = not self.system_files.isdisjoint(project)
        return Caller.system if for_system or shared else Caller.evaluator
