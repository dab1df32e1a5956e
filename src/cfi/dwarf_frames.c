#include "cfi/dwarf_frames.h"

#include "base/alloc.h"

void usp_dwarf_frames_deinit(struct usp_dwarf_frames *frames)
{
    USP_EACH (entry, frames->cies.entries)
        free((void *)(uintptr_t)entry->value);
    usp_map_deinit(&frames->cies);
    arrfree(frames->functions);
    usp_allowance_deinit(&frames->allowance);
}

static const struct usp_known_cie *cie_at(struct usp_dwarf_frames *frames, uint64_t offset)
{
    static const struct usp_known_cie no_cie = {.damage = "an FDE does not point to a CIE"};
    if (frames->last_cie && frames->last_cie_offset == offset)
        return frames->last_cie;
    const uint64_t *kept = usp_map_find(&frames->cies, offset);
    struct usp_known_cie *known = kept ? (void *)(uintptr_t)*kept : NULL;
    if (!known) {
        struct usp_dwarf_record record;
        if (usp_dwarf_read_record(&frames->section, offset, &record) ||
            record.kind != USP_DWARF_CIE)
            return &no_cie;
        known = USP_TRY_NEW(struct usp_known_cie);
        if (!known)
            return &no_cie;
        known->damage = usp_dwarf_read_cie(&frames->section, offset, &known->cie);
        if (usp_has_failed() || !usp_map_put(&frames->cies, offset, (uintptr_t)known)) {
            free(known);
            return &no_cie;
        }
    }
    frames->last_cie_offset = offset;
    frames->last_cie = known;
    return known;
}

const char *usp_dwarf_frames_fde(struct usp_dwarf_frames *frames, uint64_t offset,
                                 struct usp_dwarf_fde *fde, const struct usp_dwarf_cie **cie)
{
    struct usp_dwarf_record record;
    fde->addresses = (struct usp_range){0};
    const char *damage = usp_dwarf_read_record(&frames->section, offset, &record);
    if (damage)
        return damage;
    if (record.kind != USP_DWARF_FDE)
        return "the index does not point to an FDE";
    const struct usp_known_cie *known = cie_at(frames, record.cie_offset);
    if (cie)
        *cie = &known->cie;
    return known->damage ? known->damage
                         : usp_dwarf_read_fde(&frames->section, &record, &known->cie, fde);
}

bool usp_dwarf_frames_plausible(struct usp_dwarf_frames *frames, uint64_t offset)
{
    struct usp_dwarf_fde fde;
    if (usp_dwarf_frames_fde(frames, offset, &fde, NULL) ||
        fde.addresses.start == fde.addresses.end)
        return false;
    const struct usp_segment *code =
        usp_object_segment(frames->section.object, fde.addresses.start);
    return code && code->executable && fde.addresses.end <= code->addresses.end;
}

/* Takes in the record at `offset`, and moves past it unless it is damaged. */
static const char *scan_record(struct usp_dwarf_frames *frames, uint64_t *offset)
{
    struct usp_dwarf_record record;
    const char *damage = usp_dwarf_read_record(&frames->section, *offset, &record);
    if (damage)
        return damage;
    if (record.kind == USP_DWARF_CIE) {
        damage = cie_at(frames, *offset)->damage;
    } else if (record.kind == USP_DWARF_FDE) {
        struct usp_dwarf_fde fde;
        damage = usp_dwarf_frames_fde(frames, *offset, &fde, NULL);
        if (!damage)
            USP_TRY_PUT(frames->functions, ((struct usp_function){fde.addresses, *offset, 0}));
    } else if (frames->open_ended) {
        record.next_offset = frames->section.bytes.size;
    }
    if (!damage)
        *offset = record.next_offset;
    return damage;
}

static void scan(struct usp_dwarf_frames *frames)
{
    if (frames->scanned)
        return;
    struct usp_damage earlier_damage = frames->damage;
    uint64_t size = frames->section.bytes.size;
    uint64_t searched = 0;
    for (uint64_t offset = 0, last_sound = 0; offset < size && !usp_has_failed();) {
        uint64_t start = offset;
        const char *damage = scan_record(frames, &offset);
        if (!damage) {
            last_sound = start;
            continue;
        }
        usp_damage_note(&frames->damage, frames->name, damage, start);
        /* The fault may be in the length of the record before, which then hid others. */
        offset = USP_MAX(last_sound, searched) + 1;
        while (offset < size && !usp_has_failed() && !usp_dwarf_frames_plausible(frames, offset))
            offset++;
        searched = USP_MAX(offset, start);
    }
    usp_functions_sort(frames->functions);
    frames->scanned = !usp_has_failed();
    if (!frames->scanned) {
        arrfree(frames->functions);
        frames->damage = earlier_damage;
    }
}

size_t usp_dwarf_frames_memory(const void *state)
{
    const struct usp_dwarf_frames *frames = state;
    return arrlenu(frames->cies.entries) * sizeof(struct usp_known_cie) +
           USP_ARRAY_MEMORY(frames->functions);
}

bool usp_dwarf_frames_find(void *state, uint64_t address, struct usp_function *function)
{
    struct usp_dwarf_frames *frames = state;
    scan(frames);
    return usp_functions_find(frames->functions, address, function);
}

void usp_dwarf_frames_list(void *state, struct usp_function **functions, struct usp_damage *damage)
{
    struct usp_dwarf_frames *frames = state;
    scan(frames);
    usp_functions_append(functions, frames->functions);
    usp_damage_add(damage, &frames->damage);
}

const char *usp_dwarf_frames_rows(void *state, const struct usp_function *function,
                                  usp_row_visitor *visit, void *context)
{
    struct usp_dwarf_frames *frames = state;
    struct usp_dwarf_fde fde;
    const struct usp_dwarf_cie *cie = NULL;
    const char *damage = usp_dwarf_frames_fde(frames, function->record, &fde, &cie);
    if (damage)
        return damage;
    /* A function found by a scan may be a part of its FDE; one from the index never is. */
    if (frames->scanned ? !usp_range_holds(fde.addresses, function->addresses.start)
                        : fde.addresses.start != function->addresses.start)
        return "an FDE and the index disagree on a function's address";
    fde.addresses.end = USP_MIN(fde.addresses.end, function->addresses.end);
    return usp_allowance_charge(&frames->allowance, function, usp_cursor_left(&fde.instructions),
                                frames->section.bytes.size)
               ?: usp_dwarf_run_fde(&frames->section, cie, &fde, visit, context);
}
