/* .eh_frame or .debug_frame: a section of CIEs and FDEs, indexed by reading it through. */
#pragma once

#include "cfi/allowance.h"
#include "cfi/dwarf.h"
#include "cfi/format.h"

struct usp_known_cie {
    const char *damage;
    struct usp_dwarf_cie cie;
};

struct usp_dwarf_frames {
    const char *name;
    struct usp_dwarf_section section;
    bool open_ended; /* with no section header, the bytes go on past the last record */

    struct usp_map cies; /* from an offset to a usp_known_cie */
    uint64_t last_cie_offset;
    const struct usp_known_cie *last_cie;

    bool scanned;
    struct usp_function *functions;
    struct usp_damage damage;
    struct usp_allowance allowance;
};

void usp_dwarf_frames_deinit(struct usp_dwarf_frames *frames);

/* Reads the FDE at `offset`. Its addresses are empty if they cannot be read. `cie` may be NULL. */
const char *usp_dwarf_frames_fde(struct usp_dwarf_frames *frames, uint64_t offset,
                                 struct usp_dwarf_fde *fde, const struct usp_dwarf_cie **cie);
/* Whether there is a sound FDE at `offset` that describes code of the object. */
bool usp_dwarf_frames_plausible(struct usp_dwarf_frames *frames, uint64_t offset);

/* The operations of usp_format, for a state that starts with a usp_dwarf_frames. */
size_t usp_dwarf_frames_memory(const void *state);
bool usp_dwarf_frames_find(void *state, uint64_t address, struct usp_function *function);
void usp_dwarf_frames_list(void *state, struct usp_function **functions, struct usp_damage *damage);
const char *usp_dwarf_frames_rows(void *state, const struct usp_function *function,
                                  usp_row_visitor *visit, void *context);
