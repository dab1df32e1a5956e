/* What is known of a frame at one instruction, and how an instruction changes it. */
#pragma once

#include "arch/instruction.h"
#include "cfi/row.h"

enum usp_value_base {
    USP_VALUE_UNKNOWN,
    USP_VALUE_CFA,     /* the CFA + offset */
    USP_VALUE_DYNAMIC, /* SP as it was after an alloca or a realignment, + offset */
    USP_VALUE_CALLERS, /* what register `offset` held in the caller */
    USP_VALUE_NUMBER,  /* the offset itself, if it could be the size of a large frame */
};

struct usp_value {
    int32_t offset : 29;
    uint32_t base : 3; /* enum usp_value_base */
};

/* Equal states are equal bytes. */
struct usp_frame_state {
    struct usp_value registers[USP_MAX_REGISTERS];
    struct usp_value saved_at[USP_MAX_REGISTERS]; /* where the caller's value of each is */
    /* A realigned frame keeps a pointer to the CFA in a slot. */
    struct usp_value anchor_at;
    struct usp_value anchor;
    uint8_t compared_with_sp; /* a register, just before a branch; else USP_NO_REGISTER */
    bool made_system_call;
    bool is_root;
    bool unused; /* leaves no padding */
};

struct usp_frame_state usp_frame_state_at_entry(const struct usp_arch *arch);

/* The state after `instruction`; for a call, once it has returned. False if nothing changes. */
bool usp_frame_state_apply(const struct usp_arch *arch, const struct usp_instruction *instruction,
                           struct usp_frame_state *state);
/* Then, for a branch, what follows from its being taken or not. */
void usp_frame_state_decide(const struct usp_arch *arch, const struct usp_instruction *branch,
                            bool taken, struct usp_frame_state *state);

/* Keeps what holds on both paths. */
void usp_frame_state_meet(const struct usp_arch *arch, const struct usp_frame_state *other,
                          struct usp_frame_state *state);
/* Whether two paths in these states can be of one function. */
bool usp_frame_states_agree(const struct usp_arch *arch, const struct usp_frame_state *a,
                            const struct usp_frame_state *b);

/* Whether the frame is gone or not yet built, so that a return or a tail call can come. */
bool usp_frame_state_is_bare(const struct usp_arch *arch, const struct usp_frame_state *state);
/* Whether some value that the caller counts on is nowhere to be found. */
bool usp_frame_state_has_lost_register(const struct usp_arch *arch,
                                       const struct usp_frame_state *state);
bool usp_frame_state_has_lost(const struct usp_arch *arch, const struct usp_frame_state *state,
                              unsigned number);
bool usp_frame_state_finds_cfa(const struct usp_arch *arch, const struct usp_frame_state *state);

/*
 * Sets the row's rules, and appends the expressions that they need to an stb_ds array. Returns
 * false if the caller cannot be found from this state.
 */
bool usp_frame_state_row(const struct usp_arch *arch, const struct usp_frame_state *state,
                         uint8_t **expressions, struct usp_row *row);

static inline bool usp_values_equal(struct usp_value a, struct usp_value b)
{
    return a.base == b.base && a.offset == b.offset;
}

static inline struct usp_value usp_callers_value(unsigned number)
{
    return (struct usp_value){(int32_t)number, USP_VALUE_CALLERS};
}
