#include "walk/frame_chain.h"

#include <string.h>

/* On aarch64 gcc measures from SP even so, and sets FP before a function's first call. */
static bool keeps_chain(const struct usp_arch *arch, const struct usp_rule *rule, bool is_first)
{
    return rule->cfa == USP_RULE_FP || (usp_has_link_register(arch) && !is_first &&
                                        usp_rule_has_frame_record(rule, arch->word_size));
}

/* A leaf is in no chain, and its caller only in the link register. Returns whether it was added. */
static bool add_link(struct usp_rule_cache *cache, const struct usp_snapshot *snapshot,
                     size_t first, struct usp_stack *stack)
{
    const struct usp_arch *arch = snapshot->arch;
    const struct usp_cached_rule *here =
        usp_rule_cache_rule(cache, snapshot->space, stack->frames[first].address);
    if (!here || here->rule.ra != USP_RULE_RA_IN_LINK || stack->count == USP_MAX_FRAMES ||
        !usp_register_known(&snapshot->registers, arch->link_register))
        return false;
    struct usp_frame *caller = &stack->frames[first + 1];
    memmove(caller + 1, caller, (stack->count++ - first - 1) * sizeof *caller);
    *caller =
        usp_frame_at(arch, snapshot->registers.value[arch->link_register], here->rule.via, true);
    return true;
}

void usp_frame_chain_check(struct usp_rule_cache *cache, const struct usp_snapshot *snapshot,
                           size_t first, struct usp_stack *stack)
{
    const struct usp_arch *arch = snapshot->arch;
    const struct usp_space *space = snapshot->space;
    uint64_t mask = usp_snapshot_address_mask(snapshot);
    cache->arch = arch;
    bool has_link = add_link(cache, snapshot, first, stack);
    for (struct usp_frame *frame = &stack->frames[first + 1]; frame < stack->frames + stack->count;
         frame++)
        *frame = usp_frame_at(arch, frame->address & mask, frame->via, true);
    bool unbroken = true;
    stack->end = USP_END_FRAME_POINTER_CHAIN;
    for (size_t i = first; i < stack->count; i++) {
        const struct usp_cached_rule *here =
            usp_rule_cache_rule(cache, space, usp_frame_instruction(&stack->frames[i]));
        if (here && here->rule.ra != USP_RULE_RA_UNDEFINED) {
            unbroken &= (i == first && has_link) || keeps_chain(arch, &here->rule, i == first);
            continue;
        }
        stack->count = here || i == first ? i + 1 : i;
        if (here && unbroken)
            stack->end = USP_END_ROOT;
    }
}
