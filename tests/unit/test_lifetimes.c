/* What a sweep of the table of tasks forgets, and what it must keep. The tasks are this process. */
#include "process/sweep.h"
#include "unit.h"

#include <unistd.h>

enum {
    MANY = 10000,
    NO_SUCH_ID = 1 << 23, /* above the most that Linux gives out */
};

static struct usp_tasks *live_tasks(void)
{
    return usp_tasks_create(&(struct usp_tasks_options){.is_live = true});
}

static struct usp_thread *own_thread(struct usp_tasks *tasks)
{
    return usp_tasks_discover(tasks, (struct usp_task_id){getpid(), getpid()});
}

static void sweep(struct usp_tasks *tasks, int count)
{
    while (count--) {
        tasks->modules.swept_at_ns = 0;
        usp_tasks_sweep(tasks);
    }
}

static uint32_t add_info(struct usp_frame_infos *infos, int number, uint32_t caller)
{
    USP_AUTO_FREE char *name = usp_format("f%d", number);
    return usp_frame_infos_add(
        infos,
        (struct usp_frame_info){.function = usp_frame_infos_text(infos, name), .caller = caller});
}

TEST(a_task_that_ends_unseen_stays_for_one_sweep)
{
    struct usp_tasks *tasks = live_tasks();
    struct usp_task_id parent = own_thread(tasks)->id;
    usp_tasks_fork(tasks, &(struct usp_fork_event){parent, {NO_SUCH_ID, NO_SUCH_ID}, 1, true});
    sweep(tasks, 1);
    assert_non_null(usp_tasks_find(tasks, NO_SUCH_ID)->process->space.mappings);
    sweep(tasks, 1);
    assert_null(usp_tasks_find(tasks, NO_SUCH_ID));
    sweep(tasks, 100);
    assert_int_equal(hmlenu(tasks->processes), 1);
    usp_tasks_destroy(tasks);
}

TEST(a_process_outlives_the_only_thread_that_was_seen)
{
    struct usp_tasks *tasks = live_tasks();
    usp_tasks_thread(tasks, (struct usp_task_id){getpid(), NO_SUCH_ID})->process->parent_pid = 7;
    sweep(tasks, 2);
    assert_null(usp_tasks_find(tasks, NO_SUCH_ID));
    assert_int_equal(usp_tasks_find(tasks, getpid())->process->parent_pid, 7);
    usp_tasks_destroy(tasks);
}

TEST(a_process_that_has_left_goes_with_its_modules_unless_one_is_held)
{
    struct usp_tasks *tasks = live_tasks();
    struct usp_module *held = usp_module_retain(own_thread(tasks)->process->space.mappings->module);
    sweep(tasks, 1);
    usp_tasks_keep_only(tasks, NULL);
    own_thread(tasks); /* an event shows that it is still there */
    sweep(tasks, 1);
    assert_false(usp_module_state(held)->is_evicted);
    usp_tasks_keep_only(tasks, NULL);
    sweep(tasks, 1);
    assert_int_equal(
        hmlenu(tasks->threads) + hmlenu(tasks->processes) + shlenu(tasks->modules.builds), 0);
    assert_true(usp_module_state(held)->is_evicted);
    assert_int_equal(usp_module_state(held)->reference_count, 1);
    usp_module_release(held);
    usp_tasks_destroy(tasks);
}

TEST(stale_names_go_but_a_saved_stack_keeps_its_own)
{
    struct usp_tasks *tasks = live_tasks();
    struct usp_thread *thread = own_thread(tasks);
    struct usp_frame_infos *infos = &thread->process->runtimes.infos;
    for (int i = 0; i < MANY; i++)
        add_info(infos, i, 0);
    sweep(tasks, 1);
    tasks->stack.end = USP_END_ROOT;
    usp_stack_push(&tasks->stack,
                   (struct usp_frame){.info = add_info(infos, -1, add_info(infos, 77, 0))});
    usp_stack_push(&tasks->stack, (struct usp_frame){0});
    usp_thread_save_stack(thread, &tasks->stack);
    sweep(tasks, 1);
    assert_int_equal(arrlenu(infos->items), 2);
    const struct usp_frame *frames = usp_tasks_saved_stack(tasks, thread)->frames;
    const struct usp_frame_info *inlined = usp_frame_info_at(infos, frames[0].info);
    assert_string_equal(inlined->function, "f-1");
    assert_string_equal(usp_frame_info_at(infos, inlined->caller)->function, "f77");
    assert_int_equal(frames[1].info, 0);
    usp_tasks_destroy(tasks);
}

/* As a large program that is sampled at a low rate, so that a round needs few of its frames. */
TEST(names_that_are_needed_now_and_then_stay)
{
    struct usp_frame_infos infos = {0};
    uint64_t seed = 16;
    for (int round = 0; round < 1000; round++) {
        for (int i = 0; i < 500; i++) {
            /* Callers are shared by many stacks, so the frames with low numbers come most often. */
            uint64_t among = USP_BIT(next_random(&seed) % 16);
            usp_frame_infos_use(&infos, add_info(&infos, (int)(next_random(&seed) % among), 0));
        }
        assert_false(usp_frame_infos_are_stale(&infos));
    }
    assert_true(arrlenu(infos.items) > (size_t)2 * MANY);
    usp_frame_infos_deinit(&infos);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_task_that_ends_unseen_stays_for_one_sweep),
        cmocka_unit_test(a_process_outlives_the_only_thread_that_was_seen),
        cmocka_unit_test(a_process_that_has_left_goes_with_its_modules_unless_one_is_held),
        cmocka_unit_test(stale_names_go_but_a_saved_stack_keeps_its_own),
        cmocka_unit_test(names_that_are_needed_now_and_then_stay),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
