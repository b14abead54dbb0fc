from typing import Any

import lldb  # type: ignore[import-not-found]
from shared import Answer, WhyError, ask, value_bytes


def newer_frames_here(frame: Any) -> tuple[int, bool]:  # noqa: ANN401
    """The number of frames inlined into this one at its address, and whether there is a real callee below those."""
    index = frame.GetFrameID()
    while index > 0 and frame.GetThread().GetFrameAtIndex(index - 1).IsInlined():
        index -= 1
    return frame.GetFrameID() - index, index > 0


def last_known_values(frame: Any, answer: Answer) -> str:  # noqa: ANN401
    process = frame.GetThread().GetProcess()

    def read_register(name: str) -> int:
        error = lldb.SBError()
        number: int = frame.FindRegister(name).GetData().GetUnsignedInt64(error, 0)
        if error.Fail():
            raise WhyError(f"{name} is not known in this frame")
        return number

    def read_memory(address: int, size: int) -> bytes:
        error = lldb.SBError()
        data: bytes = process.ReadMemory(address, size, error)
        if error.Fail():
            raise WhyError(error.GetCString())
        return data

    lines = []
    for name, recipe in answer.recipes.items():
        try:
            raw = value_bytes(recipe, read_register, read_memory)
        except WhyError as error:
            lines.append(f"The last known value of {name} cannot be read: {error}\n")
            continue
        data = lldb.SBData()
        data.SetDataWithOwnership(lldb.SBError(), raw, lldb.eByteOrderLittle, 8)
        value = process.GetTarget().CreateValueFromData(name, data, frame.FindVariable(name).GetType())
        lines.append(f"Last known value: {value}\n")
    return "".join(lines)


def why(debugger: Any, argument: str, context: Any, result: Any, _: dict[str, Any]) -> None:  # noqa: ANN401
    """Say why a variable of the selected frame is not available, and print its last known value.

    Usage: why [VARIABLE]"""
    frame = context.GetFrame()
    if not frame.IsValid():
        result.SetError("There is no frame. Run the program, or open a core.")
        return
    inlined_callees, is_in_a_call = newer_frames_here(frame)
    # A backtrace looks up a calling frame at the last byte of its call.
    address = context.GetTarget().ResolveLoadAddress(frame.GetPC() - is_in_a_call)
    module = address.GetModule()
    if not module.IsValid():
        result.SetError(f"No file that lldb has loaded holds {frame.GetPC():#x}.")
        return
    file, debug_file = module.GetFileSpec().fullpath, module.GetSymbolFileSpec().fullpath
    options = [f"--debug-file={debug_file}"] if debug_file and debug_file != file else []
    try:
        answer = ask(options, file, f"{address.GetFileAddress():#x}", argument.split(), inlined_callees)
    except WhyError as error:
        result.SetError(str(error))
        return
    result.AppendMessage((answer.text + last_known_values(frame, answer)).rstrip())


def __lldb_init_module(debugger: Any, _: dict[str, Any]) -> None:  # noqa: ANN401
    debugger.HandleCommand(f"command script add --overwrite --function {__name__}.why why")
