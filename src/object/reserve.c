#include "object/reserve.h"

#include "arch/arch.h"
#include "base/alloc.h"
#include "base/lock.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* AddressSanitizer is told which bytes nobody has fetched, so that reading one is an error. */
#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)0)
#endif

enum {
    PIECE_SIZE = 8 << 10,
    PIECES_AT_ONCE = 128,
    POISON_UNIT = 8,
};

struct usp_reserve *usp_reserve_create(const char *root, const char *path, int fd)
{
    struct usp_source source;
    if (!usp_source_init(&source, root, path, fd))
        return NULL;
    size_t size = (size_t)source.status.st_size;
    void *image = mmap(NULL, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    struct usp_reserve *reserve = usp_try_allocated(
        image == MAP_FAILED ? NULL : calloc(1, sizeof *reserve + size / PIECE_SIZE + 1));
    if (!reserve) {
        if (image != MAP_FAILED)
            munmap(image, size);
        usp_source_deinit(&source);
        errno = ENOMEM;
        return NULL;
    }
    madvise(image, size, MADV_NOHUGEPAGE); /* or each piece would cost 2 MB */
    ASAN_POISON_MEMORY_REGION(image, size);
    reserve->image = (struct usp_bytes){image, size};
    reserve->source = source;
    pthread_mutex_init(&reserve->lock, NULL);
    return reserve;
}

void usp_reserve_destroy(struct usp_reserve *reserve)
{
    if (!reserve)
        return;
    ASAN_UNPOISON_MEMORY_REGION(reserve->image.data, reserve->image.size);
    munmap((void *)reserve->image.data, reserve->image.size);
    usp_source_deinit(&reserve->source);
    pthread_mutex_destroy(&reserve->lock);
    free(reserve);
}

static bool has_piece(const struct usp_reserve *reserve, size_t piece)
{
    return atomic_load_explicit(&reserve->has_piece[piece], memory_order_acquire);
}

/* The first piece from `piece` up to `end` whose presence is `wanted`, or `end`. */
static size_t next_piece(const struct usp_reserve *reserve, size_t piece, size_t end, bool wanted)
{
    while (piece < end && has_piece(reserve, piece) != wanted)
        piece++;
    return piece;
}

/* A sparse file can be of any size at no cost, and must not cost the host either. */
static size_t drop_if_zeros(uint8_t *place, size_t size)
{
    size_t page = (size_t)getpagesize();
    size_t before = -(uintptr_t)place % page;
    if (size < before + page || *place || memcmp(place, place + 1, size - 1) != 0)
        return 0;
    size_t whole_pages = (size - before) / page * page;
    return madvise(place + before, whole_pages, MADV_DONTNEED) ? 0 : whole_pages;
}

static bool fill(struct usp_reserve *reserve, size_t first, size_t end)
{
    USP_HOLD(&reserve->lock);
    while ((first = next_piece(reserve, first, end, false)) < end) {
        size_t after = next_piece(reserve, first, USP_MIN(end, first + PIECES_AT_ONCE), true);
        size_t offset = first * PIECE_SIZE;
        size_t size = USP_MIN(after * PIECE_SIZE, reserve->image.size) - offset;
        uint8_t *place = (uint8_t *)reserve->image.data + offset;
        madvise(place, size, MADV_POPULATE_WRITE); /* where it works, it is cheaper than faults */
        ASAN_UNPOISON_MEMORY_REGION(place, size);
        bool is_read = usp_source_read(&reserve->source, offset, size, place);
        if (is_read)
            reserve->size += size - drop_if_zeros(place, size);
        ASAN_POISON_MEMORY_REGION(place, size);
        if (!is_read)
            return false;
        while (first < after)
            atomic_store_explicit(&reserve->has_piece[first++], true, memory_order_release);
    }
    return true;
}

/* False for bytes that lie outside the image, and for none. */
static bool find_offset(const struct usp_reserve *reserve, struct usp_bytes part, size_t *offset)
{
    *offset = (uintptr_t)part.data - (uintptr_t)reserve->image.data;
    return part.size && *offset < reserve->image.size;
}

static bool find_missing(const struct usp_reserve *reserve, size_t offset, size_t size,
                         size_t *first, size_t *end)
{
    *end = (offset + size - 1) / PIECE_SIZE + 1;
    *first = next_piece(reserve, offset / PIECE_SIZE, *end, false);
    return *first < *end;
}

struct usp_bytes usp_reserve_fetch(struct usp_reserve *reserve, struct usp_bytes part)
{
    size_t offset, first, end;
    if (!find_offset(reserve, part, &offset))
        return part;
    if (find_missing(reserve, offset, part.size, &first, &end) && !fill(reserve, first, end))
        return (struct usp_bytes){0};
    /* In whole units, which threads can mark side by side. */
    ASAN_UNPOISON_MEMORY_REGION(part.data, part.size + -(offset + part.size) % POISON_UNIT);
    return part;
}

void usp_reserve_forget(struct usp_reserve *reserve, struct usp_bytes part)
{
    size_t offset;
    if (!find_offset(reserve, part, &offset))
        return;
    size_t start = offset + -offset % USP_LARGEST_PAGE;
    size_t end = (offset + part.size) & -(size_t)USP_LARGEST_PAGE;
    if (start >= end)
        return;
    for (size_t piece = start / PIECE_SIZE; piece < end / PIECE_SIZE; piece++)
        reserve->size -= atomic_exchange(&reserve->has_piece[piece], false) ? PIECE_SIZE : 0;
    madvise((uint8_t *)reserve->image.data + start, end - start, MADV_DONTNEED);
}

bool usp_reserve_copy_out(struct usp_reserve *reserve, struct usp_bytes part, void *out)
{
    size_t offset, first, end;
    if (find_offset(reserve, part, &offset) &&
        find_missing(reserve, offset, part.size, &first, &end))
        return usp_source_read(&reserve->source, offset, part.size, out);
    usp_reserve_fetch(reserve, part); /* which reads nothing, but tells AddressSanitizer */
    memcpy(out, part.data, part.size);
    return true;
}
