/* Accesses a running process: its memory, and the registers of its threads in a ptrace stop. */
#pragma once

#include "walk/snapshot.h"

/* Returns how many bytes could be read, starting at `address`. */
size_t usp_live_read(int32_t tid, uint64_t address, size_t size, void *out);
/* The same through any thread of the process that lives. */
size_t usp_live_read_process(int32_t pid, uint64_t address, size_t size, void *out);

/*
 * These let the snapshot read the code, or all the memory, of the process of thread `*tid`. The
 * snapshot keeps the pointer `tid`.
 */
void usp_live_set_code_reader(int32_t *tid, struct usp_snapshot *snapshot);
void usp_live_set_memory_reader(int32_t *tid, struct usp_snapshot *snapshot);

/* Reads a stopped thread's registers. Returns their architecture, or NULL with errno set. */
const struct usp_arch *usp_live_registers(int32_t tid, struct usp_registers *registers);
bool usp_live_set_pc(const struct usp_arch *arch, int32_t tid, uint64_t pc);
/* Writes to the memory of a stopped thread's process, including read-only code. */
bool usp_live_write(int32_t tid, uint64_t address, struct usp_bytes bytes);
