/* The test's own process as a target of the public API. Any thread may call these. */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <string.h>
#include <sys/uio.h>
#include <sys/utsname.h>
#include <unistd.h>
#include <unspool/unspool.h>

#define FRAME __attribute__((noinline))
/* After a call, it keeps that from being a tail call. */
#define KEEP_FRAME() __asm__ volatile("" : : : "memory")

enum {
    OWN_ABI = sizeof(void *) == 8 ? USP_ABI_64 : USP_ABI_32,
    OWN_MOST_CALLS = 64
};

static inline int own_machine(void)
{
    struct utsname host;
    return uname(&host) == 0 ? usp_machine_from_uname(host.machine) : 0;
}

/* Through the kernel, which minds neither a bad address nor a sanitizer's red zones. */
static inline size_t read_own(void *context, uint64_t address, size_t size, void *out)
{
    (void)context;
    struct iovec here = {out, size};
    struct iovec there = {(void *)(uintptr_t)address, size};
    return (size_t)process_vm_readv(getpid(), &here, 1, &there, 1, 0);
}

struct own_mapper {
    struct usp_cache *cache;
    struct usp_address_space *space;
};

static inline int map_own_object(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size;
    const struct own_mapper *mapper = context;
    const char *path = *object->dlpi_name ? object->dlpi_name : "/proc/self/exe";
    struct usp_module *module;
    if (*path != '/')
        return 0; /* the vDSO */
    int status = usp_cache_load_file(mapper->cache, path, NULL, &module);
    for (size_t i = 0; !status && i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X))
            status = usp_address_space_map(mapper->space, object->dlpi_addr + segment->p_vaddr,
                                           segment->p_memsz, segment->p_offset, module);
    }
    return status;
}

static inline int map_own_process(struct usp_cache *cache, struct usp_address_space *space)
{
    return dl_iterate_phdr(map_own_object, &(struct own_mapper){cache, space});
}

/* A chain of calls that writes itself down, and at its end lets the test look at it. */
struct own_chain {
    void (*inspect)(struct own_chain *chain);
    void *context;
    size_t call_count;
    uint64_t return_addresses[OWN_MOST_CALLS]; /* outermost first */
    uint64_t registers[32];
    struct usp_dwarf_state state; /* as the innermost call returns */
};

FRAME static void end_chain(struct own_chain *chain)
{
    enum {
        X86_64_FP = 6,
        AARCH64_FP = 29
    };
    int machine = own_machine();
    int sp = usp_machine_sp_dwarf_number(machine, OWN_ABI) & 31;
    int fp = machine == USP_MACHINE_AARCH64 ? AARCH64_FP : X86_64_FP;
    chain->registers[sp] = (uintptr_t)__builtin_dwarf_cfa();
    read_own(NULL, (uintptr_t)__builtin_frame_address(0), sizeof(void *), &chain->registers[fp]);
    chain->state = (struct usp_dwarf_state){
        .struct_size = sizeof chain->state,
        .machine = machine,
        .abi = OWN_ABI,
        .pc = (uintptr_t)__builtin_return_address(0),
        .registers = chain->registers,
        .register_count = 32,
        .known_registers = UINT64_C(1) << sp | UINT64_C(1) << fp,
        .read_memory = read_own,
        .stack_address = chain->registers[sp],
    };
    chain->inspect(chain);
    KEEP_FRAME();
}

/* NOLINTNEXTLINE(misc-no-recursion) */
FRAME __attribute__((unused)) static void run_chain(struct own_chain *chain, unsigned depth)
{
    chain->return_addresses[chain->call_count++] = (uintptr_t)__builtin_return_address(0);
    depth ? run_chain(chain, depth - 1) : end_chain(chain);
    chain->call_count--;
}

static inline bool is_whole_chain(const struct own_chain *chain,
                                  const struct usp_unwind_result *result)
{
    if (result->stop != USP_STOP_ROOT || result->frame_count <= chain->call_count)
        return false;
    for (size_t i = 1; i <= chain->call_count; i++)
        if (result->addresses[i] != chain->return_addresses[chain->call_count - i])
            return false;
    return result->addresses[0] == chain->state.pc;
}
