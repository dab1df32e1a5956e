/* usage: macho_loader FILE START SLOT. Maps the file whole, binds its one import, and runs it. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static char *image;
static size_t size;
static const char *path;

#ifdef WALK
#include "../../unit/own_process.h"

#include <stdio.h>

/* Prints the offsets of the frames that are in the file, and why the walk ended. */
static void walk(struct own_chain *chain)
{
    struct usp_cache *cache;
    struct usp_address_space *space;
    struct usp_unwinder *unwinder;
    struct usp_module *module;
    struct usp_unwind_result result = {.struct_size = sizeof result};
    if (usp_cache_create(NULL, &cache) || usp_address_space_create(&space) ||
        usp_unwinder_create(&unwinder) || map_own_process(cache, space) ||
        usp_cache_load_file(cache, path, NULL, &module) ||
        usp_address_space_map(space, (uintptr_t)image, size, 0, module) ||
        usp_unwind_dwarf(unwinder, space, &chain->state, &result))
        abort();
    for (size_t i = 0; i < result.frame_count; i++)
        if (result.addresses[i] - (uintptr_t)image < size)
            printf("%lx ", result.addresses[i] - (uintptr_t)image);
    puts(usp_stop_name(result.stop));
}
#endif

static long outside(long value)
{
#ifdef WALK
    run_chain(&(struct own_chain){.inspect = walk}, 0);
#endif
    return value + 1;
}

int main(int argc, char **argv)
{
    int fd = open(path = argv[1], O_RDONLY);
    size = (size_t)lseek(fd, 0, SEEK_END);
    image = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE, fd, 0);
    *(long (**)(long))(image + strtol(argv[3], NULL, 16)) = outside;
    return !((long (*)(long))(image + strtol(argv[2], NULL, 16)))(84);
}
