"""Memory that a run shares with its supervisor, to show which calls are in flight.

Native code that holds the GIL stops every thread of the run, including the one that enforces
time-outs. The supervisor can still read this board, find that call and have it given up.
"""

from mmap import mmap
from struct import Struct
from threading import get_native_id
from typing import ClassVar

_BEATS, _EXIT_CODE, _RUN, _SPENT = 0, 1, slice(8, 72), 72
_SPENDING = Struct("qqd")
_SLOT, _THREAD = Struct("qqd"), Struct("q")
_EMPTY_SLOT = bytes(_SLOT.size)
_FIRST_SLOT = _SPENT + _SPENDING.size
BOARD_BYTES = _FIRST_SLOT + _SLOT.size * 16_384

PostedCall = tuple[int, int, float]
"""A call's key, the native id of the thread that runs it (0 while it awaits), and its deadline."""


class CallBoard:
    """It outlasts a frozen process, so the one that replaces it finds `run` and `spent` here."""

    inherited: ClassVar["CallBoard | None"] = None
    """The board of this process, if it has a supervisor."""

    def __init__(
        self,
        memory: mmap,
        given_up: frozenset[int] = frozenset(),
        crashed: frozenset[int] = frozenset(),
    ) -> None:
        self.memory = memory
        self.given_up = given_up
        """The keys of the calls that froze an earlier process. They are not made again."""
        self.crashed = crashed
        """Those that were running when an earlier process crashed. If there are any, this process
        only records them as errors, so that no rerun gives them a second chance."""
        self.free_offsets: list[int] = []
        self._unused_offsets = iter(range(_FIRST_SLOT, BOARD_BYTES, _SLOT.size))

    @property
    def beats(self) -> int:
        """A counter that keeps changing for as long as Python code can run."""
        return self.memory[_BEATS]

    def beat(self) -> None:
        self.memory[_BEATS] = (self.beats + 1) % 256

    @property
    def exit_code(self) -> int | None:
        """None until the command has finished."""
        stored = self.memory[_EXIT_CODE]
        return stored - 1 if stored else None

    @exit_code.setter
    def exit_code(self, code: int) -> None:
        self.memory[_EXIT_CODE] = code + 1

    @property
    def run(self) -> str:
        """The id of the run that has started, or an empty string."""
        return self.memory[_RUN].rstrip(b"\0").decode()

    @run.setter
    def run(self, run: str) -> None:
        self.memory[_RUN] = run.encode().ljust(_RUN.stop - _RUN.start, b"\0")

    @property
    def spent(self) -> tuple[int, int, float]:
        """The calls, tokens and dollars that count against the budget."""
        return _SPENDING.unpack_from(self.memory, _SPENT)

    @spent.setter
    def spent(self, spent: tuple[int, int, float]) -> None:
        _SPENDING.pack_into(self.memory, _SPENT, *spent)

    def take_slot(self) -> "CallSlot | None":
        """A place for the calls of the present thread, or None if the board is full."""
        try:
            offset = self.free_offsets.pop()
        except IndexError:
            offset = next(self._unused_offsets, 0)
        return CallSlot(self, offset) if offset else None

    def calls(self) -> list[PostedCall]:
        return [call for call in _SLOT.iter_unpack(self.memory[_FIRST_SLOT:]) if call[2]]

    def clear_all(self) -> None:
        self.memory[_FIRST_SLOT:] = bytes(BOARD_BYTES - _FIRST_SLOT)


class CallSlot:
    """Where one worker thread shows the call that it is making."""

    def __init__(self, board: CallBoard, offset: int) -> None:
        self._board, self._memory, self._offset = board, board.memory, offset
        self._thread, self._given_up = get_native_id(), board.given_up
        self._place = slice(offset, offset + _SLOT.size)

    def post(self, key: int, deadline: float) -> bool:
        """False if the call has been given up, and must not be made."""
        if self._given_up and key in self._given_up:
            return False
        _SLOT.pack_into(self._memory, self._offset, key, self._thread, deadline)
        return True

    def move_to(self, thread: int) -> None:
        """An async call runs on the event loop's thread, and on none (0) while it awaits."""
        _THREAD.pack_into(self._memory, self._offset + _THREAD.size, thread)

    def clear(self) -> None:
        self._memory[self._place] = _EMPTY_SLOT

    def release(self) -> None:
        self.clear()
        self._board.free_offsets.append(self._offset)
