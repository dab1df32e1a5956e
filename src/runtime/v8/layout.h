/*
 * V8's field offsets and constants. Most come from its v8dbg_ symbols. A field that has no symbol
 * is located from a neighbour that has one.
 */
#pragma once

#include "object/object.h"
#include "runtime/v8/capture_config.h"

/* A string's instance type, from V8's src/objects/instance-type.h. */
enum {
    USP_V8_REPRESENTATION = 7,
    USP_V8_SEQUENTIAL = 0,
    USP_V8_CONS = 1,
    USP_V8_EXTERNAL = 2,
    USP_V8_SLICED = 3,
    USP_V8_THIN = 5,
    USP_V8_ONE_BYTE = 8,
    USP_V8_UNCACHED = 16,
};

/* What differs between releases of V8, and has no symbol. A value that is not known is 0. */
struct usp_v8_release {
    int32_t major;
    int32_t minor;
    uint8_t position_flag_bits; /* below each code offset in a table of source positions */
    uint8_t regular_expression_kind;
    uint8_t initializer_kinds; /* how many function kinds each of a class's two initialisers has */
    bool has_known_maglev;
};

/* Members are offsets, unless their names say otherwise. A type that a release lacks is -1. */
struct usp_v8_layout {
    struct usp_v8_config config;
    int32_t tagged_size;
    int32_t map_instance_type;
    int32_t array_length;
    int32_t array_data;

    int32_t first_other_type; /* the first instance type that is not a string */
    int32_t string_length;
    int32_t string_data; /* the characters; or the first half, parent, actual string or resource */

    int32_t shared_type;
    int32_t shared_wrapper_type;
    int32_t scope_type;
    int32_t scope_local_count_index;
    int32_t scope_first_local_index;
    int32_t debug_info_type;
    int32_t script_type;
    int32_t script_source;
    int32_t script_name;
    int32_t script_line_ends;

    int32_t bytecode_type;
    int32_t bytecode_data;
    int32_t bytecode_positions;
    int32_t interpreter_data_type;

    int32_t code_type;
    int32_t stream_type; /* of the object that holds the instructions */
    int32_t stream_instructions;
    int32_t code_data; /* the deoptimisation data, or a baseline function's bytecode */
    int32_t code_positions;
    int32_t code_flags;
    int32_t code_size;
    int32_t code_kind_mask;
    int32_t baseline_kind;
    int32_t literals_index; /* these three are indexes into the deoptimisation data */
    int32_t shared_index;
    int32_t inlinings_index;

    int32_t bytecode_slot; /* these two are offsets from an interpreted frame's FP */
    int32_t offset_slot;
    int32_t entry_frame_type;
    int32_t construct_entry_frame_type;
    int32_t wasm_frame_type;

    struct usp_v8_release release;
    bool is_known;                   /* the release is one that has been tested */
    struct usp_bytes bytecode_sizes; /* by operand scale, then opcode; in the file, or empty */
    struct usp_range builtins;       /* in the file's own addresses */
    bool is_refused;                 /* its frames can be walked, but its objects cannot be read */
    struct usp_error refusal;
};

/* A file holds V8 if it defines this symbol. */
#define USP_V8_MAJOR_SYMBOL "_ZN2v88internal7Version6major_E"

struct usp_module;

/* Fails if not even the frames of this V8 can be walked. */
bool usp_v8_layout_read(struct usp_v8_layout *layout, const struct usp_module *module,
                        struct usp_error *error);
/* Returns where the builtins are in the file, or an empty range. This needs no layout. */
struct usp_range usp_v8_builtins(const struct usp_module *module);
