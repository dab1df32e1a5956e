/* The layout of what is read from Ruby. Members are offsets, unless their names say otherwise. */
#pragma once

#include "runtime/linkage.h"

struct usp_ruby_layout {
    uint16_t release;       /* 301 for 3.1 */
    uint16_t context_stack; /* rb_execution_context_t */
    uint16_t context_stack_words;
    uint16_t context_frame;
    uint16_t context_thread;
    uint16_t context_machine_start; /* the upper end of its native stack */
    uint16_t context_machine_size;
    uint16_t thread_context;
    uint16_t frame_size; /* rb_control_frame_t */
    uint16_t frame_pc;
    uint16_t frame_iseq;
    uint16_t frame_environment;
    uint16_t iseq_body;
    uint16_t body_words; /* rb_iseq_constant_body */
    uint16_t body_instructions;
    uint16_t body_path;
    uint16_t body_label;
    uint16_t body_infos;
    uint16_t body_info_count;
    uint16_t body_info_index;
    uint16_t info_size;
    uint16_t method_definition;
    uint16_t method_owner;
    uint16_t definition_id;
    uint16_t definition_iseq;
    uint16_t definition_serial;
    uint16_t class_extension;  /* 3.1: a pointer to the part that has class_variables */
    uint16_t class_variables;  /* up to 3.2 */
    uint16_t class_path;       /* from 3.3 */
    uint16_t class_object;     /* from 3.3: of a singleton class */
    uint16_t singleton_flag;   /* a bit, not an offset */
    uint16_t last_operator_id; /* an id, not an offset */
    uint16_t string_length;
    uint16_t string_pointer;
    uint16_t string_embedded;
    uint16_t array_length;
    uint16_t array_pointer;
    uint16_t array_embedded;
    /* The flag bits that hold an embedded string's or array's length; 0 if a field holds it. */
    uint32_t string_length_mask;
    uint32_t array_length_mask;
};

/*
 * From vm_core.h and the public headers. scripts/runtime_layouts.py checks these values for each
 * release.
 */
enum {
    USP_RUBY_T_MASK = 0x1f,
    USP_RUBY_T_CLASS = 0x02,
    USP_RUBY_T_MODULE = 0x03,
    USP_RUBY_T_STRING = 0x05,
    USP_RUBY_T_ARRAY = 0x07,
    USP_RUBY_T_IMEMO = 0x1a,
    USP_RUBY_T_MOVED = 0x1e,
    USP_RUBY_STRING_NOT_EMBEDDED = 1 << 13,
    USP_RUBY_ARRAY_EMBEDDED = 1 << 13,
    USP_RUBY_FRAME_TYPE_MASK = 0x7fff0001,
    USP_RUBY_FRAME_CFUNC = 0x55550001,
    USP_RUBY_FRAME_DUMMY = 0x79990001,
    USP_RUBY_FRAME_FINISH = 0x20,
    USP_RUBY_FRAME_OF_C = 0x80,
    USP_RUBY_METHOD_SLOT = -2,     /* from a frame's flags, in words */
    USP_RUBY_OUTER_SLOT = -1,      /* likewise: a block's link to the environment around it */
    USP_RUBY_FRAME_IS_LOCAL = 0x2, /* it has no such link */
    USP_RUBY_MEMO_SHIFT = 12,      /* to the type of a T_IMEMO */
    USP_RUBY_MEMO_MASK = 0xf,
    USP_RUBY_MEMO_SPECIALS = 2, /* holds $~ and $_, and what the method slot held before */
    USP_RUBY_MEMO_METHOD = 6,
    USP_RUBY_SPECIALS_METHOD = 8,
    USP_RUBY_TABLE_BOUND = 40, /* st_table */
    USP_RUBY_TABLE_ENTRIES = 48,
    USP_RUBY_ID_SHIFT = 4,
};

struct usp_ruby_config {
    struct usp_tls_block tls;
    /* The words of that block that may be ruby_current_ec, which often has no symbol. */
    uint32_t first_slot;
    uint32_t slot_count;
    struct usp_ruby_layout layout;
};
