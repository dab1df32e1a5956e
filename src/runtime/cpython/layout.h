/* Where CPython keeps what is read of it. Each number is an offset in the structure that it names.
 */
#pragma once

#include "base/common.h"

struct usp_cpython_layout {
    uint16_t runtime_interpreters;
    uint16_t interpreter_next;
    uint16_t interpreter_threads;
    uint16_t thread_next;
    uint16_t thread_id;
    uint16_t thread_frame;
    uint16_t cframe_frame; /* where that leads to a _PyCFrame */
    uint16_t frame_previous;
    uint16_t frame_code;
    uint16_t frame_position;
    uint16_t frame_mark; /* a byte that tells an entry */
    uint16_t code_name;
    uint16_t code_file;
    uint16_t code_first_line;
    uint16_t code_lines;
    uint16_t code_instructions; /* 0 where a frame's position is a number, and no address */
    uint16_t object_type;
    uint16_t string_length;
    uint16_t string_state;
    uint16_t ascii_size; /* of the header that the text follows */
    uint16_t bytes_size;
    uint16_t bytes_data;
};

struct usp_cpython_release {
    uint8_t minor;
    uint8_t least_entry_mark;
    bool entries_are_shims; /* and run no code of their own */
    bool has_cframes;
    uint8_t compact_extra_size; /* of a header, if the text is not ASCII */
    /* If not 0, this and `layout` tell where _Py_DebugOffsets has each number. */
    uint16_t debug_free_threaded;
    struct usp_cpython_layout layout;
};

struct usp_cpython_config {
    uint64_t runtime; /* the addresses of _PyRuntime and PyCode_Type */
    uint64_t code_type;
    struct usp_cpython_release release; /* with the layout itself */
};

struct usp_error;
struct usp_object;

bool usp_cpython_release_of(const struct usp_object *object, struct usp_cpython_release *release,
                            struct usp_error *error);
