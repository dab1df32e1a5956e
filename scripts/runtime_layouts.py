"""Prints the tables of layouts in src/runtime/, from the headers of each release.

usage: runtime_layouts.py cpython INCLUDE_FOLDER... > src/runtime/cpython/releases.inc
       runtime_layouts.py ruby FOLDER:FOLDER:...  ... > src/runtime/ruby/releases.inc

Each argument is one release, the oldest first. A Ruby needs the folder of its source that has
vm_core.h, and its two installed folders of headers.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

SOURCE = Path(__file__).resolve().parent.parent / "src"
Fields = dict[str, str]  # by the name in our structure: a constant expression of C


def at(structure: str, member: str) -> str:
    return f"offsetof({structure}, {member})"


def cpython_by_debug_offsets(minor: int) -> Fields:
    members = {
        "runtime_interpreters": "runtime_state.interpreters_head",
        "interpreter_next": "interpreter_state.next",
        "interpreter_threads": "interpreter_state.threads_head",
        "thread_next": "thread_state.next",
        "thread_id": "thread_state.thread_id",
        "thread_frame": "thread_state.current_frame",
        "frame_previous": "interpreter_frame.previous",
        "frame_code": "interpreter_frame.executable",
        "frame_position": "interpreter_frame.instr_ptr",
        "frame_mark": "interpreter_frame.owner",
        "code_name": "code_object.qualname",
        "code_file": "code_object.filename",
        "code_first_line": "code_object.firstlineno",
        "code_lines": "code_object.linetable",
        "code_instructions": "code_object.co_code_adaptive",
        "object_type": "pyobject.ob_type",
        "string_length": "unicode_object.length",
        "string_state": "unicode_object.state",
        "ascii_size": "unicode_object.asciiobject_size",
        "bytes_size": "bytes_object.ob_size",
        "bytes_data": "bytes_object.ob_sval",
    }
    if minor >= 14:
        members["frame_copy_index"] = "interpreter_frame.tlbc_index"
        members["code_copies"] = "code_object.co_tlbc"
    if minor >= 15:
        members["thread_base_frame"] = "thread_state.base_frame"
    owner = "FRAME_OWNED_BY_CSTACK" if minor == 13 else "FRAME_OWNED_BY_INTERPRETER"
    return {
        "least_entry_mark": owner,
        "entries_are_shims": "1",
        "debug_free_threaded": at("_Py_DebugOffsets", "free_threaded"),
        **{f"layout.{ours}": at("_Py_DebugOffsets", member) for ours, member in members.items()},
    }


def cpython_frames(minor: int) -> Fields:
    if minor < 11:
        return {
            "layout.interpreter_threads": at("PyInterpreterState", "tstate_head"),
            "layout.thread_frame": at("PyThreadState", "frame"),
            "layout.frame_previous": at("PyFrameObject", "f_back"),
            "layout.frame_code": at("PyFrameObject", "f_code"),
            "layout.frame_position": at("PyFrameObject", "f_lasti"),
            "layout.code_name": at("PyCodeObject", "co_name"),
            "layout.frame_globals": at("PyFrameObject", "f_globals"),
            "layout.function_code": at("PyFunctionObject", "func_code"),
            "layout.function_closure": at("PyFunctionObject", "func_closure"),
            "layout.function_name": at("PyFunctionObject", "func_qualname"),
            "layout.class_name": at("PyHeapTypeObject", "ht_qualname"),
        }
    return {
        "least_entry_mark": "1" if minor == 11 else "FRAME_OWNED_BY_CSTACK",
        "entries_are_shims": str(int(minor > 11)),
        "has_cframes": "1",
        "layout.interpreter_threads": at("PyInterpreterState", "threads.head"),
        "layout.thread_frame": at("PyThreadState", "cframe"),
        "layout.cframe_frame": at("_PyCFrame", "current_frame"),
        "layout.frame_previous": at("_PyInterpreterFrame", "previous"),
        "layout.frame_code": at("_PyInterpreterFrame", "f_code"),
        "layout.frame_position": at("_PyInterpreterFrame", "prev_instr"),
        "layout.frame_mark": at("_PyInterpreterFrame", "is_entry" if minor == 11 else "owner"),
        "layout.code_name": at("PyCodeObject", "co_qualname"),
        "layout.code_instructions": at("PyCodeObject", "co_code_adaptive"),
    }


def cpython(minor: int) -> Fields:
    common = {
        "compact_extra_size": "sizeof(PyCompactUnicodeObject) - sizeof(PyASCIIObject)",
        "string_state_shift": "2",
    }
    if minor >= 13:
        return common | cpython_by_debug_offsets(minor)
    return {
        **common,
        **cpython_frames(minor),
        "layout.runtime_interpreters": at("_PyRuntimeState", "interpreters.head"),
        "layout.interpreter_next": at("PyInterpreterState", "next"),
        "layout.thread_next": at("PyThreadState", "next"),
        "layout.thread_id": at("PyThreadState", "thread_id"),
        "layout.code_file": at("PyCodeObject", "co_filename"),
        "layout.code_first_line": at("PyCodeObject", "co_firstlineno"),
        "layout.code_lines": at("PyCodeObject", "co_lnotab" if minor == 9 else "co_linetable"),
        "layout.object_type": at("PyObject", "ob_type"),
        "layout.string_length": at("PyASCIIObject", "length"),
        "layout.string_state": at("PyASCIIObject", "state"),
        "layout.ascii_size": "sizeof(PyASCIIObject)",
        "layout.bytes_size": at("PyVarObject", "ob_size"),
        "layout.bytes_data": at("PyBytesObject", "ob_sval"),
    }


def checks(prefix: str, constants: Fields) -> str:
    return "".join(
        f'_Static_assert((long){prefix}{ours} == (long){theirs}, "{theirs}");\n'
        for ours, theirs in constants.items()
    )


OLD_CPYTHON_CONSTANTS = {
    "FIRST_FIELD": "sizeof(PyObject)",
    "CODE_FLAGS": at("PyCodeObject", "co_flags"),
    "CODE_CONSTANTS": at("PyCodeObject", "co_consts"),
    "IS_FUNCTION": "CO_OPTIMIZED",
    "IS_NESTED": "CO_NESTED",
    "TYPE_NAME": at("PyTypeObject", "tp_name"),
    "TYPE_FLAGS": at("PyTypeObject", "tp_flags"),
    "TYPE_DICT": at("PyTypeObject", "tp_dict"),
    "TYPE_DICT_OFFSET": at("PyTypeObject", "tp_dictoffset"),
    "IS_HEAP_TYPE": "Py_TPFLAGS_HEAPTYPE",
    "MAKES_CLASSES": "Py_TPFLAGS_TYPE_SUBCLASS",
    "TUPLE_SIZE": at("PyVarObject", "ob_size"),
    "TUPLE_ITEMS": at("PyTupleObject", "ob_item"),
    "DICT_KEYS": at("PyDictObject", "ma_keys"),
    "DICT_VALUES": at("PyDictObject", "ma_values"),
}
CPYTHON_HEADERS = f"""
#define Py_BUILD_CORE
#include <Python.h>
#include <frameobject.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe_structs.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#else
#include "runtime/cpython/layout.h"
{checks("USP_CPYTHON_", OLD_CPYTHON_CONSTANTS)}
#endif
"""


def ruby_classes(release: int) -> Fields:
    def in_class(member: str) -> str:
        return f"sizeof(struct RClass) + {at('rb_classext_t', member)}"

    if release == 301:
        return {
            "class_extension": at("struct RClass", "ptr"),
            "class_variables": at("rb_classext_t", "iv_tbl"),
        }
    if release == 302:
        return {"class_variables": in_class("iv_ptr")}
    return {
        "class_path": in_class("classpath"),
        "class_object": in_class("as.singleton_class.attached_object"),
    }


def ruby(release: int) -> Fields:
    context, frame = "rb_execution_context_t", "rb_control_frame_t"
    body = "struct rb_iseq_constant_body"
    return {
        "context_stack": at(context, "vm_stack"),
        "context_stack_words": at(context, "vm_stack_size"),
        "context_frame": at(context, "cfp"),
        "context_thread": at(context, "thread_ptr"),
        "context_machine_start": at(context, "machine.stack_start"),
        "context_machine_size": at(context, "machine.stack_maxsize"),
        "thread_context": at("rb_thread_t", "ec"),
        "frame_size": f"sizeof({frame})",
        "frame_pc": at(frame, "pc"),
        "frame_iseq": at(frame, "iseq"),
        "frame_environment": at(frame, "ep"),
        "iseq_body": at("rb_iseq_t", "body"),
        "body_words": at(body, "iseq_size"),
        "body_instructions": at(body, "iseq_encoded"),
        "body_path": at(body, "location.pathobj"),
        "body_label": at(body, "location.label"),
        "body_infos": at(body, "insns_info.body"),
        "body_info_count": at(body, "insns_info.size"),
        "body_info_index": at(body, "insns_info.succ_index_table"),
        "info_size": "sizeof(struct iseq_insn_info_entry)",
        "method_definition": at("rb_callable_method_entry_t", "def"),
        "definition_id": at("rb_method_definition_t", "original_id"),
        "method_owner": at("rb_callable_method_entry_t", "owner"),
        "definition_iseq": at("rb_method_definition_t", "body.iseq.iseqptr"),
        "definition_serial": at("rb_method_definition_t", "method_serial"),
        **ruby_classes(release),
        "singleton_flag": "RUBY_FL_SINGLETON",
        "last_operator_id": "tLAST_OP_ID",
        "string_length": at("struct RString", "len" if release > 302 else "as.heap.len"),
        "string_pointer": at("struct RString", "as.heap.ptr"),
        "string_embedded": at("struct RString", "as.embed.ary"),
        "array_length": at("struct RArray", "as.heap.len"),
        "array_pointer": at("struct RArray", "as.heap.ptr"),
        "array_embedded": at("struct RArray", "as.ary"),
        "string_length_mask": "RSTRING_EMBED_LEN_MASK" if release == 301 else "0",
        "array_length_mask": "RARRAY_EMBED_LEN_MASK",
    }


RUBY_CONSTANTS = {
    "T_MASK": "RUBY_T_MASK",
    "T_CLASS": "RUBY_T_CLASS",
    "T_MODULE": "RUBY_T_MODULE",
    "T_STRING": "RUBY_T_STRING",
    "T_ARRAY": "RUBY_T_ARRAY",
    "T_IMEMO": "RUBY_T_IMEMO",
    "T_MOVED": "RUBY_T_MOVED",
    "STRING_NOT_EMBEDDED": "RSTRING_NOEMBED",
    "ARRAY_EMBEDDED": "RARRAY_EMBED_FLAG",
    "FRAME_TYPE_MASK": "VM_FRAME_MAGIC_MASK",
    "FRAME_CFUNC": "VM_FRAME_MAGIC_CFUNC",
    "FRAME_DUMMY": "VM_FRAME_MAGIC_DUMMY",
    "FRAME_FINISH": "VM_FRAME_FLAG_FINISH",
    "FRAME_OF_C": "VM_FRAME_FLAG_CFRAME",
    "METHOD_SLOT": "VM_ENV_DATA_INDEX_ME_CREF",
    "OUTER_SLOT": "VM_ENV_DATA_INDEX_SPECVAL",
    "FRAME_IS_LOCAL": "VM_ENV_FLAG_LOCAL",
    "MEMO_SHIFT": "FL_USHIFT",
    "MEMO_MASK": "IMEMO_MASK",
    "MEMO_SPECIALS": "imemo_svar",
    "MEMO_METHOD": "imemo_ment",
    "SPECIALS_METHOD": at("struct vm_svar", "cref_or_me"),
    "TABLE_BOUND": at("st_table", "entries_bound"),
    "TABLE_ENTRIES": at("st_table", "entries"),
    "ID_SHIFT": "RUBY_ID_SCOPE_SHIFT",
}
RUBY_HEADERS = """
#include <ruby/version.h>
#include <vm_core.h>
#include <iseq.h>
#include <internal/class.h>
#include "runtime/ruby/layout.h"
""" + checks("USP_RUBY_", RUBY_CONSTANTS)


class Runtime(NamedTuple):
    headers: str
    key: str  # the member that tells the release
    release: str
    fields: Callable[[int], Fields]


RUNTIMES = {
    "cpython": Runtime(CPYTHON_HEADERS, "minor", "PY_MINOR_VERSION", cpython),
    "ruby": Runtime(RUBY_HEADERS, "release", "RUBY_API_VERSION_CODE / 100", ruby),
}


def evaluate(headers: str, folders: list[str], expressions: list[str]) -> list[int]:
    prints = "".join(f'printf("%ld\\n", (long)({each}));\n' for each in expressions)
    text = f"{headers}#include <stddef.h>\n#include <stdio.h>\nint main(void) {{\n{prints}}}\n"
    with tempfile.TemporaryDirectory() as scratch:
        program = f"{scratch}/layout"
        includes = [f"-I{folder}" for folder in [*folders, SOURCE]]
        command = ["cc", "-w", "-O1", *includes, "-x", "c", "-", "-o", program]
        subprocess.run(command, input=text, text=True, check=True)
        return [int(line) for line in subprocess.check_output([program]).split()]


def entry(runtime: Runtime, folders: list[str]) -> str:
    [release] = evaluate(runtime.headers, folders, [runtime.release])
    fields = {runtime.key: str(release), **runtime.fields(release)}
    values = evaluate(runtime.headers, folders, list(fields.values()))
    lines = (f"    .{name} = {value},\n" for name, value in zip(fields, values, strict=True))
    return "{\n" + "".join(lines) + "},"


if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[1] not in RUNTIMES:
        sys.exit(__doc__)
    print("/* Made by scripts/runtime_layouts.py, from the headers of each release. */")
    for release in sys.argv[2:]:
        print(entry(RUNTIMES[sys.argv[1]], release.split(":")))
