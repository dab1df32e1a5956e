/*
 * A module is what a mapping maps: an executable, a library, the vDSO, or code made at run time.
 * A cache holds each module once for all processes, with the rules compiled from it so far.
 *
 * Any number of threads may use a cache and its modules at once. The cache owns its modules: they,
 * and the strings and bytes that they return, last until it is destroyed, unless you release them.
 *
 * A module that no address space maps is unused. Beyond a limit, the least recently used lose their
 * contents: their rules, and what was read of their files. The next use reads the file again. A
 * module whose file has changed or gone when it is needed acts as a stand-in, and has a problem.
 */
#ifndef UNSPOOL_MODULE_H
#define UNSPOOL_MODULE_H

#include <unspool/common.h>

struct usp_cache;
struct usp_module;

struct usp_cache_options {
    size_t struct_size;
    /*
     * Files of at most this many bytes are copied when they are loaded. A copy lasts as long as its
     * module, whatever becomes of the file. Other files are read as they are needed.
     */
    size_t largest_copy;
    /*
     * The most memory for the contents of unused modules, of which each file counts as at least
     * 128 KiB. The one that was used last is kept whatever its size. 0 means 64 MiB.
     */
    size_t unused_limit;
};

/* `options` may be NULL. */
USP_PUBLIC int usp_cache_create(const struct usp_cache_options *options, struct usp_cache **cache);

/* No other call may be using it. Address spaces that map its modules can then only be destroyed. */
USP_PUBLIC void usp_cache_destroy(struct usp_cache *cache);

struct usp_load_options {
    size_t struct_size;
    /* Put before the path, and before those of separate debug files. NULL for none. */
    const char *sysroot;
    /* What the module's build id must be, unless the size is 0. perf's 20 bytes will do for any. */
    const void *build_id;
    size_t build_id_size;
    /*
     * The enum usp_machine whose part of a universal Mach-O file to take, or 0 if it has only one
     * that is supported. Offsets in such a module count from the start of that part.
     */
    int32_t machine;
    int32_t reserved; /* 0 */
};

/*
 * Gives the module for the file that is at `path` now. The same path and file give the same module,
 * also through another sysroot, and a file that has changed gives a new one. The names that Linux
 * and perf have for memory without a file ("//anon", "", "[heap]" and so on) give a module for
 * generated code. "[vdso]" needs usp_cache_load_bytes. `options` may be NULL.
 *
 * USP_ERROR_UNUSABLE and USP_ERROR_BUILD_ID set `module` too, to a stand-in that has a problem and
 * no contents. Map it all the same: a walk that reaches it stops with USP_STOP_MODULE_MISSING and
 * names it. Only a stand-in for the vDSO may be passed, by what is known of every kernel's. A later
 * call tries the file again.
 */
USP_PUBLIC int usp_cache_load_file(struct usp_cache *cache, const char *path,
                                   const struct usp_load_options *options,
                                   struct usp_module **module);

/* The same for the image of a file, which is copied. The same name and bytes give the same module.
 */
USP_PUBLIC int usp_cache_load_bytes(struct usp_cache *cache, const char *name, const void *image,
                                    size_t size, const struct usp_load_options *options,
                                    struct usp_module **module);

/*
 * Undoes one load that gave you the module, or the stand-in. After the last, it lasts only as long
 * as an address space maps it: then the cache may free it, with its strings and bytes. Without this
 * call each module keeps about 1 KB until the cache is destroyed, and a copy keeps its bytes.
 */
USP_PUBLIC int usp_cache_release(struct usp_cache *cache, struct usp_module *module);

/* Drops the contents of unused modules, oldest first, until they count at most `unused_size`. */
USP_PUBLIC int usp_cache_trim(struct usp_cache *cache, size_t unused_size);

struct usp_cache_info {
    size_t struct_size;
    size_t module_count;
    size_t size;        /* roughly the bytes of memory that all its modules hold */
    size_t unused_size; /* as it counts towards the limit */
    size_t unused_limit;
};

/* This takes time in proportion to the number of modules. */
USP_PUBLIC int usp_cache_describe(struct usp_cache *cache, struct usp_cache_info *info);

struct usp_module_info {
    size_t struct_size;
    const char *path;        /* or the name, as it was given */
    const char *problem;     /* for a stand-in, a message with the file and the cause; else NULL */
    const uint8_t *build_id; /* at most 32 bytes; for a stand-in, the one that was expected */
    size_t build_id_size;
    int32_t machine;      /* enum usp_machine; 0 for a stand-in and for generated code */
    int32_t is_generated; /* no file is behind it */
};

USP_PUBLIC int usp_module_describe(const struct usp_module *module, struct usp_module_info *info);

#endif
