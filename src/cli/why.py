import re
import shutil
import subprocess

import gdb

# dbgstats fills this in with its own path. If that is gone, the one on PATH is used.
DBGSTATS: str = "dbgstats"
SECTION = re.compile(r"\s*(0x[0-9a-f]+) - (0x[0-9a-f]+) is (\.\S+)(?: in (.+))?")


def is_in_a_call(frame: gdb.Frame) -> bool:
    """Whether the frame's address is one to return to, as opposed to one at which the program stopped."""
    newer = frame.newer()
    while newer is not None and newer.type() == gdb.INLINE_FRAME:
        newer = newer.newer()
    return newer is not None and newer.type() not in (gdb.SIGTRAMP_FRAME, gdb.DUMMY_FRAME)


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
    found = [it.filename for it in gdb.objfiles() if it.owner is not None and it.owner.username == file]
    return [f"--debug-file={name}" for name in found[:1] if name and not name.startswith(".gnu_debugdata")]


class Why(gdb.Command):
    """Say why a variable of the selected frame is optimized out, and whether its value can be trusted.

    Usage: why [VARIABLE]
    Without a name, it explains every variable in scope."""

    def __init__(self) -> None:
        super().__init__("why", gdb.COMMAND_DATA, gdb.COMPLETE_SYMBOL)

    def invoke(self, argument: str, from_tty: bool) -> None:
        try:
            frame = gdb.selected_frame()
        except gdb.error as error:
            raise gdb.GdbError("There is no frame. Run the program, or open a core.") from error
        program = shutil.which(DBGSTATS) or shutil.which("dbgstats")
        if program is None:
            raise gdb.GdbError("dbgstats is not on PATH.")
        address = int(frame.pc())
        if is_in_a_call(frame):
            # A backtrace looks up a calling frame at the last byte of its call.
            address -= 1
        file, place = file_and_place(address)
        command = [program, "explain", *debug_file_option(file), "--", file, place, *argument.split()]
        answer = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if answer.returncode != 0:
            raise gdb.GdbError(answer.stderr.strip())
        gdb.write(answer.stderr + answer.stdout)


Why()
