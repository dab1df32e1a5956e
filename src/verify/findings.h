/* What verify has found: a verdict on each distinct instruction, and the faults behind them. */
#pragma once

#include "export/rule_text.h"
#include "walk/module.h"
#include "walk/stack.h"

/* What a walk may read. */
enum usp_view {
    USP_VIEW_LIVE,   /* all of the process */
    USP_VIEW_SAMPLE, /* what a perf sample holds */
    USP_VIEW_COUNT,
};

enum usp_outcome {
    USP_EXACT,
    USP_SHORT, /* true as far as it goes, and it says that it stopped */
    USP_WRONG,
    USP_OUTCOME_COUNT,
};

struct usp_verdict_on_walk {
    uint8_t outcome; /* enum usp_outcome */
    bool false_root; /* wrong, yet it ends in root */
    bool invented;   /* it has a frame that is nowhere in the true stack */
    bool mended;     /* exact, but only since a wrong rule was seen through */
};

/* An address of a module's file; of the process, where there is no file. */
struct usp_place {
    struct usp_module *module; /* NULL if nothing is mapped there */
    uint64_t address;
};

/* A rule that is wrong, or a place where walks stop. */
struct usp_fault {
    struct usp_place place;
    struct usp_place first_seen_at; /* the instruction that the thread was at */
    uint8_t outcome;                /* USP_EXACT if it was mended */
    uint8_t views;                  /* a bit for each that it shows in */
    uint8_t end;                    /* enum usp_end, of the walk */
    uint8_t via;                    /* enum usp_via, of the rule used */
    bool has_rule;
    struct usp_rule_text used;
    struct usp_rule_text right;
    char lost_register[16]; /* if the rule fails only in restoring this one... */
    char lost_register_used[24];
    char lost_register_right[24];
    uint64_t count; /* of instructions whose stacks it spoils */
};

struct usp_judged_instruction {
    struct usp_place place;
    struct usp_verdict_on_walk verdicts[USP_VIEW_COUNT];
};

/* Zeroed, there are none. */
struct usp_findings {
    uint64_t step_count;
    struct usp_judged_instruction *instructions; /* stb_ds array */
    struct usp_fault *faults;                    /* stb_ds array */
    struct {
        struct usp_fault_key {
            struct usp_place place;
            uint64_t outcome;
        } key;
        size_t value;
    } * fault_numbers;
};

void usp_findings_deinit(struct usp_findings *findings);
/* Merges the fault with an earlier one of the same place and outcome. */
void usp_findings_add_fault(struct usp_findings *findings, const struct usp_fault *fault);

struct usp_score {
    uint64_t outcomes[USP_OUTCOME_COUNT];
    uint64_t false_roots;
    uint64_t invented;
    uint64_t mended;
};

/* Of all instructions, or a module's, or a function's. */
struct usp_group {
    struct usp_place place; /* a function's first judged instruction */
    char *function;         /* from malloc, or NULL */
    uint64_t count;
    struct usp_score scores[USP_VIEW_COUNT];
};

struct usp_fault_names {
    char *function; /* from malloc, or NULL */
    char *line;     /* "FILE:LINE", likewise */
    char *first_seen_in;
};

/* The findings, summed up and named. The arrays are stb_ds's, and the worst come first. */
struct usp_scoreboard {
    struct usp_group total;
    struct usp_group *modules;
    struct usp_group *functions;
    struct usp_fault_names *fault_names; /* one for each of the findings' faults */
};

/* Sorts the findings, which can take no more after this. */
void usp_scoreboard_init(struct usp_scoreboard *board, struct usp_findings *findings);
void usp_scoreboard_deinit(struct usp_scoreboard *board);

const char *usp_place_module(struct usp_place place);
