/*
 * usage: find_tls PID FILE BIAS THREAD_POINTER
 * Prints where that thread has the file's thread-local variable `variable`, as a capture finds it.
 */
#include "object/symbols.h"
#include "os/live.h"
#include "runtime/remote_capturer.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static size_t read_process(const struct usp_remote *remote, uint64_t address, size_t size,
                           void *out)
{
    return usp_live_read(remote->pid, address, size, out);
}

int main(int count, char **arguments)
{
    struct usp_object *object = count == 5 ? usp_object_open(arguments[2], NULL) : NULL;
    if (!object)
        return 2;
    static struct usp_remote remote = {.read = read_process};
    static struct usp_remote_capturer reader = {.remote = &remote};
    remote.pid = (int32_t)strtol(arguments[1], NULL, 0);
    reader.capturer.thread_pointer = strtoull(arguments[4], NULL, 0);
    struct usp_tls_block block = usp_tls_block_of(object);
    block.slot += strtoull(arguments[3], NULL, 0);
    printf("%#" PRIx64 "\n", usp_resolve_tls(&reader.capturer, &block) +
                                 usp_object_symbol_extent(object, "variable").start);
    usp_object_destroy(object);
    return 0;
}
