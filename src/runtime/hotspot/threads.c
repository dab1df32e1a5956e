#include "runtime/hotspot/threads.h"

#include "base/clock.h"
#include "runtime/hotspot/heap.h"

enum {
    MOST_THREADS = 1 << 16,
    NAME_LIFE_NS = 500000000,
    FIRST_RETRY_NS = 2000000,
    LAST_RETRY_S = 10,
    /* The pause between readings of the list, per thread: fifty times what reading one takes. */
    LISTING_REST_NS = 200000,
};

struct thread {
    int32_t key;
    int32_t inner_id;
    char *name;
    uint64_t next_look_ns;
    uint64_t retry_ns; /* grows while the thread has no name; a GC thread never gets one */
};

struct usp_jvm_threads {
    struct thread *known;
    struct {
        int32_t key; /* the thread's id in the JVM's pid namespace */
        uint64_t value;
    } * listed;
    uint64_t next_listing_ns;
};

struct usp_jvm_threads *usp_jvm_threads_create(void)
{
    return USP_NEW(struct usp_jvm_threads);
}

static void forget_known(struct usp_jvm_threads *threads)
{
    for (size_t i = 0; i < hmlenu(threads->known); i++)
        free(threads->known[i].name);
    hmfree(threads->known);
}

void usp_jvm_threads_destroy(struct usp_jvm_threads *threads)
{
    forget_known(threads);
    hmfree(threads->listed);
    free(threads);
}

static int32_t id_of(const struct usp_jvm *jvm, uint64_t thread)
{
    uint64_t os_thread = thread ? usp_jvm_read(jvm, thread, jvm->layout.thread_os) : 0;
    return os_thread ? (int32_t)usp_jvm_read(jvm, os_thread, jvm->layout.thread_id) : 0;
}

static void list_threads(struct usp_jvm *jvm)
{
    const struct usp_jvm_layout *layout = &jvm->layout;
    struct usp_jvm_threads *threads = jvm->threads;
    uint64_t list = usp_jvm_read(jvm, 0, layout->thread_list);
    uint64_t count = list ? usp_jvm_read(jvm, list, layout->thread_list_length) : MOST_THREADS;
    uint64_t items = usp_jvm_read(jvm, list, layout->thread_list_items);
    uint64_t thread = 0;
    hmfree(threads->listed);
    for (uint64_t i = 0; i < USP_MIN(count, MOST_THREADS); i++) {
        thread = list ? usp_remote_word(jvm->remote, items + i * USP_JVM_WORD)
                      : usp_jvm_read(jvm, thread, i ? layout->thread_next : layout->first_thread);
        if (!thread)
            break;
        int32_t id = id_of(jvm, thread);
        hmput(threads->listed, id, thread);
    }
    threads->next_listing_ns = usp_now_ns() + LISTING_REST_NS * hmlenu(threads->listed);
}

static struct thread *thread_of(struct usp_jvm *jvm, int32_t tid)
{
    struct usp_jvm_threads *threads = jvm->threads;
    if (hmgeti(threads->known, tid) < 0) {
        if (hmlenu(threads->known) == MOST_THREADS)
            forget_known(threads);
        int32_t inner_id = jvm->remote->inner_id ? jvm->remote->inner_id(tid) : tid;
        hmputs(threads->known, ((struct thread){tid, inner_id, .retry_ns = FIRST_RETRY_NS}));
    }
    return hmgetp(threads->known, tid);
}

static uint64_t listed_thread(struct usp_jvm *jvm, int32_t id)
{
    uint64_t thread = hmget(jvm->threads->listed, id);
    return id && id_of(jvm, thread) == id ? thread : 0;
}

uint64_t usp_jvm_thread(struct usp_jvm *jvm, int32_t tid)
{
    int32_t id = thread_of(jvm, tid)->inner_id;
    uint64_t thread = listed_thread(jvm, id);
    if (thread || usp_now_ns() < jvm->threads->next_listing_ns)
        return thread;
    list_threads(jvm);
    return listed_thread(jvm, id);
}

const char *usp_jvm_thread_name(struct usp_jvm *jvm, int32_t tid)
{
    struct thread *thread = thread_of(jvm, tid);
    uint64_t now_ns = usp_now_ns();
    if (now_ns < thread->next_look_ns)
        return thread->name;
    uint64_t address = usp_jvm_thread(jvm, tid);
    uint64_t object = address ? usp_java_root(jvm, address, jvm->layout.thread_object) : 0;
    char *name = usp_java_string(jvm, usp_java_object(jvm, object, USP_THREAD_NAME));
    if (name) {
        free(thread->name);
        thread->name = name;
    }
    thread->next_look_ns = now_ns + (thread->name ? NAME_LIFE_NS : thread->retry_ns);
    thread->retry_ns = USP_MIN(2 * thread->retry_ns, LAST_RETRY_S * USP_NS_PER_S);
    return thread->name;
}
