/* Threads that share a cache, its modules and an address space. Best run under ThreadSanitizer. */
#include "own_process.h"
#include "unit.h"
#include "walk/module.h"

#include <dlfcn.h>

enum {
    THREADS = 4,
    ROUNDS = 6,
    ADDRESSES = 4000,
    STRIDE = 293 /* so that they reach a megabyte into libc's code */
};

struct shared {
    pthread_barrier_t start;
    atomic_uint next_thread;
    atomic_uint faults; /* cmocka's assertions are for the main thread */
    struct usp_cache *cache;
    struct usp_address_space *space;
    struct usp_module *modules[THREADS];
    uint64_t digests[THREADS];
    struct usp_module_cache *lazy_cache;
    atomic_uint openings;
};

static void run_threads(void *(*work)(void *), struct shared *shared)
{
    pthread_t threads[THREADS];
    pthread_barrier_init(&shared->start, NULL, THREADS);
    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, work, shared), 0);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    pthread_barrier_destroy(&shared->start);
    assert_int_equal(shared->faults, 0);
}

static unsigned start_together(struct shared *shared)
{
    pthread_barrier_wait(&shared->start);
    return shared->next_thread++;
}

static const char *libc_path(void)
{
    Dl_info libc;
    return dladdr(dlsym(RTLD_DEFAULT, "gnu_get_libc_version"), &libc) ? libc.dli_fname : "";
}

/* The same sum, from whichever address it starts. */
static uint64_t digest_of_rows(const struct usp_module *module, unsigned first)
{
    uint64_t digest = 0;
    for (unsigned i = 0; i < ADDRESSES; i++) {
        struct usp_unwind_row row = {.struct_size = sizeof row};
        if (usp_module_find_row(module, (first + i) % ADDRESSES * STRIDE, &row) == USP_OK)
            digest += row.start * (uint64_t)row.cfa.offset + row.end * row.cfa.number;
    }
    return digest;
}

static void *look_rows_up(void *context)
{
    struct shared *shared = context;
    unsigned thread = start_together(shared);
    if (usp_cache_load_file(shared->cache, libc_path(), NULL, &shared->modules[thread]) == USP_OK)
        shared->digests[thread] =
            digest_of_rows(shared->modules[thread], thread * ADDRESSES / THREADS);
    return NULL;
}

TEST(threads_get_one_module_and_the_rows_that_one_thread_gets)
{
    struct usp_cache *cache;
    struct usp_module *module;
    assert_int_equal(usp_cache_create(NULL, &cache), USP_OK);
    assert_int_equal(usp_cache_load_file(cache, libc_path(), NULL, &module), USP_OK);
    uint64_t digest = digest_of_rows(module, 0);
    assert_int_not_equal(digest, 0);
    usp_cache_destroy(cache);
    for (int round = 0; round < ROUNDS; round++) {
        struct shared shared = {0};
        assert_int_equal(usp_cache_create(NULL, &shared.cache), USP_OK);
        run_threads(look_rows_up, &shared);
        for (size_t i = 0; i < THREADS; i++) {
            assert_ptr_equal(shared.modules[i], shared.modules[0]);
            assert_int_equal(shared.digests[i], digest);
        }
        usp_cache_destroy(shared.cache);
    }
}

/* Walks in the shared space, in a copy of it, and in that copy once it has been changed. */
static void walk_and_fork(struct own_chain *chain)
{
    struct shared *shared = chain->context;
    struct usp_unwinder *unwinder = NULL;
    struct usp_address_space *copy = NULL;
    struct usp_unwind_result result = {.struct_size = sizeof result};
    shared->faults +=
        usp_unwinder_create(&unwinder) || usp_address_space_copy(shared->space, &copy);
    for (int i = 0; i < 3; i++) {
        shared->faults +=
            usp_unwind_dwarf(unwinder, i ? copy : shared->space, &chain->state, &result) ||
            !is_whole_chain(chain, &result) || (i == 1 && map_own_process(shared->cache, copy));
    }
    usp_address_space_destroy(copy);
    usp_unwinder_destroy(unwinder);
}

static void *walk_own_stack(void *shared)
{
    unsigned thread = start_together(shared);
    for (unsigned depth = thread; depth < 40; depth += THREADS)
        run_chain(&(struct own_chain){.inspect = walk_and_fork, .context = shared}, depth);
    return NULL;
}

TEST(threads_walk_their_own_chains_in_one_space_and_its_copies)
{
    for (int round = 0; round < ROUNDS; round++) {
        struct shared shared = {0};
        assert_int_equal(usp_cache_create(NULL, &shared.cache), USP_OK);
        assert_int_equal(usp_address_space_create(&shared.space), USP_OK);
        assert_int_equal(map_own_process(shared.cache, shared.space), USP_OK);
        run_threads(walk_own_stack, &shared);
        usp_address_space_destroy(shared.space);
        usp_cache_destroy(shared.cache);
    }
}

static struct usp_object *open_counted(void *context, const struct usp_module_identity *identity,
                                       struct usp_error *error)
{
    ((struct shared *)context)->openings++;
    sched_yield();
    return usp_object_open(identity->path, error);
}

static void *open_lazily(void *context)
{
    struct shared *shared = context;
    start_together(shared);
    for (uint64_t inode = 0; inode < 100; inode++) {
        struct usp_module_identity identity = {.path = "/proc/self/exe", .inode = inode};
        struct usp_module *module = usp_module_cache_get(shared->lazy_cache, &identity);
        shared->faults += !usp_module_open(module) || !module->table;
    }
    return NULL;
}

TEST(a_module_that_threads_need_at_once_is_opened_once)
{
    struct shared shared = {0};
    shared.lazy_cache =
        usp_module_cache_create(&(struct usp_module_finder){open_counted, &shared, ""});
    run_threads(open_lazily, &shared);
    assert_int_equal(shared.openings, 100);
    usp_module_cache_destroy(shared.lazy_cache);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_get_one_module_and_the_rows_that_one_thread_gets),
        cmocka_unit_test(threads_walk_their_own_chains_in_one_space_and_its_copies),
        cmocka_unit_test(a_module_that_threads_need_at_once_is_opened_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
