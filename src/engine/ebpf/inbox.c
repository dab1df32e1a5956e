#include "engine/ebpf/inbox.h"

#include "base/search.h"

#include <bpf/libbpf.h>
#include <errno.h>

enum {
    USUAL_COPY = 32 << 10
};

struct usp_partial_sample {
    uint64_t time_ns;
    struct usp_stack_copy *copies;
    struct usp_stack_copy code;
};

struct usp_pending_sample {
    uint64_t time_ns;
    struct usp_received_sample *received;
};

static void free_copies(struct usp_stack_copy **copies, struct usp_stack_copy *code)
{
    arrfree(code->bytes);
    USP_EACH (copy, *copies)
        arrfree(copy->bytes);
    arrfree(*copies);
}

static void add_piece(struct usp_partial_sample *partial, const struct usp_bpf_piece *piece)
{
    if (!partial->copies ||
        arrlast(partial->copies).address + arrlenu(arrlast(partial->copies).bytes) !=
            piece->address)
        arrput(partial->copies, (struct usp_stack_copy){.address = piece->address});
    struct usp_stack_copy *last = &arrlast(partial->copies);
    arrsetcap(last->bytes, USUAL_COPY);
    memcpy(arraddnptr(last->bytes, sizeof piece->bytes), piece->bytes, sizeof piece->bytes);
}

static void add_code(struct usp_stack_copy *code, const struct usp_bpf_piece *piece)
{
    if (!code->bytes)
        code->address = piece->address;
    memcpy(arraddnptr(code->bytes, sizeof piece->bytes), piece->bytes, sizeof piece->bytes);
}

static struct usp_received_sample *enqueue(struct usp_inbox *inbox,
                                           const struct usp_bpf_sample *sample)
{
    size_t count = usp_bpf_word_count(sample);
    struct usp_received_sample *received =
        usp_realloc(NULL, sizeof *received + count * sizeof *received->words);
    *received = (struct usp_received_sample){.sample = *sample};
    memcpy(received->words, sample + 1, count * sizeof *received->words);
    arrput(inbox->waiting, ((struct usp_pending_sample){sample->header.time_ns, received}));
    return received;
}

static int take_message(void *context, void *message, size_t size)
{
    struct usp_inbox *inbox = context;
    const struct usp_bpf_header *header = message;
    if (header->kind == USP_BPF_WAKEUP)
        return 0;
    struct usp_partial_sample *partial = &inbox->partials[header->cpu];
    if (partial->time_ns != header->time_ns) /* the pieces belong to a sample that was lost */
        free_copies(&partial->copies, &partial->code);
    partial->time_ns = header->time_ns;
    inbox->taken_size += size;
    if (header->kind == USP_BPF_PIECE) {
        add_piece(partial, message);
        return 0;
    }
    if (header->kind == USP_BPF_CODE) {
        add_code(&partial->code, message);
        return 0;
    }
    struct usp_received_sample *received = enqueue(inbox, message);
    received->copies = partial->copies;
    received->code = partial->code;
    *partial = (struct usp_partial_sample){0};
    return inbox->taken_size > inbox->program->ring_size ? -EAGAIN : 0;
}

static void empty_outbox(struct usp_inbox *inbox, volatile struct usp_bpf_outbox *outbox)
{
    union {
        struct usp_bpf_sample sample;
        uint64_t words[USP_BPF_SHORT_SAMPLE_WORDS];
    } message;
    const size_t fixed = sizeof message.sample / sizeof *message.words;
    uint64_t written = __atomic_load_n(&outbox->written, __ATOMIC_ACQUIRE);
    for (uint64_t at = outbox->taken; at < written;) {
        for (size_t i = 0; i < fixed || i < fixed + usp_bpf_word_count(&message.sample); i++)
            message.words[i] = outbox->words[at++ % USP_BPF_OUTBOX_WORDS];
        enqueue(inbox, &message.sample);
    }
    __atomic_store_n(&outbox->taken, written, __ATOMIC_RELEASE);
}

bool usp_inbox_init(struct usp_inbox *inbox, const struct usp_bpf_program *program,
                    struct usp_error *error)
{
    *inbox = (struct usp_inbox){
        .program = program,
        .partials = usp_zalloc(program->cpu_count, sizeof *inbox->partials),
    };
    inbox->ring = ring_buffer__new(program->ring_fd, take_message, inbox, NULL);
    return inbox->ring || usp_fail(error, "cannot map the sample buffer: %s", strerror(errno));
}

static void drop(struct usp_received_sample *received)
{
    free_copies(&received->copies, &received->code);
    free(received);
}

void usp_inbox_deinit(struct usp_inbox *inbox)
{
    ring_buffer__free(inbox->ring);
    for (size_t cpu = 0; inbox->partials && cpu < inbox->program->cpu_count; cpu++)
        free_copies(&inbox->partials[cpu].copies, &inbox->partials[cpu].code);
    free(inbox->partials);
    USP_EACH (pending, inbox->waiting)
        drop(pending->received);
    arrfree(inbox->waiting);
}

uint64_t usp_inbox_collect(struct usp_inbox *inbox, uint64_t horizon_ns)
{
    inbox->taken_size = 0;
    if (ring_buffer__consume(inbox->ring) == -EAGAIN && arrlenu(inbox->waiting))
        horizon_ns = USP_MIN(horizon_ns, arrlast(inbox->waiting).time_ns);
    for (size_t cpu = 0; cpu < inbox->program->cpu_count; cpu++)
        empty_outbox(inbox, &inbox->program->outboxes[cpu]);
    return horizon_ns;
}

void usp_inbox_read(struct usp_inbox *inbox, uint64_t limit_ns, usp_bpf_sample_reader *read,
                    void *context)
{
    USP_SORT_BY_START(inbox->waiting);
    size_t count = 0;
    for (; count < arrlenu(inbox->waiting) && inbox->waiting[count].time_ns < limit_ns; count++) {
        read(context, inbox->waiting[count].received);
        drop(inbox->waiting[count].received);
    }
    if (count)
        arrdeln(inbox->waiting, 0, count);
}
