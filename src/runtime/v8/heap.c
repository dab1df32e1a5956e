#include "runtime/v8/heap.h"

#include "runtime/text.h"

enum {
    WEAK_TAG = 2,
    LARGEST_ARRAY = 16 << 20,
    MOST_STRING_PARTS = 1 << 14,
};

int32_t usp_v8_type_of_map(const struct usp_v8 *v8, uint64_t map)
{
    uint64_t word = usp_v8_field(v8, map, v8->layout.map_instance_type);
    return word ? (uint16_t)word : USP_V8_NO_TYPE;
}

int32_t usp_v8_type(const struct usp_v8 *v8, uint64_t value)
{
    uint64_t map = usp_v8_field(v8, value, 0);
    /* A freshly copied object has its copy's address in place of its map. The rest is intact. */
    if (map && map % USP_V8_WORD == 0)
        map = usp_remote_word(v8->reader.remote, map);
    return usp_v8_type_of_map(v8, map);
}

uint64_t usp_v8_item(const struct usp_v8 *v8, uint64_t array, int32_t index)
{
    if (index < 0 ||
        index >= usp_v8_small_integer(usp_v8_field(v8, array, v8->layout.array_length)))
        return 0;
    return usp_v8_field(v8, array, v8->layout.array_data + (int64_t)index * USP_V8_WORD) &
           ~(uint64_t)WEAK_TAG;
}

uint8_t *usp_v8_bytes(const struct usp_v8 *v8, uint64_t array, int32_t offset)
{
    uint64_t length = usp_v8_field(v8, array, v8->layout.array_length);
    size_t size = (uint32_t)usp_v8_small_integer(length);
    uint8_t *bytes = NULL;
    if ((uint32_t)length || !size || size > LARGEST_ARRAY)
        return NULL;
    uint64_t start = array - USP_V8_HEAP_TAG + (uint64_t)offset;
    if (usp_remote_bytes(v8->reader.remote, start, size, arraddnptr(bytes, size)).size < size)
        arrfree(bytes);
    return bytes;
}

struct part {
    uint64_t string;
    uint32_t start;
    uint32_t count; /* at most */
};

static bool add_flat(const struct usp_v8 *v8, uint64_t data, bool is_one_byte, struct part part,
                     uint16_t **units)
{
    size_t unit_size = is_one_byte ? 1 : sizeof **units;
    size_t size = part.count * unit_size;
    if (!size)
        return true;
    uint16_t *added = arraddnptr(*units, part.count);
    if (usp_remote_bytes(v8->reader.remote, data + part.start * unit_size, size, added).size < size)
        return false;
    for (size_t i = part.count; is_one_byte && i-- > 0;)
        added[i] = ((const uint8_t *)added)[i];
    return true;
}

/* Appends a flat string's units. For any other string, pushes its parts, with the first on top. */
static bool add_part(const struct usp_v8 *v8, struct part part, struct part **parts,
                     uint16_t **units)
{
    const struct usp_v8_layout *layout = &v8->layout;
    int32_t type = usp_v8_type(v8, part.string);
    uint32_t length = (uint32_t)usp_v8_field(v8, part.string, layout->string_length);
    if (type < 0 || type >= layout->first_other_type || part.start > length)
        return false;
    part.count = USP_MIN(part.count, length - part.start);
    if ((type & USP_V8_REPRESENTATION) == USP_V8_SEQUENTIAL)
        return add_flat(v8, part.string - USP_V8_HEAP_TAG + (uint64_t)layout->string_data,
                        type & USP_V8_ONE_BYTE, part, units);
    uint64_t first = usp_v8_field(v8, part.string, layout->string_data);
    uint64_t second = usp_v8_field(v8, part.string, layout->string_data + USP_V8_WORD);
    switch (type & USP_V8_REPRESENTATION) {
    case USP_V8_EXTERNAL:
        return !(type & USP_V8_UNCACHED) &&
               add_flat(v8, second, type & USP_V8_ONE_BYTE, part, units);
    case USP_V8_CONS: /* V8 never slices a cons string, so `start` is 0 */
        arrput(*parts, ((struct part){second, 0, part.count}));
        break;
    case USP_V8_SLICED:
        part.start += (uint32_t)usp_v8_small_integer(second);
        break;
    case USP_V8_THIN:
        break;
    default:
        return false;
    }
    arrput(*parts, ((struct part){first, part.start, part.count}));
    return true;
}

bool usp_v8_units(const struct usp_v8 *v8, uint64_t string, size_t most, uint16_t **units)
{
    struct part *parts = NULL;
    arrput(parts, ((struct part){string, 0, (uint32_t)most}));
    bool is_valid = true;
    for (size_t i = 0; is_valid && arrlenu(parts) && arrlenu(*units) < most; i++) {
        struct part part = arrpop(parts);
        part.count = (uint32_t)USP_MIN(part.count, most - arrlenu(*units));
        is_valid = i < MOST_STRING_PARTS && add_part(v8, part, &parts, units);
    }
    arrfree(parts);
    return is_valid;
}

const char *usp_v8_text(const struct usp_v8 *v8, uint64_t string)
{
    uint16_t *units = NULL;
    const char *text = NULL;
    if (usp_v8_units(v8, string, USP_LONGEST_NAME, &units))
        text = usp_text_of_units(
            v8->runtime->infos,
            (struct usp_bytes){(const uint8_t *)units, arrlenu(units) * sizeof *units},
            sizeof *units);
    arrfree(units);
    return text;
}
