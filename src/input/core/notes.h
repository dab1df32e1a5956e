/* Parses the notes of a Linux core. The results point into the core's bytes. */
#pragma once

#include "arch/arch.h"

struct usp_core_thread {
    int32_t tid;
    int signal_number;
    struct usp_bytes registers; /* as usp_registers_from_status takes them */
    uint64_t signature_mask;
    uint64_t thread_pointer; /* if it is not among the registers */
};

struct usp_core_mapping {
    struct usp_range addresses;
    uint64_t offset;
    const char *path;
};

enum {
    USP_CORE_COMM_SIZE = 16
};

/* It starts zeroed. */
struct usp_core_notes {
    int32_t pid;
    char comm[USP_CORE_COMM_SIZE + 1];
    struct usp_core_thread *threads;   /* stb_ds array; the thread that dumped the core is first */
    struct usp_core_mapping *mappings; /* stb_ds array of the mapped files; qemu lists none */
    struct usp_bytes auxiliary_vector;
};

/* Returns false if a note is damaged. The other notes are still added. */
bool usp_core_notes_add(struct usp_core_notes *notes, const struct usp_arch *arch,
                        struct usp_bytes bytes);
void usp_core_notes_deinit(struct usp_core_notes *notes);

/* Returns the value of this AT_ type in the auxiliary vector, or 0. */
uint64_t usp_core_auxiliary(const struct usp_core_notes *notes, const struct usp_arch *arch,
                            uint64_t type);
