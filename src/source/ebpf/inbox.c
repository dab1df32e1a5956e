#include "source/ebpf/inbox.h"

#include "base/search.h"

#include <bpf/libbpf.h>
#include <errno.h>

struct usp_draft {
    uint64_t time_ns;
    struct usp_stack_copy copies[USP_MOST_STACK_COPIES];
};

struct usp_posted {
    uint64_t time_ns;
    struct usp_letter *letter;
};

static void free_copies(struct usp_stack_copy *copies)
{
    for (size_t i = 0; i < USP_MOST_STACK_COPIES; i++)
        arrfree(copies[i].bytes);
}

/* The pieces of a copy come by rising address. */
static void add_piece(struct usp_draft *draft, const struct usp_bpf_piece *piece)
{
    for (struct usp_stack_copy *copy = draft->copies; copy < draft->copies + USP_MOST_STACK_COPIES;
         copy++) {
        if (!copy->bytes)
            copy->address = piece->address;
        size_t size = arrlenu(copy->bytes);
        uint64_t offset = piece->address - copy->address;
        if (offset < size || offset > USP_BPF_LARGEST_COPY + sizeof piece->bytes)
            continue;
        arrsetlen(copy->bytes, offset + sizeof piece->bytes);
        memset(copy->bytes + size, 0, offset - size);
        memcpy(copy->bytes + offset, piece->bytes, sizeof piece->bytes);
        return;
    }
}

static int take_message(void *context, void *message, size_t size)
{
    struct usp_inbox *inbox = context;
    const struct usp_bpf_header *header = message;
    struct usp_draft *draft = &inbox->drafts[header->cpu];
    if (draft->time_ns != header->time_ns) /* the last sample was lost after its pieces */
        free_copies(draft->copies);
    draft->time_ns = header->time_ns;
    inbox->taken_size += size;
    if (header->is_piece) {
        add_piece(draft, message);
        return 0;
    }
    struct usp_letter *letter = usp_realloc(NULL, offsetof(struct usp_letter, sample) + size);
    memcpy(letter->copies, draft->copies, sizeof letter->copies);
    memcpy((uint8_t *)letter + offsetof(struct usp_letter, sample), message, size);
    *draft = (struct usp_draft){0};
    arrput(inbox->letters, ((struct usp_posted){header->time_ns, letter}));
    return inbox->taken_size > inbox->ring_size ? -EAGAIN : 0;
}

bool usp_inbox_init(struct usp_inbox *inbox, const struct usp_bpf_program *program,
                    struct usp_error *error)
{
    *inbox = (struct usp_inbox){
        .ring_size = program->ring_size,
        .drafts = usp_zalloc(program->cpu_count, sizeof *inbox->drafts),
        .cpu_count = program->cpu_count,
    };
    inbox->ring = ring_buffer__new(program->ring_fd, take_message, inbox, NULL);
    return inbox->ring || usp_fail(error, "cannot map the sample buffer: %s", strerror(errno));
}

static void drop(struct usp_letter *letter)
{
    free_copies(letter->copies);
    free(letter);
}

void usp_inbox_deinit(struct usp_inbox *inbox)
{
    ring_buffer__free(inbox->ring);
    for (size_t cpu = 0; cpu < inbox->cpu_count; cpu++)
        free_copies(inbox->drafts[cpu].copies);
    free(inbox->drafts);
    USP_EACH (posted, inbox->letters)
        drop(posted->letter);
    arrfree(inbox->letters);
}

uint64_t usp_inbox_collect(struct usp_inbox *inbox, uint64_t horizon_ns)
{
    inbox->taken_size = 0;
    if (ring_buffer__consume(inbox->ring) == -EAGAIN && arrlenu(inbox->letters))
        return USP_MIN(horizon_ns, arrlast(inbox->letters).time_ns);
    return horizon_ns;
}

void usp_inbox_read(struct usp_inbox *inbox, uint64_t limit_ns, usp_letter_reader *read,
                    void *context)
{
    USP_SORT_BY_START(inbox->letters);
    size_t count = 0;
    for (; count < arrlenu(inbox->letters) && inbox->letters[count].time_ns < limit_ns; count++) {
        read(context, inbox->letters[count].letter);
        drop(inbox->letters[count].letter);
    }
    if (count)
        arrdeln(inbox->letters, 0, count);
}
