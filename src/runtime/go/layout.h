/*
 * What a file's Go runtime looks like. Offsets in g and m change with each release, and a stripped
 * file has no types, so they are read from the assembly functions that use them.
 */
#pragma once

#include "cfi/go_switch.h"
#include "runtime/go/capture_config.h"

/* The register in which Go code keeps the current g. */
enum {
    USP_GO_X86_64_G = 14,
    USP_GO_AARCH64_G = 28,
};

/* Addresses are those of the file. What it lacks is zero. */
struct usp_go_layout {
    struct usp_go_switch switches[USP_GO_SWITCH_KIND_COUNT]; /* but the vDSO's, which rows follow */
    struct usp_range schedule;
    struct usp_range stoplockedm; /* where a thread waits for the goroutine that is locked to it */
    struct usp_range systemstack_switch; /* a goroutine's saved PC, while it expects to come back */
    uint16_t callback_link; /* in cgocallback's frame: the address of the next such frame */
    struct usp_go_config config;
    const char *unknown_function; /* the one that was not understood, if the rest is of no use */
};

void usp_go_layout_read(const struct usp_object *object, const struct usp_pclntab *table,
                        struct usp_go_layout *layout);
