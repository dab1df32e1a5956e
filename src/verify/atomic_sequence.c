#include "verify/atomic_sequence.h"

#include "base/cursor.h"
#include "os/live.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    LONGEST_SEQUENCE = 16,
    LONGEST_ENCODING = 4
};

struct exit {
    uint64_t address;
    uint8_t original[LONGEST_ENCODING];
};

/* Where control leaves: after the store, and by each branch out. Returns their number. */
static size_t find_exits(const struct usp_arch *arch, int32_t tid, uint64_t start,
                         struct exit exits[LONGEST_SEQUENCE])
{
    uint8_t buffer[LONGEST_SEQUENCE * LONGEST_ENCODING];
    struct usp_bytes code = {
        buffer, usp_live_read(tid, usp_without_mode(arch, start), sizeof buffer, buffer)};
    struct usp_instruction instruction = {0};
    uint64_t targets[LONGEST_SEQUENCE];
    size_t target_count = 0;
    size_t size = 0;
    for (unsigned i = 0; !instruction.stores_exclusive; i++) {
        arch->decode(usp_bytes_from(code, size), start + size, &instruction);
        if (i == LONGEST_SEQUENCE - 1 || instruction.flow > USP_FLOW_BRANCH ||
            instruction.flow == USP_FLOW_CALL || instruction.flow == USP_FLOW_JUMP)
            return 0;
        if (instruction.flow == USP_FLOW_BRANCH)
            targets[target_count++] = instruction.target;
        size += instruction.length;
    }
    size_t count = 0;
    exits[count++].address = usp_without_mode(arch, start + size);
    for (size_t i = 0; i < target_count; i++)
        if (targets[i] - start > size)
            exits[count++].address = usp_without_mode(arch, targets[i]);
    return count;
}

bool usp_run_atomic_sequence(const struct usp_arch *arch, int32_t tid,
                             const struct usp_registers *registers)
{
    bool is_thumb = registers->mode == USP_MODE_THUMB;
    struct usp_bytes trap = arch->breakpoints[is_thumb];
    struct exit exits[LONGEST_SEQUENCE];
    size_t count = find_exits(arch, tid, registers->pc | is_thumb, exits);
    for (size_t i = 0; i < count; i++)
        if (usp_live_read(tid, exits[i].address, trap.size, exits[i].original) != trap.size)
            return false;
    size_t armed = 0;
    while (armed < count && usp_live_write(tid, exits[armed].address, trap))
        armed++;
    siginfo_t stop;
    bool runs = count && armed == count && ptrace(PTRACE_CONT, tid, NULL, NULL) == 0;
    if (runs)
        TEMP_FAILURE_RETRY(waitid(P_PID, (id_t)tid, &stop, WSTOPPED | WEXITED | WNOWAIT | __WALL));
    for (size_t i = 0; i < armed; i++)
        usp_live_write(tid, exits[i].address, (struct usp_bytes){exits[i].original, trap.size});
    return runs;
}
