import os
import re

import gdb
from shared import Answer, WhyError, ask, value_bytes

SECTION = re.compile(r"\s*(0x[0-9a-f]+) - (0x[0-9a-f]+) is (\.\S+)(?: in (.+))?")


def newer_frames_here(frame: gdb.Frame) -> tuple[int, bool]:
    """The number of frames inlined into this one at its address, and whether that address is one to return to, as
    opposed to one at which the program stopped."""
    newer, inlined_callees = frame.newer(), 0
    while newer is not None and newer.type() == gdb.INLINE_FRAME:
        newer, inlined_callees = newer.newer(), inlined_callees + 1
    return inlined_callees, newer is not None and newer.type() not in (gdb.SIGTRAMP_FRAME, gdb.DUMMY_FRAME)


def file_and_place(address: int) -> list[str]:
    """The address as an offset in a section of a file, which is the same wherever the file was loaded."""
    for line in (gdb.execute("info files", to_string=True) or "").splitlines():
        section = SECTION.fullmatch(line)
        if section and int(section[1], 16) <= address < int(section[2], 16):
            program = gdb.selected_inferior().progspace.filename
            return [section[4] or program or "", f"{section[3]}+{address - int(section[1], 16):#x}"]
    raise gdb.GdbError(f"No file that gdb has loaded holds {address:#x}.")


def debug_file_option(file: str) -> list[str]:
    """gdb may have found a separate debug file where dbgstats would not look."""
    owned = [(it.owner.filename or "", it.filename) for it in gdb.objfiles() if it.owner is not None]
    found = [name for owner, name in owned if os.path.realpath(owner) == os.path.realpath(file)]
    return [f"--debug-file={name}" for name in found[:1] if name and not name.startswith(".gnu_debugdata")]


def last_known_values(frame: gdb.Frame, answer: Answer) -> str:
    def read_register(name: str) -> int:
        register = frame.read_register(name)
        if name.startswith("xmm"):
            return int(register["v2_int64"][0])
        return int(register["d"]["u"][0] if name.startswith("v") else register)

    def read_memory(address: int, size: int) -> bytes:
        return bytes(gdb.selected_inferior().read_memory(address, size))

    lines = []
    for name, recipe in answer.recipes.items():
        try:
            of_type = frame.read_var(name).type
            value = gdb.Value(value_bytes(recipe, read_register, read_memory), of_type)
            lines.append(f"Last known value: ({of_type}) {name} = {value}\n")
        except (gdb.error, ValueError) as error:
            lines.append(f"The last known value of {name} cannot be read: {error}\n")
    return "".join(lines)


class Why(gdb.Command):
    """Say why a variable of the selected frame is optimized out, and print its last known value.

    Usage: why [VARIABLE]
    Without a name, it explains every variable in scope."""

    def __init__(self) -> None:
        super().__init__("why", gdb.COMMAND_DATA, gdb.COMPLETE_SYMBOL)

    def invoke(self, argument: str, from_tty: bool) -> None:
        try:
            frame = gdb.selected_frame()
        except gdb.error as error:
            raise gdb.GdbError("There is no frame. Run the program, or open a core.") from error
        inlined_callees, is_in_a_call = newer_frames_here(frame)
        # A backtrace looks up a calling frame at the last byte of its call.
        file, place = file_and_place(int(frame.pc()) - is_in_a_call)
        try:
            answer = ask(debug_file_option(file), file, place, argument.split(), inlined_callees)
        except WhyError as error:
            raise gdb.GdbError(str(error)) from error
        gdb.write(answer.text + last_known_values(frame, answer))


Why()
