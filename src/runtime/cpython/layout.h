/*
 * The offsets of the fields that are read from CPython, and the other differences between its
 * releases. A member is named after a structure and then its field.
 */
#pragma once

#include "runtime/linkage.h"

struct usp_cpython_layout {
    uint16_t runtime_interpreters;
    uint16_t interpreter_next;
    uint16_t interpreter_threads;
    uint16_t thread_next;
    uint16_t thread_id;
    uint16_t thread_frame;
    uint16_t thread_base_frame; /* from 3.15: a frame below all others, which no evaluator runs */
    uint16_t cframe_frame;      /* used if thread_frame points to a _PyCFrame */
    uint16_t frame_previous;
    uint16_t frame_code;
    uint16_t frame_position;
    uint16_t frame_mark; /* a byte that marks an entry frame, if it is at least least_entry_mark */
    /* From 3.14, if free-threaded: which of its code's copies of the bytecode a frame runs. */
    uint16_t frame_copy_index;
    uint16_t code_copies;
    uint16_t code_name;
    uint16_t code_file;
    uint16_t code_first_line;
    uint16_t code_lines;
    uint16_t code_instructions; /* 0 if a frame's position is an offset and not an address */
    uint16_t object_type;
    uint16_t string_length;
    uint16_t string_state;
    uint16_t ascii_size; /* the size of the header before an ASCII string's text */
    uint16_t bytes_size;
    uint16_t bytes_data;
    /* These lead to qualified names, and are 0 from 3.11, where code has its own. */
    uint16_t frame_globals;
    uint16_t function_code;
    uint16_t function_closure;
    uint16_t function_name; /* the qualified one, like a class's */
    uint16_t class_name;
};

/*
 * The same in 3.9 and 3.10, and not used later. scripts/runtime_layouts.py checks them, but for
 * those of a dict's keys, which no installed header has.
 */
enum {
    USP_CPYTHON_FIRST_FIELD = 16, /* after an object's header */
    USP_CPYTHON_CODE_FLAGS = 36,
    USP_CPYTHON_CODE_CONSTANTS = 56,
    USP_CPYTHON_IS_FUNCTION = 0x1, /* code that is not the body of a module or a class */
    USP_CPYTHON_IS_NESTED = 0x10,
    USP_CPYTHON_TYPE_NAME = 24,
    USP_CPYTHON_TYPE_FLAGS = 168,
    USP_CPYTHON_TYPE_DICT = 264,
    USP_CPYTHON_TYPE_DICT_OFFSET = 288,
    USP_CPYTHON_IS_HEAP_TYPE = 1 << 9,
    USP_CPYTHON_TUPLE_SIZE = 16,
    USP_CPYTHON_TUPLE_ITEMS = 24,
    USP_CPYTHON_DICT_KEYS = 32,
    USP_CPYTHON_DICT_VALUES = 40,
    USP_CPYTHON_KEYS_SIZE = 8,
    USP_CPYTHON_KEYS_COUNT = 32,
    USP_CPYTHON_KEYS_INDICES = 40,
};
#define USP_CPYTHON_MAKES_CLASSES USP_BIT(31)

struct usp_cpython_release {
    uint8_t minor;
    uint8_t least_entry_mark;
    bool entries_are_shims; /* an entry frame runs no code of its own */
    bool has_cframes;
    bool is_free_threaded;
    uint8_t string_state_shift; /* to the bits after `interned` */
    uint8_t compact_extra_size; /* how much larger a string's header is if the text is not ASCII */
    /*
     * If this is not 0, the release has _Py_DebugOffsets. This member and those of `layout` are
     * then offsets into that structure, until usp_cpython_release_of has read the real layout from
     * it.
     */
    uint16_t debug_free_threaded;
    struct usp_cpython_layout layout;
};

struct usp_cpython_config {
    struct usp_variable runtime; /* _PyRuntime */
    struct usp_variable code_type;
    struct usp_cpython_release release; /* its `layout` holds the real offsets */
};

struct usp_error;
struct usp_object;

/*
 * Identifies the release in a file, and fills in its layout. Returns the top two bytes of its
 * PY_VERSION_HEX, or 0 if it is not supported. A newer release gets the newest known layout.
 */
unsigned usp_cpython_release_of(const struct usp_object *object,
                                struct usp_cpython_release *release, struct usp_error *error);
