/* What a process has loaded of a deleted file. */
#include "fuzz.h"

#include "base/cursor.h"
#include "object/symbols.h"
#include "process/loaded_image.h"

enum {
    BASE = 1 << 28,
    MOST_PAGES = 16,
};

static size_t read_memory(void *context, uint64_t address, size_t size, void *out)
{
    struct usp_bytes part = usp_slice_up_to(*(struct usp_bytes *)context, address - BASE, size);
    if (part.size)
        memcpy(out, part.data, part.size);
    return part.size;
}

/* The input is the memory. Its last bytes also give each page's offset, and whether it is code. */
void fuzz_loaded_image(struct usp_bytes input)
{
    struct usp_loaded_part *parts = NULL;
    for (uint64_t i = 0; i < USP_MIN(input.size / USP_SMALLEST_PAGE, MOST_PAGES); i++) {
        uint8_t choice = input.data[input.size - 1 - i];
        uint64_t start = BASE + i * USP_SMALLEST_PAGE;
        struct usp_loaded_part part = {{start, start + USP_SMALLEST_PAGE},
                                       (uint64_t)(choice / 2) * USP_SMALLEST_PAGE,
                                       choice % 2};
        arrput(parts, part);
    }
    struct usp_object *object =
        usp_loaded_image_rebuild("deleted", parts, (struct usp_range){BASE, BASE + input.size},
                                 &(struct usp_code_source){.read = read_memory, .context = &input});
    struct usp_object_symbol *symbols = NULL;
    if (object)
        usp_object_symbols(object, &symbols);
    arrfree(symbols);
    usp_object_destroy(object);
    arrfree(parts);
}
