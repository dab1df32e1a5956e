#include "cfi/format.h"

#include "base/alloc.h"
#include "base/search.h"

bool usp_functions_find(const struct usp_function *functions, uint64_t address,
                        struct usp_function *function)
{
    size_t count = arrlenu(functions);
    size_t next = usp_count_up_to(functions, count, sizeof *functions, address);
    struct usp_range *gap = &function->addresses;
    if (next > 0 && address < functions[next - 1].addresses.end) {
        *function = functions[next - 1];
        return true;
    }
    if (next > 0)
        gap->start = USP_MAX(gap->start, functions[next - 1].addresses.end);
    if (next < count)
        gap->end = USP_MIN(gap->end, functions[next].addresses.start);
    return false;
}

void usp_functions_append(struct usp_function **functions, const struct usp_function *more)
{
    USP_EACH (function, more)
        USP_TRY_PUT(*functions, *function);
}

void usp_functions_sort(struct usp_function *functions)
{
    if (!functions)
        return;
    if (!USP_SORT_BY_START(functions))
        USP_CLEAR(functions);
    size_t kept = 0;
    USP_EACH (function, functions) {
        if (function->addresses.start >= function->addresses.end)
            continue;
        if (kept > 0) {
            struct usp_range *previous = &functions[kept - 1].addresses;
            previous->end = USP_MIN(previous->end, function->addresses.start);
            kept -= previous->start == previous->end;
        }
        functions[kept++] = *function;
    }
    stbds_header(functions)->length = kept;
}
