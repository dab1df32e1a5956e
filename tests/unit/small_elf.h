/* A library of one function, for tests that write their own files. */
#pragma once

#include "unit.h"

#include <elf.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <unspool/unspool.h>

enum {
    LOADED_AT = 0x400000,
    ID_SIZE = 8
};

struct small_elf {
    Elf64_Ehdr header;
    Elf64_Phdr segments[2];
    Elf64_Nhdr note;
    char owner[sizeof ELF_NOTE_GNU];
    char build_id[ID_SIZE];
    uint8_t code[8];
};

static inline struct small_elf small_elf(const char *build_id)
{
    struct small_elf elf = {
        .header = {.e_ident = {ELFMAG0, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                   .e_type = ET_DYN,
                   .e_machine = EM_X86_64,
                   .e_version = EV_CURRENT,
                   .e_phoff = offsetof(struct small_elf, segments),
                   .e_phentsize = sizeof(Elf64_Phdr),
                   .e_phnum = 2},
        .segments = {{PT_LOAD, PF_X, offsetof(struct small_elf, code), LOADED_AT, 0, 8, 8, 1},
                     {PT_NOTE, PF_R, offsetof(struct small_elf, note), 0, 0, 24, 24, 4}},
        .note = {sizeof ELF_NOTE_GNU, ID_SIZE, NT_GNU_BUILD_ID},
        .owner = ELF_NOTE_GNU,
        .code = {0x53, 0x5b, 0xc3}, /* push %rbx; pop %rbx; ret */
    };
    memcpy(elf.build_id, build_id, ID_SIZE);
    return elf;
}

static inline void write_file(const char *path, const void *bytes, size_t size)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
    assert_int_equal(write(fd, bytes, size), size);
    close(fd);
}

enum {
    /* In such a file the code lies far from the headers, and so is read only when it is needed. */
    LARGE_SIZE = 256 << 10,
    LARGE_CODE_OFFSET = 128 << 10,
};

/* Writes over `path` in place. The function pushes 2 or 3 words, and pops them. */
static inline void write_large_elf(const char *path, const char *build_id, size_t pushes)
{
    struct small_elf elf = small_elf(build_id);
    elf.segments[0].p_offset = LARGE_CODE_OFFSET;
    uint8_t code[sizeof elf.code];
    memset(code, 0xc3, sizeof code);
    memset(code, 0x53, pushes);
    memset(code + pushes, 0x5b, pushes);
    int fd = open(path, O_WRONLY | O_CREAT, 0644);
    assert_int_equal(write(fd, &elf, sizeof elf), sizeof elf);
    assert_int_equal(pwrite(fd, code, sizeof code, LARGE_CODE_OFFSET), sizeof code);
    assert_int_equal(ftruncate(fd, LARGE_SIZE), 0);
    close(fd);
}

/* How many words the function has pushed after three instructions; or the status. */
static inline int depth_in(const struct usp_module *module)
{
    struct usp_unwind_row row = {.struct_size = sizeof row};
    return usp_module_find_row(module, LOADED_AT + 3, &row) ?: (int)row.cfa.offset / 8 - 1;
}

static inline const char *problem_of(const struct usp_module *module)
{
    struct usp_module_info info = {.struct_size = sizeof info};
    assert_int_equal(usp_module_describe(module, &info), USP_OK);
    return info.problem;
}

static inline struct usp_module *load_usable(struct usp_cache *cache, const char *path)
{
    struct usp_module *module;
    assert_int_equal(usp_cache_load_file(cache, path, NULL, &module), USP_OK);
    return module;
}

static inline int remove_entry(const char *path, const struct stat *status, int kind,
                               struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

/* Each test that has these around it works in an empty folder. */
static inline int enter_scratch_folder(void)
{
    char folder[] = "/tmp/unspool-files-XXXXXX";
    return !mkdtemp(folder) || chdir(folder);
}

static inline int remove_scratch_folder(void)
{
    char folder[PATH_MAX];
    return !getcwd(folder, sizeof folder) || chdir("/") ||
           nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}
