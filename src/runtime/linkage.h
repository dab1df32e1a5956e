/*
 * Finds a runtime's variables as the dynamic linker has resolved them. A program can take a
 * library's variable over, by a copy relocation or by defining it too, and the C library decides
 * where thread-local ones go. The results of both are in the file's GOT, which is read at each
 * sample, so a config is right even before the file has been relocated.
 *
 * This header is freestanding, because the BPF programs follow these too (capturer.h).
 */
#pragma once

#include "base/common.h"

struct usp_variable {
    uint64_t address;
    uint64_t is_slot; /* `address` is that of a GOT slot, which holds the variable's */
};

enum usp_tls_access {
    USP_TLS_AT_OFFSET,       /* a program's own block: there is no slot */
    USP_TLS_OFFSET_IN_SLOT,  /* the initial-exec model */
    USP_TLS_MODULE_IN_SLOT,  /* the dynamic models: an index into the thread's DTV */
    USP_TLS_DESCRIPTOR_SLOT, /* either of these two, as the dynamic linker has chosen */
};

/* The way from a thread pointer to a file's block of thread-local variables. */
struct usp_tls_block {
    uint64_t slot;
    int32_t addend;     /* to the offset that the slot gives */
    uint8_t access;     /* enum usp_tls_access */
    int8_t dtv_pointer; /* its offset from the thread pointer */
    uint8_t dtv_entry_size;
};

struct usp_object;

/* These take a 64-bit file, and return its own addresses. A variable that it lacks is at 0. */
struct usp_variable usp_variable_named(const struct usp_object *object, const char *name);
struct usp_tls_block usp_tls_block_of(const struct usp_object *object);
/* The GOT slot through which the file calls a function of another, or 0. */
uint64_t usp_import_slot(const struct usp_object *object, const char *name);
