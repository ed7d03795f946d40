# SPDX-License-Identifier: MIT
"""gdb commands for kgo's tasks, in a live process or a core file.

Load it with "source kgo-gdb.py". It needs no debug information: it finds the
tables of uapi/abi.h among the mappings of the device.
"""

from __future__ import annotations

import re
import struct
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, cast

import gdb
import gdb.unwinder

# BEGIN GENERATED from uapi/ by tools/gdb/abi_constants.c. Do not edit.
KGO_OFF_GS = 12713984
KGO_OFF_NAMES = 1086455808
KGO_STACK_ARENA_BITS = 36
KGO_STACK_SLOT_UNIT = 4096
KGO_STACK_GUARD = 65536
KGO_NAME_SIZE = 128
KGO_G_SIZE = 64
KGO_G_STARTED = 2
KGO_G_NAMED = 4
KGO_G_IDLE = 0
KGO_G_WAITING = 3
KGO_G_DEAD = 6
G_STATE = slice(4, 5)
G_REASON = slice(5, 6)
G_FLAGS = slice(6, 7)
G_ID = slice(8, 16)
G_FUNCTION = slice(24, 32)
G_SPAWNED_AT = slice(32, 40)
G_STACK = slice(40, 48)
STACK_TOP_SP = slice(0, 8)
STACK_TOP_FRAMES_TOP = slice(16, 24)
G_STATE_NAMES = {
    0: "-",
    1: "runnable",
    2: "running",
    3: "waiting",
    4: "syscall",
    5: "preempted",
    6: "dead",
}
WAIT_REASON_NAMES = {
    0: "sleep",
    1: "wait group",
    2: "chan send",
    3: "chan receive",
    4: "select",
    5: "mutex",
    6: "rwmutex read lock",
    7: "rwmutex write lock",
    8: "cond",
    9: "semaphore",
    10: "room in a task group",
    11: "I/O",
}
# END GENERATED

WORD_SIZE = 8

# Linux's PID_MAX_LIMIT.
FIRST_VIRTUAL_TID = 1 << 22

# The maximum distance in bytes from a task's outermost frame up to its kgo_stack_top.frames_top.
MAX_ENTRY_FRAME_OFFSET = 4096

# The bytes below the stack pointer that a leaf function may use on x86-64.
RED_ZONE_SIZE = 128

# The bit of /proc/PID/coredump_filter for shared mappings of files, such as the G table.
DUMP_MAPPED_SHARED = 0x8

PT_LOAD = 1

MAPPING_PATTERN = re.compile(r"^\s*(0x\w+)\s+0x\w+\s+(0x\w+)\s+(0x\w+)\s.*/dev/kgo\b", re.MULTILINE)
FUNCTION_PATTERN = re.compile(r"<(.+?)(\+\d+)?>$")


# The register in each word of struct arch_frame, to which a parked task's stack pointer points.
SWITCH_FRAMES: dict[str, tuple[str | None, ...]] = {
    "i386:x86-64": (None, "r15", "r14", "r13", "r12", "rbx", "rbp", "rip"),
    "aarch64": ("x29", "pc", *(f"x{n}" for n in range(19, 29)), *[None] * 10),
}
# Clears the pointer authentication code, which arm64 keeps in the upper bits of a return address.
ADDRESS_MASK = (1 << 48) - 1


def read_memory(address: int, size: int) -> bytes:
    return bytes(gdb.selected_inferior().read_memory(address, size))


def decode_integer(data: bytes) -> int:
    return int.from_bytes(data, "little")


def read_word(address: int) -> int:
    return decode_integer(read_memory(address, WORD_SIZE))


def escape_name(name: bytes) -> str:
    """Escapes a name as debugfs does."""
    return "".join(chr(c) if 32 <= c < 127 and chr(c) not in '\\"' else f"\\x{c:02x}" for c in name)


@cache
def find_function_name(address: int) -> str:
    match = FUNCTION_PATTERN.search(gdb.execute(f"output/a {address}", to_string=True) or "")
    return match[1] if match else hex(address)


@cache
def find_call_site(address: int) -> str:
    line = gdb.find_pc_line(address - 1) if address else None
    if line and line.symtab:
        return f"{line.symtab.filename}:{line.line}"
    return find_function_name(address)


@dataclass
class Task:
    id: int
    state: str
    started: bool
    name: bytes | None
    function: int
    spawned_at: int
    stack_top: int


class Tables:
    """The G table and the name table, read through the process's mappings of /dev/kgo."""

    def __init__(self) -> None:
        if not gdb.selected_inferior().pid:
            raise gdb.GdbError("There is no process or core file.")
        # The cached symbols may be those of another process.
        find_function_name.cache_clear()
        find_call_site.cache_clear()
        text = gdb.execute("info proc mappings", to_string=True) or ""
        self.mappings = sorted(
            (int(offset, 16), int(size, 16), int(start, 16))
            for start, size, offset in MAPPING_PATTERN.findall(text)
        )
        if not any(offset < KGO_OFF_GS for offset, _, _ in self.mappings):
            raise gdb.GdbError("This process has no kgo runtime.")

    def read_name(self, index: int) -> bytes | None:
        name_offset = KGO_OFF_NAMES + index * KGO_NAME_SIZE
        for offset, size, start in self.mappings:
            if offset <= name_offset < offset + size:
                return read_memory(start + name_offset - offset, KGO_NAME_SIZE).partition(b"\0")[0]
        return None

    def read_entries(self) -> Iterator[tuple[int, bytes]]:
        """Yields the index and the contents of each mapped entry of the G table."""
        for offset, size, start in self.mappings:
            if not KGO_OFF_GS <= offset < KGO_OFF_NAMES:
                continue
            try:
                chunk = read_memory(start, size)
            except gdb.MemoryError:
                raise gdb.GdbError(
                    "The table of tasks is not in this core file. "
                    'Create it with "kgo gcore", not with "gcore".'
                ) from None
            entries = (chunk[i : i + KGO_G_SIZE] for i in range(0, size, KGO_G_SIZE))
            yield from enumerate(entries, (offset - KGO_OFF_GS) // KGO_G_SIZE)

    def read_tasks(self) -> Iterator[Task]:
        for index, entry in self.read_entries():
            state, flags = decode_integer(entry[G_STATE]), decode_integer(entry[G_FLAGS])
            if not KGO_G_IDLE < state < KGO_G_DEAD:
                continue
            state_name = G_STATE_NAMES[state]
            if state == KGO_G_WAITING:
                state_name += ": " + WAIT_REASON_NAMES.get(decode_integer(entry[G_REASON]), "?")
            yield Task(
                id=decode_integer(entry[G_ID]),
                state=state_name,
                started=bool(flags & KGO_G_STARTED),
                name=self.read_name(index) if flags & KGO_G_NAMED else None,
                function=decode_integer(entry[G_FUNCTION]),
                spawned_at=decode_integer(entry[G_SPAWNED_AT]),
                stack_top=decode_integer(entry[G_STACK]),
            )


def format_task(task: Task) -> str:
    name = "" if task.name is None else f' "{escape_name(task.name)}"'
    return (
        f"task {task.id}{name}: {task.state}, {find_function_name(task.function)}(), "
        f"spawned at {find_call_site(task.spawned_at)}\n"
    )


def iterate_frames() -> Iterator[gdb.Frame]:
    frame: gdb.Frame | None = gdb.newest_frame()
    while frame:
        yield frame
        frame = frame.older()


def get_stack_pointer(frame: gdb.Frame | gdb.PendingFrame) -> int:
    return int(frame.read_register("sp"))


@contextmanager
def preserve_selection() -> Iterator[None]:
    """Restores the selected thread and frame when the context ends."""
    thread, level = gdb.selected_thread(), list(iterate_frames()).index(gdb.selected_frame())
    try:
        yield
    finally:
        thread.switch()
        list(iterate_frames())[level].select()


@dataclass
class FrameId:
    sp: gdb.Value
    pc: gdb.Value


class ParkedTaskUnwinder:
    """An unwinder that makes a parked task the caller of the thread's innermost frame.

    Setting the thread's registers would be simpler, but a core file's cannot be set.
    """

    name = "kgo"

    def __init__(self) -> None:
        self.enabled = False
        self.thread_sp = 0
        self.registers: dict[str, int] = {}

    def __call__(self, frame: gdb.PendingFrame) -> gdb.UnwindInfo | None:
        if get_stack_pointer(frame) != self.thread_sp:
            return None

        def create_value(register: str, number: int) -> gdb.Value:
            return gdb.Value(number).cast(frame.read_register(register).type)

        # A frame id with sp 0 is below any caller. Otherwise gdb might report a corrupt stack.
        info = frame.create_unwind_info(FrameId(create_value("sp", 0), frame.read_register("pc")))
        for register, number in self.registers.items():
            info.add_saved_register(register, create_value(register, number))
        # On arm64 gdb needs these masks to remove the signatures from return addresses.
        for mask in frame.architecture().registers():
            if mask.name.startswith("pauth_"):
                info.add_saved_register(mask.name, frame.read_register(mask.name))
        return info

    @contextmanager
    def enable_for(self, registers: dict[str, int]) -> Iterator[None]:
        """Unwinds into the task that has these saved registers, until the context ends."""
        self.thread_sp = get_stack_pointer(gdb.newest_frame())
        self.registers = registers
        self.enabled = True
        gdb.invalidate_cached_frames()
        try:
            with gdb.with_parameter("backtrace past-main", True):
                yield
        finally:
            self.enabled = False
            gdb.invalidate_cached_frames()


unwinder = ParkedTaskUnwinder()


def read_saved_registers(sp: int) -> dict[str, int]:
    architecture = gdb.newest_frame().architecture().name()
    if architecture not in SWITCH_FRAMES:
        raise gdb.GdbError(f"kgo does not run on {architecture}.")
    layout = SWITCH_FRAMES[architecture]
    registers = {name: read_word(sp + i * WORD_SIZE) for i, name in enumerate(layout) if name}
    if architecture == "aarch64":
        registers["pc"] &= ADDRESS_MASK
    registers["sp" if architecture == "aarch64" else "rsp"] = sp + len(layout) * WORD_SIZE
    return registers


def print_parked_backtrace(sp: int, options: str) -> None:
    with unwinder.enable_for(read_saved_registers(sp)):
        stack_pointers = map(get_stack_pointer, iterate_frames())
        frame_count = sum(frame_sp != unwinder.thread_sp for frame_sp in stack_pointers)
        gdb.execute(f"backtrace {options} -{frame_count}")


def print_thread_backtrace(task: Task, options: str) -> None:
    frames_top = read_word(task.stack_top + STACK_TOP_FRAMES_TOP.start)
    for thread in gdb.selected_inferior().threads():
        # A core file can list the TCB of a waiting task as a thread, which has no registers.
        if thread.ptid[1] >= FIRST_VIRTUAL_TID:
            continue
        thread.switch()
        offsets = (frames_top - get_stack_pointer(frame) for frame in iterate_frames())
        if any(0 <= offset < MAX_ENTRY_FRAME_OFFSET for offset in offsets):
            gdb.write(f"It is on thread {thread.num}.\n")
            gdb.execute(f"backtrace {options}")
            return
    raise gdb.GdbError("No thread's backtrace leads to this task; it may be in mid-switch.")


def iterate_stack_pointers(tables: Tables) -> Iterator[int]:
    """Yields addresses such that the live bytes of each stack lie above one of them."""
    for task in tables.read_tasks():
        if task.started:
            yield task.stack_top
            yield read_word(task.stack_top + STACK_TOP_SP.start)
    with preserve_selection():
        for thread in gdb.selected_inferior().threads():
            thread.switch()
            yield from map(get_stack_pointer, iterate_frames())


def find_live_ranges(tables: Tables) -> dict[int, int]:
    """Returns the lowest live address of each stack, by the address of the end of its slot."""
    arenas = sorted(
        (start, size, *divmod(offset, 1 << KGO_STACK_ARENA_BITS))
        for offset, size, start in tables.mappings
        if offset >> KGO_STACK_ARENA_BITS
    )
    ranges: dict[int, int] = {}
    for sp in iterate_stack_pointers(tables):
        start, size, slot_units, offset = arenas[bisect_right(arenas, (sp + 1,)) - 1]
        if not start <= sp < start + size:
            continue
        slot_size = slot_units * KGO_STACK_SLOT_UNIT
        slot = sp - (sp - start + offset) % slot_size
        lowest = max(sp - RED_ZONE_SIZE, slot + KGO_STACK_GUARD)
        ranges[slot + slot_size] = min(lowest, ranges.get(slot + slot_size, lowest))
    return ranges


def read_segments(core: BinaryIO) -> list[tuple[int, int, int]]:
    """Returns the address, the size and the file offset of each segment of memory, in order."""
    table_offset, _, _, _, entry_size, count = struct.unpack("<32xQQIHHH", core.read(58))
    core.seek(table_offset)
    entries = (struct.unpack_from("<I4xQQ8xQ", core.read(entry_size)) for _ in range(count))
    return sorted((start, size, offset) for kind, offset, start, size in entries if kind == PT_LOAD)


def write_ranges(core: BinaryIO, ranges: dict[int, int]) -> None:
    """Copies the process's memory into the segments of the core file that overlap the ranges."""
    segments = read_segments(core)
    for top, bottom in ranges.items():
        first, last = (bisect_right(segments, (end,)) for end in (bottom + 1, top))
        for start, size, offset in segments[max(first - 1, 0) : last]:
            low, high = max(bottom, start), min(top, start + size)
            if low < high:
                core.seek(offset + low - start)
                core.write(read_memory(low, high - low))


@contextmanager
def include_shared_mappings() -> Iterator[None]:
    """Makes gcore write shared mappings of files, until the context ends."""
    path = Path(f"/proc/{gdb.selected_inferior().pid}/coredump_filter")
    original = int(path.read_text(), 16)
    path.write_text(hex(original | DUMP_MAPPED_SHARED))
    try:
        yield
    finally:
        path.write_text(hex(original))


class KgoCommand(gdb.Command):
    """Look at the tasks of a kgo program."""

    def __init__(self) -> None:
        super().__init__("kgo", gdb.COMMAND_STATUS, gdb.COMPLETE_NONE, True)

    def invoke(self, argument: str, from_tty: bool) -> None:
        raise gdb.GdbError('The commands are "kgo tasks", "kgo stack ID" and "kgo gcore FILE".')


class TasksCommand(gdb.Command):
    """List the tasks.
Usage: kgo tasks [TEXT]
With TEXT, list only those whose line contains it."""

    def __init__(self) -> None:
        super().__init__("kgo tasks", gdb.COMMAND_STATUS, gdb.COMPLETE_NONE)

    def invoke(self, argument: str, from_tty: bool) -> None:
        self.dont_repeat()
        for line in map(format_task, sorted(Tables().read_tasks(), key=lambda task: task.id)):
            if argument.lower() in line.lower():
                gdb.write(line)


class StackCommand(gdb.Command):
    """Print the backtrace of a task.
Usage: kgo stack ID [full]
With "full", print each frame's local variables too."""

    def __init__(self) -> None:
        super().__init__("kgo stack", gdb.COMMAND_STACK, gdb.COMPLETE_NONE)

    def invoke(self, argument: str, from_tty: bool) -> None:
        self.dont_repeat()
        parsed = re.fullmatch(r"([0-9]+)(?:\s+-?(full))?", argument.strip().lower())
        if not parsed:
            raise gdb.GdbError('Usage: kgo stack ID [full]; "kgo tasks" lists the ids.')
        task = next((task for task in Tables().read_tasks() if task.id == int(parsed[1])), None)
        if not task:
            raise gdb.GdbError(f'There is no task {parsed[1]}; "kgo tasks" lists them.')
        gdb.write(format_task(task))
        if not task.started:
            gdb.write("It has not started.\n")
            return
        try:
            with preserve_selection():
                if sp := read_word(task.stack_top + STACK_TOP_SP.start):
                    print_parked_backtrace(sp, parsed[2] or "")
                else:
                    print_thread_backtrace(task, parsed[2] or "")
        except gdb.error as error:
            raise gdb.GdbError(str(error)) from None


class GcoreCommand(gdb.Command):
    """Write a core file that has the table of tasks and the live part of each stack.
Usage: kgo gcore FILE
The file is sparse."""

    def __init__(self) -> None:
        super().__init__("kgo gcore", gdb.COMMAND_FILES, gdb.COMPLETE_FILENAME)

    def invoke(self, argument: str, from_tty: bool) -> None:
        self.dont_repeat()
        if not argument.strip():
            raise gdb.GdbError("Usage: kgo gcore FILE")
        tables, path = Tables(), Path(argument.strip()).expanduser()
        if cast("Any", gdb.selected_inferior()).connection.type != "native":
            raise gdb.GdbError("kgo gcore needs a live process on this machine.")
        try:
            ranges = find_live_ranges(tables)
            # gcore leaves a hole for each large arena, whose first guard region it cannot read.
            with include_shared_mappings():
                gdb.execute(f"gcore {path}")
            with path.open("r+b") as core:
                write_ranges(core, ranges)
        except (gdb.error, OSError) as error:
            raise gdb.GdbError(str(error)) from None


gdb.unwinder.register_unwinder(None, cast("gdb.Unwinder", unwinder), replace=True)
KgoCommand()
TasksCommand()
StackCommand()
GcoreCommand()
