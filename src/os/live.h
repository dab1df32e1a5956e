/* A process of this machine that still runs: its memory, and the registers of its stopped threads.
 */
#pragma once

#include "walk/snapshot.h"

/* Returns how many bytes could be read, from the first on. */
size_t usp_live_read(int32_t tid, uint64_t address, size_t size, void *out);

/* Lets the snapshot read code, or all memory, of the process of thread `*tid`, which must last. */
void usp_live_lend_code(int32_t *tid, struct usp_snapshot *snapshot);
void usp_live_lend_memory(int32_t *tid, struct usp_snapshot *snapshot);

/* The registers of a thread in a ptrace stop. Returns their architecture, or NULL with errno set.
 */
const struct usp_arch *usp_live_registers(int32_t tid, struct usp_registers *registers);
bool usp_live_set_pc(const struct usp_arch *arch, int32_t tid, uint64_t pc);
/* Writes to the process of a thread in a ptrace stop, even where that holds code. */
bool usp_live_write(int32_t tid, uint64_t address, struct usp_bytes bytes);
