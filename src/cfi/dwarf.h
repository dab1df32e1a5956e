/*
 * DWARF call frame information: DWARF 5 section 6.4 for .debug_frame, and the Linux Standard Base's
 * "Exception Frames" for .eh_frame. Nothing here allocates. A call that can fail returns NULL, or a
 * static text that says what is damaged.
 */
#pragma once

#include "base/cursor.h"
#include "cfi/row.h"
#include "object/object.h"

/* DW_EH_PE_: a format in the low bits, and what the value is relative to above them. */
enum {
    USP_PE_ABSPTR = 0x00,
    USP_PE_ULEB128 = 0x01,
    USP_PE_UDATA2 = 0x02,
    USP_PE_UDATA4 = 0x03,
    USP_PE_UDATA8 = 0x04,
    USP_PE_SIGNED = 0x08,
    USP_PE_SLEB128 = 0x09,
    USP_PE_SDATA2 = 0x0a,
    USP_PE_SDATA4 = 0x0b,
    USP_PE_SDATA8 = 0x0c,
    USP_PE_FORMAT_MASK = 0x0f,
    USP_PE_PCREL = 0x10,
    USP_PE_TEXTREL = 0x20,
    USP_PE_DATAREL = 0x30,
    USP_PE_FUNCREL = 0x40,
    USP_PE_ALIGNED = 0x50,
    USP_PE_BASE_MASK = 0x70,
    USP_PE_INDIRECT = 0x80,
    USP_PE_OMIT = 0xff,
};

struct usp_dwarf_section {
    const struct usp_arch *arch;
    const struct usp_object *object; /* for indirect pointers, and to fetch records; may be NULL */
    struct usp_bytes bytes;
    uint64_t address;
    uint64_t text_base;
    uint64_t data_base;
    bool is_debug_frame;
};

/* A pointer as `encoding` has it. The cursor's offsets count from the section's start. */
uint64_t usp_dwarf_read_pointer(const struct usp_dwarf_section *section, struct usp_cursor *cursor,
                                uint8_t encoding, uint8_t address_size, uint64_t function);

enum usp_dwarf_record_kind {
    USP_DWARF_TERMINATOR,
    USP_DWARF_CIE,
    USP_DWARF_FDE
};

struct usp_dwarf_record {
    enum usp_dwarf_record_kind kind;
    uint64_t next_offset;
    uint64_t cie_offset;    /* of an FDE */
    struct usp_cursor body; /* what follows the CIE's id or the FDE's pointer to it */
};

struct usp_dwarf_cie {
    uint64_t code_alignment;
    int64_t data_alignment;
    uint8_t address_size;
    uint8_t segment_size;
    uint8_t pointer_encoding;
    bool has_augmentation_data;
    struct usp_cursor instructions;
    struct usp_row initial; /* after the CIE's own instructions */
};

struct usp_dwarf_fde {
    struct usp_range addresses;
    struct usp_cursor instructions;
};

const char *usp_dwarf_read_record(const struct usp_dwarf_section *section, uint64_t offset,
                                  struct usp_dwarf_record *record);
const char *usp_dwarf_read_cie(const struct usp_dwarf_section *section, uint64_t offset,
                               struct usp_dwarf_cie *cie);
const char *usp_dwarf_read_fde(const struct usp_dwarf_section *section,
                               const struct usp_dwarf_record *record,
                               const struct usp_dwarf_cie *cie, struct usp_dwarf_fde *fde);

/* Runs the CIE's instructions on `cie->initial`. */
const char *usp_dwarf_run_cie(const struct usp_dwarf_section *section, struct usp_dwarf_cie *cie);
/* Runs the FDE's instructions. Rows before a damaged one are visited. */
const char *usp_dwarf_run_fde(const struct usp_dwarf_section *section,
                              const struct usp_dwarf_cie *cie, const struct usp_dwarf_fde *fde,
                              usp_row_visitor *visit, void *context);
