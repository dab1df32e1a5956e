#include "runtime/cpython/layout.h"

#include "base/cursor.h"
#include "object/symbols.h"

#include <limits.h>

static const struct usp_cpython_release releases[] = {
#include "runtime/cpython/releases.inc"
};

static struct usp_bytes bytes_of(const struct usp_object *object, const char *variable)
{
    uint64_t address = usp_object_symbol_extent(object, variable).start;
    return address ? usp_object_bytes_at(object, address) : (struct usp_bytes){0};
}

/*
 * Returns the top two bytes of PY_VERSION_HEX, or 0 before 3.9. Py_Version exists only from 3.11,
 * so older releases are recognised by the symbols that they added.
 */
static unsigned version_of(const struct usp_object *object)
{
    uint64_t stated = usp_u64_at(bytes_of(object, "Py_Version"), 0);
    if (stated)
        return (uint16_t)(stated >> 16);
    if (usp_object_symbol_extent(object, "PyExc_EncodingWarning").start)
        return 3 << 8 | 10;
    return usp_object_symbol_extent(object, "PyCMethod_Type").start ? 3 << 8 | 9 : 0;
}

/* _Py_DebugOffsets is the start of _PyRuntime. It is initialised data, so the file has it. */
static bool read_debug_offsets(struct usp_bytes offsets, struct usp_cpython_release *release)
{
    enum {
        FIRST_WITH_INTERNED_BYTE = 14
    };
    static const char cookie[] = "xdebugpy";
    if (offsets.size < strlen(cookie) || memcmp(offsets.data, cookie, strlen(cookie)) != 0)
        return false;
    release->is_free_threaded = usp_u64_at(offsets, release->debug_free_threaded);
    if (release->is_free_threaded && release->minor >= FIRST_WITH_INTERNED_BYTE)
        release->string_state_shift = CHAR_BIT;
    uint16_t numbers[sizeof release->layout / sizeof(uint16_t)];
    memcpy(numbers, &release->layout, sizeof numbers);
    for (size_t i = 0; i < USP_COUNT(numbers); i++)
        numbers[i] = numbers[i] ? (uint16_t)usp_u64_at(offsets, numbers[i]) : 0;
    memcpy(&release->layout, numbers, sizeof numbers);
    return true;
}

unsigned usp_cpython_release_of(const struct usp_object *object,
                                struct usp_cpython_release *release, struct usp_error *error)
{
    unsigned version = version_of(object);
    if (!version || version < (3U << 8 | releases[0].minor))
        return usp_fail(error, "it is Python 3.%u or older, or has lost its symbols",
                        releases[0].minor - 1U);
    for (size_t i = 0; i < USP_COUNT(releases) && version >= (3U << 8 | releases[i].minor); i++)
        *release = releases[i];
    if (release->debug_free_threaded &&
        !read_debug_offsets(bytes_of(object, "_PyRuntime"), release))
        return usp_fail(error, "it is Python %u.%u, and has no _Py_DebugOffsets", version >> 8,
                        version & 0xff);
    return version;
}
