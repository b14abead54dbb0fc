"""For gdb: stops once at each address in the file `addresses`, and writes what every frame shows to `seen.json`."""

import json
from collections.abc import Iterator

import gdb

MAX_FRAMES = 12


def shown(symbol: gdb.Symbol, frame: gdb.Frame) -> str:
    try:
        value = symbol.value(frame)
        # As C++, gdb prints Rust's `()` as 0.
        if value.type.sizeof == 0:
            return "{}"
        text = value.format_string(max_elements=4, raw=True, deref_refs=False)
        if "<synthetic pointer>" in text and value.type.strip_typedefs().code != gdb.TYPE_CODE_STRUCT:
            return "<synthetic pointer> " + value.referenced_value().format_string(max_elements=4, raw=True)
        return text
    except gdb.error as error:
        return "<optimized out>" if "optimized out" in str(error) else f"<error {error}>"


def symbols(frame: gdb.Frame) -> Iterator[gdb.Symbol]:
    block: gdb.Block | None = frame.block()
    while block is not None:
        yield from (symbol for symbol in block if symbol.is_variable or symbol.is_argument or symbol.is_constant)
        block = None if block.function else block.superblock


def variables(frame: gdb.Frame) -> list[dict[str, object]]:
    return [{"name": it.name, "line": it.line, "value": shown(it, frame)} for it in symbols(frame)]


def physical_frames() -> Iterator[list[gdb.Frame]]:
    """Each with the frames inlined into it, innermost first."""
    frame: gdb.Frame | None = gdb.newest_frame()
    group: list[gdb.Frame] = []
    while frame is not None and frame.level() < MAX_FRAMES and frame.function() is not None:
        group.append(frame)
        if frame.type() != gdb.INLINE_FRAME:
            yield group
            group = []
        frame = frame.older()


def record(seen: dict[tuple[int, bool], object]) -> None:
    for index, group in enumerate(physical_frames()):
        address, is_caller = int(group[0].pc()), index > 0
        # A frame that gdb makes up for a tail call has only the innermost function there.
        is_real = group[-1].type() != gdb.TAILCALL_FRAME
        if (address, is_caller) not in seen and is_real and gdb.solib_name(address) is None:
            frames = [{"line": frame.function().line, "variables": variables(frame)} for frame in group]
            seen[address, is_caller] = {"address": address, "is_caller": is_caller, "frames": frames}


def stops_again() -> bool:
    try:
        gdb.execute("continue", to_string=True)
    except gdb.error as error:
        # gdb can still be asking about one thread when another ends the process.
        if "No such process" not in str(error):
            raise
        return False
    return gdb.selected_thread() is not None


def main() -> None:
    gdb.execute("set breakpoint always-inserted on")
    # gdb 13 aborts when it prints, as Rust, an enum whose discriminant is optimized out.
    gdb.execute("set language c++")
    with open("addresses") as addresses:
        pending = {int(line, 16): gdb.Breakpoint(f"*{line}", internal=True) for line in addresses}
    seen: dict[tuple[int, bool], object] = {}
    while stops_again():
        record(seen)
        pending.pop(int(gdb.newest_frame().pc())).delete()
    with open("seen.json", "w") as out:
        json.dump(list(seen.values()), out)


main()
