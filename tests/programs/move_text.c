/*
 * To be preloaded. It moves a file's text into other memory at the same address, in each of the
 * ways that programs use to get huge pages.
 *
 * MOVE       anon, rwx, mremap, memfd or file
 * MOVE_WHOSE the end of a library's name; by default the program
 * MOVE_WHAT  "part" for the middle pages only, or "all" for the data too
 * MOVE_FROM  a file whose bytes are put there in place of the text's own
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    PAGE = 4096,
    ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS,
    WRITABLE = PROT_READ | PROT_WRITE,
};

static int is(const char *variable, const char *value)
{
    return !strcmp(getenv(variable) ?: "", value);
}

static int scratch_file(void)
{
    char path[] = "/tmp/text.XXXXXX";
    if (is("MOVE", "memfd"))
        return memfd_create("text", 0);
    int fd = mkstemp(path);
    unlink(path);
    return fd;
}

static void move(char *text, size_t size, off_t offset, int protection)
{
    char *copy = memcpy(mmap(NULL, size, WRITABLE, ANONYMOUS, -1, 0), text, size);
    if (getenv("MOVE_FROM") && pread(open(getenv("MOVE_FROM"), O_RDONLY), copy, size, offset) <= 0)
        abort();
    if (is("MOVE", "mremap")) {
        mprotect(copy, size, protection);
        mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, text);
        return;
    }
    if (is("MOVE", "anon")) {
        memcpy(mmap(text, size, WRITABLE, ANONYMOUS | MAP_FIXED, -1, 0), copy, size);
        mprotect(text, size, protection);
    } else if (is("MOVE", "rwx")) {
        /* A profiler hears of this mapping only once, and finds it still empty. */
        text = mmap(text, size, WRITABLE | PROT_EXEC, ANONYMOUS | MAP_FIXED, -1, 0);
        usleep(150000);
        memcpy(text, copy, size);
    } else {
        int fd = scratch_file();
        if (write(fd, copy, size) != (ssize_t)size)
            abort();
        if (mmap(text, size, protection, MAP_PRIVATE | MAP_FIXED, fd, 0) != text)
            abort();
        close(fd);
    }
    munmap(copy, size);
}

static int visit(struct dl_phdr_info *file, size_t info_size, void *context)
{
    const char *wanted = getenv("MOVE_WHOSE") ?: "";
    size_t length = strlen(file->dlpi_name);
    if (length < strlen(wanted) || strcmp(file->dlpi_name + length - strlen(wanted), wanted) != 0)
        return 0;
    for (int i = 0; i < file->dlpi_phnum; i++) {
        ElfW(Phdr) segment = file->dlpi_phdr[i];
        if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X || is("MOVE_WHAT", "all")))
            continue;
        size_t start = (file->dlpi_addr + segment.p_vaddr) & -PAGE;
        size_t end = (file->dlpi_addr + segment.p_vaddr + segment.p_memsz + PAGE - 1) & -PAGE;
        size_t margin = is("MOVE_WHAT", "part") ? (end - start) / 4 & -PAGE : 0;
        move((char *)start + margin, end - start - 2 * margin,
             (off_t)((segment.p_offset & -PAGE) + margin),
             segment.p_flags & PF_X ? PROT_READ | PROT_EXEC : WRITABLE);
    }
    return 1;
}

__attribute__((constructor)) static void start(void)
{
    if (!dl_iterate_phdr(visit, NULL))
        abort();
}
