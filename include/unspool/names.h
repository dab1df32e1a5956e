/*
 * libunspool-names gives the function, file, line and inlined calls at an address: in a running
 * process, or in a file that is known by its path or its build id. It needs no other part of
 * Unspool, and the rules of common.h hold for it too.
 *
 * It reads symbol tables, DWARF 2 to 5 in all its forms, and Go's function table. It never uses the
 * network unless you ask, and never gives an address its neighbour's name.
 *
 * One thread at a time may use a `usp_names` and its files. A call takes up to 512 KiB of stack. To
 * demangle a name of more than 1,024 bytes it starts a thread, and waits for it.
 */
#ifndef UNSPOOL_NAMES_H
#define UNSPOOL_NAMES_H

#include <unspool/common.h>

struct usp_names;
struct usp_names_file;

enum usp_names_flags {
    /* Reads no DWARF, and so gives only the function that has the frame. */
    USP_NAMES_NO_LINES = 1,
    /* Waits for the servers in DEBUGINFOD_URLS when there is no local debug file. */
    USP_NAMES_DEBUGINFOD = 2
};

struct usp_names_options {
    size_t struct_size;
    /* Stands for "/" when a file is opened, and in the search for debug files. NULL for none. */
    const char *sysroot;
    /*
     * Beyond this many bytes, what was read of the least recently used files is dropped, to be read
     * again when it is needed. The file that was used last is kept. 0 means 256 MiB.
     */
    size_t memory_limit;
    uint32_t flags;    /* enum usp_names_flags */
    uint32_t reserved; /* 0 */
};

/* `options` may be NULL. */
USP_PUBLIC int usp_names_create(const struct usp_names_options *options, struct usp_names **names);

/* Closes its files too. */
USP_PUBLIC void usp_names_destroy(struct usp_names *names);

/*
 * A message for the status that the last call gave, with the file or process and the cause if there
 * is one. `names` may be NULL.
 */
USP_PUBLIC const char *usp_names_error(const struct usp_names *names, int status);

/* Drops what it can, oldest first, until it holds at most `size` bytes. */
USP_PUBLIC int usp_names_trim(struct usp_names *names, size_t size);

/* One function at an address, and the place in it. */
struct usp_source_frame {
    const char *function; /* demangled; or NULL */
    const char *file;     /* or NULL */
    uint32_t line;        /* or 0 */
};

/* Why an address has no name. */
enum usp_unnamed {
    USP_UNNAMED_NOT_CODE = 1,     /* the process or the file has no code there */
    USP_UNNAMED_GENERATED = 2,    /* no file is behind the code, and nothing lists it */
    USP_UNNAMED_FILE_MISSING = 3, /* the mapped file could not be read; `problem` says why */
    USP_UNNAMED_NO_SYMBOL = 4     /* nothing covers it, mostly since the file is stripped */
};

/* All that it points to lasts until the next call with the same `usp_names` or one of its files. */
struct usp_names_result {
    size_t struct_size;
    /* From the innermost inlined call out to the function that has the frame. At most 128. */
    const struct usp_source_frame *frames;
    size_t frame_count;
    const char *path; /* of the file or the mapping; or NULL */
    /* With these three, the address can be named again later, or on another machine. */
    const uint8_t *build_id;
    size_t build_id_size;
    uint64_t file_address;
    const char *problem; /* what has kept it from some names in this file; or NULL */
    int32_t unnamed;     /* enum usp_unnamed; 0 if the last frame has a function */
};

/*
 * Names an instruction of a running process. For a return address, pass one less. An address
 * without a name still gives USP_OK. A process that has ended, or that you may not trace, gives
 * USP_ERROR_UNUSABLE.
 *
 * Each call checks in /proc that the address is still in the same file, which takes a few
 * microseconds. The file may have been deleted, or be in a container or in an uncompressed archive.
 * Generated code has the name that its jitdump file or perf map gives it now.
 */
USP_PUBLIC int usp_names_in_process(struct usp_names *names, int32_t pid, uint64_t address,
                                    struct usp_names_result *result);

/*
 * Reads a process's mappings and JIT names, and opens its files, now. Its addresses are then named
 * by those, with no look at /proc, even after it has ended. Call this again when its mappings have
 * changed.
 */
USP_PUBLIC int usp_names_hold_process(struct usp_names *names, int32_t pid);

/* Undoes that. */
USP_PUBLIC int usp_names_release_process(struct usp_names *names, int32_t pid);

/* Give a path, a build id or both. */
struct usp_names_file_options {
    size_t struct_size;
    const char *path;
    const void *build_id; /* perf's 20 bytes will do for any */
    size_t build_id_size;
};

/*
 * Opens a file to name its addresses. With a build id, the binary or only its debug file may be
 * anywhere that docs/names.md lists, and nothing that has another id is used. Gives
 * USP_ERROR_BUILD_ID if only another build is at the path, and USP_ERROR_UNUSABLE if nothing is.
 */
USP_PUBLIC int usp_names_open(struct usp_names *names, const struct usp_names_file_options *options,
                              struct usp_names_file **file);

/* Undoes one usp_names_open. What was read stays for the next, within the limit. */
USP_PUBLIC void usp_names_close(struct usp_names_file *file);

/*
 * Names an instruction by the file's own address, as nm shows it and usp_address_space_locate gives
 * it. Gives USP_ERROR_UNUSABLE if the file has been written to since it was opened.
 */
USP_PUBLIC int usp_names_at_address(struct usp_names_file *file, uint64_t address,
                                    struct usp_names_result *result);

/*
 * The same by its offset in the binary, as the kernel gives it with a build id. With only a debug
 * file, offsets are taken to be as the linker left them; patchelf and BOLT may have changed them.
 */
USP_PUBLIC int usp_names_at_offset(struct usp_names_file *file, uint64_t offset,
                                   struct usp_names_result *result);

#endif
