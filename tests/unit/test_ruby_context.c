/* In a stripped Ruby, the context is found among the thread-local variables by its shape. */
#include "base/cursor.h"
#include "runtime/remote_capturer.h"
#include "runtime/ruby/capture.h"
#include "unit.h"

static const struct usp_ruby_layout layouts[] = {
#include "runtime/ruby/releases.inc"
};

enum {
    CONTEXT_SLOT,
    THREAD_SLOT,
    SLOT_COUNT,
    WORDS = 128,
};

/* Its addresses start at BASE. */
struct memory {
    uint64_t slots[WORDS];
    uint64_t context[WORDS];
    uint64_t thread[WORDS];
    uint64_t vm_stack[WORDS];
};

#define BASE UINT64_C(0x550000000000)
#define ADDRESS_OF(member) (BASE + offsetof(struct memory, member))
#define SP UINT64_C(0x7ff000000000)

static size_t read_memory(const struct usp_remote *remote, uint64_t address, size_t size, void *out)
{
    struct usp_bytes all = {remote->context, sizeof(struct memory)};
    struct usp_bytes part = usp_slice_up_to(all, address - BASE, size);
    if (part.size)
        memcpy(out, part.data, part.size);
    return part.size;
}

static struct memory idle_thread(const struct usp_ruby_layout *layout)
{
    /* A thread begins with its links in a list, and then its Ruby object. */
    struct memory memory = {.slots = {ADDRESS_OF(context), ADDRESS_OF(thread)},
                            .thread = {BASE - 64, BASE - 64, BASE + (1 << 20)}};
    memory.thread[layout->thread_context / USP_RUBY_WORD] = ADDRESS_OF(context);
    memory.context[layout->context_thread / USP_RUBY_WORD] = ADDRESS_OF(thread);
    memory.context[layout->context_stack / USP_RUBY_WORD] = ADDRESS_OF(vm_stack);
    memory.context[layout->context_stack_words / USP_RUBY_WORD] = WORDS;
    memory.context[layout->context_frame / USP_RUBY_WORD] = BASE + sizeof memory;
    memory.context[layout->context_machine_start / USP_RUBY_WORD] = SP + 4096;
    memory.context[layout->context_machine_size / USP_RUBY_WORD] = 1 << 20;
    return memory;
}

static void the_thread_is_not_taken_for_its_context(void **state)
{
    (void)state;
    for (size_t i = 0; i < USP_COUNT(layouts); i++) {
        struct memory memory = idle_thread(&layouts[i]);
        struct usp_remote remote = {.read = read_memory, .context = &memory};
        struct usp_remote_capturer reader = {.remote = &remote};
        reader.capturer.config.kind = USP_CAPTURE_RUBY;
        reader.capturer.config.ruby = (struct usp_ruby_config){
            .layout = layouts[i], .tls.access = USP_TLS_AT_OFFSET, .slot_count = SLOT_COUNT};
        reader.capturer.slot_hint = THREAD_SLOT;
        struct usp_capture_steps steps = {usp_ruby_capture_begin, usp_ruby_capture_step};
        struct usp_capture capture = usp_capture_take(&reader, steps, ADDRESS_OF(slots), SP);
        assert_int_equal(capture.end, USP_CAPTURE_WHOLE);
        assert_int_equal(reader.capturer.slot_hint, CONTEXT_SLOT);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_thread_is_not_taken_for_its_context),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
