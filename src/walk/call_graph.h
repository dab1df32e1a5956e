/*
 * Which calls can lead to which functions, as x86 code and its relocations tell. Hardware's samples
 * need this where they lack a return address, or may have one of another moment.
 */
#pragma once

#include "walk/rule_cache.h"

/* Whether a call can have made a frame: by itself, or through stubs, tail calls and cold parts. */
enum usp_reach {
    USP_REACH_NEVER,
    USP_REACH_MAYBE, /* the way passes through a pointer, or through code that is not known */
    USP_REACH_SURELY,
};

/*
 * Where control goes. It is a run-time address, which is that of code unless it has one of these
 * marks. 0 stands for a place that is not known.
 */
typedef uint64_t usp_target;
#define USP_TARGET_SLOT USP_BIT(63)     /* wherever this slot of a GOT leads */
#define USP_TARGET_RESOLVER USP_BIT(62) /* wherever this IFUNC's resolver chooses */

enum {
    USP_MOST_EXITS = 20,
    USP_MOST_REACHED = 96,
    USP_MOST_SEEN_CALLEES = 4,
    USP_CALL_NODE_BITS = 10,
    USP_SEEN_CALL_BITS = 14,
};

/* A target, and the others that it passes control to without a call. */
struct usp_call_node {
    usp_target target;
    uint64_t stamp;
    struct usp_range code; /* none for a slot or a resolver */
    bool is_open;          /* it may also go where `exits` does not say */
    bool is_stub;          /* it only passes control on, with the arguments as they are */
    uint8_t exit_count;
    usp_target exits[USP_MOST_EXITS];
};

/* The functions that earlier stacks had above one return address. */
struct usp_seen_call {
    uint64_t return_address;
    uint64_t stamp;
    uint8_t count;     /* one more than fits, if there were more */
    uint8_t sightings; /* up to 255 */
    struct usp_range callees[USP_MOST_SEEN_CALLEES];
};

/* Direct-mapped. A zeroed graph is empty. Set the architecture in `rules` before each walk. */
struct usp_call_graph {
    struct usp_rule_cache rules;
    struct usp_call_node nodes[1 << USP_CALL_NODE_BITS];
    struct usp_seen_call seen[1 << USP_SEEN_CALL_BITS];
};

/* The functions that can run in the frame that a call makes. */
struct usp_reached {
    bool is_open; /* there may be others */
    bool has_slot;
    size_t count;
    struct usp_range functions[USP_MOST_REACHED];
};

/* For the call or jump that is at `address`. */
usp_target usp_target_of(const struct usp_snapshot *snapshot, uint64_t address,
                         const struct usp_instruction *instruction);
/* For the call that ends at `return_address`. */
usp_target usp_target_before(const struct usp_snapshot *snapshot, uint64_t return_address);

void usp_call_graph_follow(struct usp_call_graph *graph, const struct usp_snapshot *snapshot,
                           usp_target target, struct usp_reached *reached);
/* Whether a call to `target` can have made the frame that is at `address`. */
enum usp_reach usp_call_graph_reach(struct usp_call_graph *graph,
                                    const struct usp_snapshot *snapshot, usp_target target,
                                    uint64_t address);
/* Whether a call to `target` can get to `start` through nothing but stubs. */
bool usp_call_graph_enters(struct usp_call_graph *graph, const struct usp_snapshot *snapshot,
                           usp_target target, uint64_t start);
/* The reach of the call that made the frame at `index`. It is MAYBE if no call did. */
enum usp_reach usp_call_graph_link(struct usp_call_graph *graph,
                                   const struct usp_snapshot *snapshot,
                                   const struct usp_stack *stack, size_t index);

/* Remembers the calls between the frames from `first` on, for those that go through pointers. */
void usp_call_graph_learn(struct usp_call_graph *graph, const struct usp_space *space,
                          const struct usp_stack *stack, size_t first);
/* NULL if that call has not been seen, or has had too many callees to tell. */
const struct usp_seen_call *usp_call_graph_seen(const struct usp_call_graph *graph,
                                                const struct usp_space *space,
                                                uint64_t return_address);
/* How often that call was seen, if it has led to `address`. Else 0, or -1 if that is forgotten. */
int usp_call_graph_sightings(const struct usp_call_graph *graph, const struct usp_space *space,
                             uint64_t return_address, uint64_t address);
