#include "input/perf_data/queue.h"

#include "base/search.h"

/* Past either limit, the older half is decoded without waiting for its round to end. */
enum {
    MOST_OWNED_BYTES = 48 << 20,
    MOST_RECORDS = 1 << 18
};

static void decode(struct usp_perf_queue *queue, const struct usp_perf_event *event,
                   struct usp_bytes record)
{
    queue->malformed_count += !usp_perf_decode(queue->decoder, event, record);
}

/* In a file, the stack of each sample lies on cold pages of its own. */
static void prefetch(const struct usp_queued_record *record)
{
    enum {
        INNERMOST = 16384,
        PAGE = 4096
    };
    for (size_t offset = 0; offset < record->size;
         offset += offset < INNERMOST ? USP_CACHE_LINE : PAGE)
        __builtin_prefetch((const char *)record->data + offset);
    __builtin_prefetch((const char *)record->data + record->size - 1);
}

/* Decodes the oldest records: at least `least` of them, and all up to `until_ns`. */
static void flush(struct usp_perf_queue *queue, size_t least, uint64_t until_ns)
{
    USP_SORT_BY_START(queue->records);
    size_t count = 0;
    USP_EACH (record, queue->records) {
        if (count >= least && record->time_ns > until_ns)
            break;
        if (count + 1 < arrlenu(queue->records))
            prefetch(record + 1);
        decode(queue, record->event, (struct usp_bytes){record->data, record->size});
        if (record->owned) {
            queue->owned_bytes -= record->size;
            free((void *)record->data);
        }
        count++;
    }
    if (count)
        arrdeln(queue->records, 0, count);
}

uint64_t usp_perf_queue_add(struct usp_perf_queue *queue, const struct usp_perf_event *event,
                            struct usp_bytes record, bool transient)
{
    uint64_t time_ns = usp_perf_record_time(&event->attr, record);
    if (time_ns == 0 || time_ns == UINT64_MAX) {
        decode(queue, event, record);
        return 0;
    }
    if (transient) {
        record = usp_perf_record_copy(&event->attr, record);
        queue->owned_bytes += record.size;
    }
    struct usp_queued_record queued = {time_ns, event, record.data, (uint32_t)record.size,
                                       transient};
    arrput(queue->records, queued);
    queue->latest_ns = USP_MAX(queue->latest_ns, time_ns);
    if (queue->owned_bytes > MOST_OWNED_BYTES || arrlenu(queue->records) >= MOST_RECORDS)
        flush(queue, arrlenu(queue->records) / 2, 0);
    return time_ns;
}

void usp_perf_queue_end_round(struct usp_perf_queue *queue)
{
    flush(queue, 0, queue->latest_of_last_round_ns);
    queue->latest_of_last_round_ns = queue->latest_ns;
    queue->latest_ns = 0;
}

void usp_perf_queue_finish(struct usp_perf_queue *queue)
{
    flush(queue, 0, UINT64_MAX);
    arrfree(queue->records);
}
