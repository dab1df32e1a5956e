/* Runs the work of chain.c through a build of plugin.c that is not where a file's name says. */
#define main chain_main
#include "chain.c" /* NOLINT(bugprone-suspicious-include) */
#undef main

#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>

enum {
    PAGE = 4096
};

typedef void plugin_function(void (*work)(void));

static char **arguments;

/* Loads the library that starts at `start` in the file, as Android's linker does with an APK. */
static char *load_embedded(int fd, off_t start)
{
    static char page[PAGE];
    if (pread(fd, page, PAGE, start) != PAGE)
        abort();
    const ElfW(Ehdr) *header = (void *)page;
    const ElfW(Phdr) *segment = (void *)(page + header->e_phoff);
    char *base = mmap(NULL, (size_t)16 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; i < header->e_phnum; i++, segment++) {
        int protection = PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0) |
                         (segment->p_flags & PF_W ? PROT_WRITE : 0);
        if (segment->p_type != PT_LOAD)
            continue;
        volatile char *first = mmap(
            base + (segment->p_vaddr & -PAGE), segment->p_vaddr % PAGE + segment->p_filesz,
            protection, MAP_PRIVATE | MAP_FIXED, fd, start + (off_t)(segment->p_offset & -PAGE));
        if (segment->p_flags & PF_W) /* as relocation does, after which a core holds the page */
            *first = *first;
    }
    return base;
}

/* embedded FILE [START ADDRESS]...: calls the function at ADDRESS in each library of FILE. */
FRAME void with_embedded(void)
{
    int fd = open(arguments[0], O_RDONLY);
    for (char **pair = arguments + 1; *pair; pair += 2)
        ((plugin_function *)(load_embedded(fd, atol(pair[0])) + atol(pair[1])))(work);
}

/* reused LIBRARY OTHER: generates OTHER's code in the place of LIBRARY's, after dlclose. */
FRAME void with_reused_address(void)
{
    void *library = dlopen(arguments[0], RTLD_NOW);
    plugin_function *function = dlsym(library, "in_plugin");
    Dl_info place;
    dladdr(function, &place);
    char *page = (char *)((uintptr_t)function & -PAGE);
    dlclose(library);
    page = mmap(page, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    if (pread(open(arguments[1], O_RDONLY), page, PAGE, page - (char *)place.dli_fbase) != PAGE)
        abort();
    mprotect(page, PAGE, PROT_READ | PROT_EXEC);
    function(work);
}

static plugin_function *deleted_function;
static pthread_t predecessor;

FRAME void *last_thread(void *unused)
{
    pthread_join(predecessor, NULL);
    deleted_function(work);
    return unused;
}

/* The library is deleted before it is loaded, so no profiler can have seen its path. */
static void *loading_thread(void *unused)
{
    pthread_join(predecessor, NULL);
    int fd = open(arguments[0], O_RDONLY);
    char path[64];
    unlink(arguments[0]);
    snprintf(path, sizeof path, "/proc/thread-self/fd/%d", fd);
    deleted_function = dlsym(dlopen(path, RTLD_NOW), "in_plugin");
    close(fd);
    predecessor = pthread_self();
    pthread_create(&(pthread_t){0}, NULL, last_thread, NULL);
    return unused;
}

/* split FILE START ADDRESS SIZE: as a hooking library does, splits the mapping of SIZE bytes. */
FRAME void with_split(void)
{
    size_t size = (size_t)atol(arguments[3]);
    char *base = mmap(NULL, size, PROT_READ | PROT_EXEC, MAP_PRIVATE, open(arguments[0], O_RDONLY),
                      atol(arguments[1]));
    for (size_t offset = PAGE; offset < size; offset += 2 * (size_t)PAGE) {
        mprotect(base + offset, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC);
        mprotect(base + offset, PAGE, PROT_READ | PROT_EXEC);
    }
    ((plugin_function *)(base + atol(arguments[2])))(work);
}

/* reread LIBRARY: maps it again for reading, as libbacktrace does, and then deletes it. */
FRAME void with_reread(void)
{
    plugin_function *function = dlsym(dlopen(arguments[0], RTLD_NOW), "in_plugin");
    int fd = open(arguments[0], O_RDONLY);
    void *below_libraries = (void *)(1 << 30);
    KEEP(mmap(below_libraries, (size_t)lseek(fd, 0, SEEK_END), PROT_READ, MAP_PRIVATE, fd, 0));
    close(fd);
    unlink(arguments[0]);
    function(work);
}

int main(int argc, char **argv)
{
    chain_main(1, argv);
    arguments = argv + 2;
    if (!strcmp(argv[1], "embedded")) {
        with_embedded();
    } else if (!strcmp(argv[1], "reused")) {
        with_reused_address();
    } else if (!strcmp(argv[1], "split")) {
        with_split();
    } else if (!strcmp(argv[1], "reread")) {
        with_reread();
    } else { /* deleted LIBRARY: it is used after the main thread and its loader have ended */
        predecessor = pthread_self();
        pthread_create(&(pthread_t){0}, NULL, loading_thread, NULL);
        pthread_exit(NULL);
    }
    return 0;
}
