/* A file that may hold ELF files at offsets, as an APK does. */
#include "fuzz.h"

#include "base/file.h"
#include "object/code_layout.h"
#include "object/embedded.h"
#include "process/mapping_fit.h"

enum {
    MOST_OFFSETS = 16
};

void fuzz_embedded(struct usp_bytes input)
{
    USP_AUTO_CLOSE int fd = fuzz_file_of(input);
    USP_AUTO_FREE char *path = usp_path_of_descriptor(fd);
    uint64_t step = (input.size / MOST_OFFSETS + USP_SMALLEST_PAGE) & -USP_SMALLEST_PAGE;
    for (uint64_t offset = 0; offset <= input.size; offset += step) {
        struct usp_object *object = usp_embedded_open_at(NULL, path, offset);
        if (!object)
            continue;
        FUZZ_CHECK(object->image.size < input.size);
        struct usp_module_identity mapped = {.offsets = {offset, offset + USP_SMALLEST_PAGE},
                                             .may_be_part = true};
        usp_object_fits_mapping(object, &mapped);
        uint64_t layout = usp_code_layout(object);
        FUZZ_CHECK(usp_code_layouts_match(layout, layout));
        usp_object_destroy(usp_embedded_open_by_id(NULL, path, &object->build_id));
        usp_object_destroy(object);
    }
}
