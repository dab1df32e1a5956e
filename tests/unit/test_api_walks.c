/* Walks of this process through the public API, along chains that are known by construction. */
#include "own_process.h"
#include "unit.h"

#include <elf.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/auxv.h>

static struct usp_cache *cache;
static struct usp_address_space *space;
static struct usp_unwinder *unwinder;

static int set_up(__attribute__((unused)) void **state)
{
    return usp_cache_create(NULL, &cache) || usp_address_space_create(&space) ||
           usp_unwinder_create(&unwinder) || map_own_process(cache, space);
}

static int tear_down(__attribute__((unused)) void **state)
{
    usp_unwinder_destroy(unwinder);
    usp_cache_destroy(cache); /* before the space, as the contract allows */
    usp_address_space_destroy(space);
    return 0;
}

/* The body runs at the end of a chain. */
#define CHAIN_TEST(name)                                                                           \
    static void name##_body(struct own_chain *chain);                                              \
    TEST(name)                                                                                     \
    {                                                                                              \
        run_chain(&(struct own_chain){.inspect = name##_body}, 20);                                \
    }                                                                                              \
    static void name##_body(struct own_chain *chain)

static struct usp_unwind_result walk_in(const struct usp_address_space *where,
                                        const struct usp_dwarf_state *state)
{
    struct usp_unwind_result result = {.struct_size = sizeof result};
    assert_int_equal(usp_unwind_dwarf(unwinder, where, state, &result), USP_OK);
    return result;
}

static bool walks_whole(const struct usp_address_space *where, const struct own_chain *chain)
{
    struct usp_unwind_result result = walk_in(where, &chain->state);
    return is_whole_chain(chain, &result);
}

static void map_over(uint64_t address, struct usp_module *module)
{
    assert_int_equal(usp_address_space_map(space, address - 1, 2, 0, module), USP_OK);
}

CHAIN_TEST(a_memory_callback_gives_the_chain_and_how_it_was_found)
{
    struct usp_unwind_result result = walk_in(space, &chain->state);
    assert_true(is_whole_chain(chain, &result));
    assert_int_equal(result.machine, own_machine());
    assert_null(result.stopped_in);
    for (size_t i = 0; i < result.frame_count; i++) {
        assert_int_equal(result.is_return_address[i], i > 0);
        assert_string_equal(usp_method_name(result.methods[i]), i ? "cfi" : "registers");
    }
}

CHAIN_TEST(perf_registers_and_a_copy_give_the_chain_or_say_that_the_copy_is_short)
{
    static uint8_t copy[65536];
    uint64_t values[64] = {0};
    int machine = own_machine();
    for (unsigned number = 0; number < chain->state.register_count; number++)
        if (chain->state.known_registers >> number & 1)
            values[usp_machine_register_index(machine, OWN_ABI, 0, number) & 63] =
                chain->registers[number];
    values[usp_machine_pc_index(machine, OWN_ABI, 0) & 63] = chain->state.pc;
    struct usp_perf_state perf = {.struct_size = sizeof perf,
                                  .machine = machine,
                                  .abi = OWN_ABI,
                                  .registers = values,
                                  .register_count = 64,
                                  .stack = copy};
    perf.stack_size = read_own(NULL, chain->state.stack_address, sizeof copy, copy);
    struct usp_unwind_result result = {.struct_size = sizeof result};
    assert_int_equal(usp_unwind_perf(unwinder, space, &perf, &result), USP_OK);
    assert_true(is_whole_chain(chain, &result));

    perf.stack_size = 128;
    assert_int_equal(usp_unwind_perf(unwinder, space, &perf, &result), USP_OK);
    assert_string_equal(usp_stop_name(result.stop), "stack-copy-short");
    assert_in_range(result.frame_count, 2, chain->call_count);

    /* With a callback behind it, a copy that short is enough. */
    chain->state.stack = copy;
    chain->state.stack_size = 128;
    assert_true(walks_whole(space, chain));
}

#ifdef __x86_64__
extern const char after_call[], at_push[], at_pop[], at_return[];
__asm__(".pushsection .text; .cfi_startproc; .cfi_undefined rip; call at_push; after_call: ud2;"
        ".cfi_endproc; .cfi_startproc; at_push: push %rbx; .cfi_adjust_cfa_offset 8;"
        "at_pop: pop %rbx; .cfi_adjust_cfa_offset -8; at_return: ret; .cfi_endproc; .popsection");

static struct usp_unwind_result walk_precise(const char *event, const char *pc, size_t popped)
{
    const uint64_t stack[] = {7, (uint64_t)after_call, 0};
    const uint64_t registers[] = {0x7000, (uint64_t)pc};
    struct usp_perf_state perf = {.struct_size = sizeof perf,
                                  .machine = USP_MACHINE_X86_64,
                                  .abi = USP_ABI_64,
                                  .register_mask = 0x180,
                                  .registers = registers,
                                  .register_count = 2,
                                  .stack = stack + popped,
                                  .stack_size = sizeof stack - popped * sizeof *stack,
                                  .flags = USP_UNWIND_EXACT_IP,
                                  .sample_ip = event == pc ? 0 : (uint64_t)event};
    struct usp_unwind_result result = {.struct_size = sizeof result};
    assert_int_equal(usp_unwind_perf(unwinder, space, &perf, &result), USP_OK);
    assert_int_equal(result.addresses[0], event);
    return result;
}

static void assert_has_caller(struct usp_unwind_result result)
{
    assert_int_equal(result.stop, USP_STOP_ROOT);
    assert_int_equal(result.frame_count, 2);
    assert_int_equal(result.addresses[1], after_call);
    assert_true(result.is_return_address[1]);
}

TEST(a_precise_sample_has_the_stack_of_its_instruction)
{
    assert_has_caller(walk_precise(at_push, at_push, 0));
    assert_has_caller(walk_precise(at_pop, at_pop, 1));
    assert_has_caller(walk_precise(at_pop, at_return, 1));
    assert_has_caller(walk_precise(at_return, after_call, 2));
    assert_int_equal(walk_precise(at_return, at_return, 2).stop, USP_STOP_EVENT_SKID);
}
#endif

static struct own_chain signalled_chain;

static void in_handler(int signal_number)
{
    (void)signal_number;
    run_chain(&signalled_chain, 2);
    KEEP_FRAME();
}

static void find_the_signal_frame(struct own_chain *chain)
{
    struct usp_unwind_result result = walk_in(space, &chain->state);
    size_t interrupted = chain->call_count + 2; /* past the handler and its trampoline */
    *(bool *)chain->context = is_whole_chain(chain, &result) && interrupted < result.frame_count &&
                              result.methods[interrupted] == USP_METHOD_SIGNAL_FRAME &&
                              !result.is_return_address[interrupted];
}

TEST(an_interrupted_frame_is_no_return_address)
{
    bool found = false;
    signalled_chain = (struct own_chain){.inspect = find_the_signal_frame, .context = &found};
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = in_handler}, NULL);
    raise(SIGUSR1);
    signalled_chain.context = NULL;
    assert_true(found);
}

static size_t read_nothing(void *context, uint64_t address, size_t size, void *out)
{
    (void)context, (void)address, (void)size, (void)out;
    return (size_t)-1;
}

CHAIN_TEST(what_is_lacking_is_the_reason_for_the_end)
{
    struct usp_dwarf_state state = chain->state;
    state.read_memory = read_nothing;
    assert_int_equal(walk_in(space, &state).stop, USP_STOP_UNREADABLE_MEMORY);
    state = chain->state;
    state.known_registers = 1;
    assert_int_equal(walk_in(space, &state).stop, USP_STOP_REGISTER_MISSING);
    state = chain->state;
    state.pc = state.stack_address;
    struct usp_unwind_result result = walk_in(space, &state);
    assert_int_equal(result.stop, USP_STOP_UNMAPPED_ADDRESS);
    assert_int_equal(result.frame_count, 1);
    assert_null(result.stopped_in);
}

CHAIN_TEST(a_walk_names_the_missing_or_wrong_file_that_stops_it)
{
    struct usp_load_options other_build = {
        .struct_size = sizeof other_build, .build_id = "other", .build_id_size = 5};
    struct usp_module *stand_ins[2];
    assert_int_equal(usp_cache_load_file(cache, "/no/such.so", NULL, &stand_ins[0]),
                     USP_ERROR_UNUSABLE);
    assert_int_equal(usp_cache_load_file(cache, "/proc/self/exe", &other_build, &stand_ins[1]),
                     USP_ERROR_BUILD_ID);
    for (size_t i = 0; i < 2; i++) {
        map_over(chain->return_addresses[0], stand_ins[i]);
        struct usp_unwind_result result = walk_in(space, &chain->state);
        assert_int_equal(result.stop, USP_STOP_MODULE_MISSING);
        assert_int_equal(result.frame_count, chain->call_count + 1);
        assert_ptr_equal(result.stopped_in, stand_ins[i]);
    }
}

CHAIN_TEST(a_file_of_another_machine_stops_the_walk)
{
    const Elf32_Ehdr header = {
        .e_ident = {ELFMAG0, 'E', 'L', 'F', ELFCLASS32, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_DYN,
        .e_machine = EM_ARM,
        .e_version = EV_CURRENT};
    struct usp_module *foreign;
    assert_int_equal(usp_cache_load_bytes(cache, "arm", &header, sizeof header, NULL, &foreign),
                     USP_OK);
    assert_int_equal(usp_address_space_map(space, 0x10000, 0x1000, 0, foreign), USP_OK);
    assert_true(walks_whole(space, chain));
    map_over(chain->state.pc, foreign);
    struct usp_unwind_result result = walk_in(space, &chain->state);
    assert_int_equal(result.stop, USP_STOP_WRONG_MACHINE);
    assert_int_equal(result.frame_count, 1);
    assert_ptr_equal(result.stopped_in, foreign);
}

CHAIN_TEST(a_copy_and_its_original_go_their_own_ways)
{
    struct usp_address_space *child;
    struct usp_address_space *grandchild;
    assert_int_equal(usp_address_space_copy(space, &child), USP_OK);
    assert_int_equal(usp_address_space_copy(child, &grandchild), USP_OK);
    assert_true(walks_whole(child, chain));

    assert_int_equal(usp_address_space_unmap(space, chain->state.pc, 1), USP_OK);
    assert_int_equal(walk_in(space, &chain->state).stop, USP_STOP_UNMAPPED_ADDRESS);
    assert_true(walks_whole(child, chain));

    assert_int_equal(usp_address_space_unmap(child, 0, UINT64_MAX), USP_OK);
    assert_int_equal(walk_in(child, &chain->state).stop, USP_STOP_UNMAPPED_ADDRESS);
    usp_address_space_destroy(child);
    assert_true(walks_whole(grandchild, chain));

    assert_int_equal(map_own_process(cache, space), USP_OK);
    assert_true(walks_whole(space, chain));
    usp_address_space_destroy(grandchild);
}

TEST(the_vdso_is_loaded_from_its_bytes)
{
    const ElfW(Ehdr) *header = (const void *)getauxval(AT_SYSINFO_EHDR);
    size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
    void *bytes = test_malloc(size);
    struct usp_module *modules[3];
    memcpy(bytes, header, size);
    assert_int_equal(usp_cache_load_bytes(cache, "[vdso]", bytes, size, NULL, &modules[0]), USP_OK);
    ((uint8_t *)bytes)[EI_PAD]++;
    assert_int_equal(usp_cache_load_bytes(cache, "[vdso]", bytes, size, NULL, &modules[1]), USP_OK);
    test_free(bytes);
    assert_int_equal(usp_cache_load_bytes(cache, "[vdso]", header, size, NULL, &modules[2]), 0);
    assert_ptr_not_equal(modules[0], modules[1]);
    assert_ptr_equal(modules[0], modules[2]);

    size_t described = 0;
    struct usp_unwind_row row = {.struct_size = sizeof row};
    for (uint64_t address = 0; address < size; address++)
        described += usp_module_find_row(modules[0], address, &row) == USP_OK;
    assert_true(described > 100);
    assert_int_equal(usp_cache_load_file(cache, "[vdso]", NULL, &modules[0]), USP_ERROR_UNUSABLE);
}

CHAIN_TEST(random_registers_and_stacks_end_with_a_reason)
{
    uint64_t seed = 11;
    uint64_t words[64];
    for (int round = 0; round < 5000; round++) {
        for (size_t i = 0; i < 64; i++) {
            uint64_t near = i % 2 ? chain->state.pc : chain->state.stack_address;
            words[i] = next_random(&seed) % 8 ? near + next_random(&seed) % 512 : seed;
        }
        struct usp_dwarf_state state = chain->state;
        state.machine = round % 4 ? state.machine : USP_MACHINE_AARCH64;
        state.abi = round % 3 ? USP_ABI_64 : USP_ABI_32;
        state.pc = words[63];
        state.registers = words + round % 2;
        state.known_registers = 0;
        state.read_memory = NULL;
        state.stack = words;
        state.stack_size = sizeof words;
        state.flags = round % 5 ? 0 : USP_UNWIND_IN_KERNEL;
        struct usp_unwind_result result = walk_in(space, &state);
        assert_true(result.frame_count > 0);
        assert_string_not_equal(usp_stop_name(result.stop), "unknown");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_memory_callback_gives_the_chain_and_how_it_was_found),
#ifdef __x86_64__
        CASE(a_precise_sample_has_the_stack_of_its_instruction),
#endif
        CASE(perf_registers_and_a_copy_give_the_chain_or_say_that_the_copy_is_short),
        CASE(an_interrupted_frame_is_no_return_address),
        CASE(what_is_lacking_is_the_reason_for_the_end),
        CASE(a_walk_names_the_missing_or_wrong_file_that_stops_it),
        CASE(a_file_of_another_machine_stops_the_walk),
        CASE(a_copy_and_its_original_go_their_own_ways),
        CASE(the_vdso_is_loaded_from_its_bytes),
        CASE(random_registers_and_stacks_end_with_a_reason),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
