#include "rule/signal_step.h"
#include "self/images.h"
#include "self/own_walk.h"
#include "self/readable.h"
#include "self/rule_store.h"
#include "self/spare_stack.h"

static bool read_memory(void *window, uint64_t address, size_t size, void *out)
{
    return usp_read_own(window, address, size, out) == size;
}

struct usp_memory usp_own_memory(struct usp_own_walk *walk)
{
    return (struct usp_memory){.read = read_memory, .context = &walk->readable};
}

struct usp_step_state usp_own_step_state(const struct usp_registers *registers)
{
    bool link_known = USP_HOST_HAS_LINK && usp_register_known(registers, USP_X30);
    return (struct usp_step_state){
        .pc = registers->pc,
        .sp = registers->value[USP_HOST_SP],
        .fp = registers->value[USP_HOST_FP],
        .link = link_known ? registers->value[USP_X30] : 0,
        .address_mask = usp_host_address_mask(),
        .fp_known = usp_register_known(registers, USP_HOST_FP),
        .link_known = link_known,
    };
}

/* Tries the salts from the cheapest on. */
static uint64_t find_entry(struct usp_own_walk *walk)
{
    uint64_t key = walk->state.pc + !walk->is_return_address;
    uint64_t entry = usp_store_find(key, walk->salt);
    if (!entry && walk->salt)
        entry = usp_store_find(key, walk->salt = 0);
    struct usp_image image;
    uint32_t salt;
    if (!entry && usp_image_find(key - 1, &image) && usp_image_salt(&image, key - 1, &salt))
        entry = usp_store_find(key, walk->salt = salt);
    return entry;
}

static enum usp_step_result step_over_signal(const struct usp_memory *memory,
                                             struct usp_step_state *state)
{
    struct usp_signal_layout layout = usp_signal_layout_of(USP_HOST);
    return usp_signal_step(&layout, USP_HOST_WORD, memory, state);
}

/* Any stored rule, with every read checked. */
__attribute__((noinline)) static bool step(struct usp_own_walk *walk, uint64_t entry)
{
    bool is_signal = usp_stored_kind(entry) == USP_STORED_SIGNAL;
    struct usp_memory memory = usp_own_memory(walk);
    struct usp_step_state caller = walk->state;
    struct usp_rule rule = usp_store_unpack(entry);
    if ((is_signal ? step_over_signal(&memory, &caller)
                   : usp_step(&rule, USP_HOST_WORD, &memory, &caller)) != USP_STEPPED)
        return false;
    walk->state = caller;
    walk->is_return_address = !is_signal;
    if (is_signal)
        walk->first_sp_on_stack = caller.sp;
    usp_reach(&walk->readable, caller.sp);
    return true;
}

enum usp_end usp_walk_by_store(struct usp_own_walk *walk)
{
    for (;;) {
        usp_sprint(walk);
        uint64_t entry = find_entry(walk);
        if (usp_stored_kind(entry) == USP_STORED_ROOT)
            return USP_END_ROOT;
        if (entry && walk->next == walk->limit)
            return USP_END_DEPTH_LIMIT;
        if (!entry || !step(walk, entry))
            return USP_END_NOT_YET;
        usp_own_walk_push(walk, walk->state.pc);
    }
}

size_t usp_walk_own(const struct usp_registers *registers, void **addresses, size_t most,
                    enum usp_end *end)
{
    struct usp_own_walk walk;
    walk.state = usp_own_step_state(registers);
    walk.is_return_address = false;
    walk.salt = 0;
    walk.readable = usp_known_stack;
    walk.first_sp_on_stack = walk.state.sp;
    walk.next = walk.first_caller = addresses;
    walk.limit = addresses + most;
    walk.first_registers = registers;
    if (USP_UNLIKELY(!usp_range_holds(walk.readable, walk.state.sp)))
        usp_reach(&walk.readable, walk.state.sp);
    walk.end = usp_walk_by_store(&walk);
    if (!walk.end && !usp_call_on_spare_stack(usp_finish_own_walk, &walk))
        walk.end = USP_END_NO_UNWIND_INFO;
    if (USP_UNLIKELY(!usp_range_holds(usp_known_stack, walk.first_sp_on_stack)) &&
        walk.state.sp != walk.first_sp_on_stack)
        usp_learn_stack(walk.first_sp_on_stack);
    *end = walk.end;
    return (size_t)(walk.next - addresses);
}
