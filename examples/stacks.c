/*
 * Samples a command's first thread 100 times a second, and prints each stack on a line.
 *
 *     cc stacks.c -o stacks $(pkg-config --cflags --libs unspool)
 *     ./stacks COMMAND...
 */
#include <err.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>
#include <unspool/unspool.h>

enum {
    RING_SIZE = 512 * 1024,
    STACK_SIZE = 32 * 1024
};

static int machine;
static struct usp_cache *cache;
static struct usp_address_space *space;
static struct usp_unwinder *unwinder;

static int check(int status)
{
    if (status < 0)
        errx(2, "%s", usp_status_text(status));
    return status;
}

/* PERF_RECORD_MMAP: pid and tid, start, size, offset, path. */
static void follow_mapping(const uint64_t *words)
{
    struct usp_module *module;
    int status = usp_cache_load_file(cache, (const char *)&words[4], NULL, &module);
    /* A file that cannot be used gets a stand-in, which a walk names if it needs that file. */
    if (status != USP_ERROR_UNUSABLE)
        check(status);
    check(usp_address_space_map(space, words[1], words[2], words[3], module));
    check(usp_cache_release(cache, module)); /* it may go once nothing maps it */
}

static void print_stack(const struct usp_unwind_result *stack)
{
    struct usp_module_info module = {.struct_size = sizeof module};
    struct usp_address_info place = {.struct_size = sizeof place};
    for (size_t i = 0; i < stack->frame_count; i++) {
        uint64_t address = stack->addresses[i] - stack->is_return_address[i];
        if (usp_address_space_locate(space, address, &place) == USP_OK &&
            place.file_address != USP_NO_ADDRESS && !usp_module_describe(place.module, &module))
            printf("%s+0x%" PRIx64 " ", module.path, place.file_address);
        else
            printf("0x%" PRIx64 " ", address);
    }
    if (stack->stop == USP_STOP_MODULE_MISSING && !usp_module_describe(stack->stopped_in, &module))
        printf("[%s]\n", module.problem);
    else
        printf("[%s]\n", usp_stop_name(stack->stop));
}

/* PERF_RECORD_SAMPLE: the ABI, the registers, the room for the stack, the stack, its size. */
static void unwind_sample(const uint64_t *words)
{
    struct usp_perf_state state = {.struct_size = sizeof state, .machine = machine};
    state.abi = (int32_t)*words++;
    state.register_mask = usp_machine_preferred_mask(machine);
    state.registers = words;
    state.register_count = state.abi ? (size_t)__builtin_popcountll(state.register_mask) : 0;
    words += state.register_count;
    uint64_t room = *words++;
    state.stack = words;
    state.stack_size = room ? words[room / sizeof *words] : 0;

    struct usp_unwind_result stack = {.struct_size = sizeof stack};
    check(usp_unwind_perf(unwinder, space, &state, &stack));
    print_stack(&stack);
}

static void drain(struct perf_event_mmap_page *ring)
{
    static uint64_t record[65536 / sizeof(uint64_t)];
    const uint64_t *data = (const uint64_t *)ring + ring->data_offset / sizeof *data;
    while (ring->data_tail != __atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE)) {
        struct perf_event_header header;
        size_t first = ring->data_tail % RING_SIZE / sizeof *data;
        memcpy(&header, &data[first], sizeof header);
        for (size_t i = 1; i < header.size / sizeof *data; i++)
            record[i - 1] = data[(first + i) % (RING_SIZE / sizeof *data)];
        __atomic_store_n(&ring->data_tail, ring->data_tail + header.size, __ATOMIC_RELEASE);
        if (header.type == PERF_RECORD_MMAP)
            follow_mapping(record);
        else if (header.type == PERF_RECORD_SAMPLE)
            unwind_sample(record);
    }
}

static int open_event(pid_t pid)
{
    struct perf_event_attr attr = {
        .size = sizeof attr,
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = 10000000,
        .sample_type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .sample_regs_user = usp_machine_preferred_mask(machine),
        .sample_stack_user = STACK_SIZE,
        .disabled = 1,
        .enable_on_exec = 1,
        .exclude_kernel = 1,
        .mmap = 1,
        .wakeup_events = 1,
    };
    return (int)syscall(SYS_perf_event_open, &attr, pid, -1, -1, 0);
}

int main(int argc, char **argv)
{
    struct utsname host;
    if (argc < 2 || uname(&host) != 0)
        errx(2, "usage: stacks COMMAND...");
    machine = check(usp_machine_from_uname(host.machine));
    check(usp_cache_create(NULL, &cache));
    check(usp_address_space_create(&space));
    check(usp_unwinder_create(&unwinder));

    pid_t pid = fork();
    if (pid == 0) {
        raise(SIGSTOP); /* until the event is open */
        execvp(argv[1], argv + 1);
        err(2, "%s", argv[1]);
    }
    if (pid < 0 || waitpid(pid, NULL, WUNTRACED) != pid)
        err(2, "cannot start %s", argv[1]);
    struct pollfd event = {.fd = open_event(pid), .events = POLLIN};
    void *ring = event.fd < 0 ? MAP_FAILED
                              : mmap(NULL, (size_t)getpagesize() + RING_SIZE,
                                     PROT_READ | PROT_WRITE, MAP_SHARED, event.fd, 0);
    kill(pid, ring == MAP_FAILED ? SIGKILL : SIGCONT);
    if (ring == MAP_FAILED)
        err(2, "cannot sample with perf events");
    while (!(event.revents & POLLHUP) && poll(&event, 1, -1) > 0)
        drain(ring);
    waitpid(pid, NULL, 0);

    usp_unwinder_destroy(unwinder);
    usp_address_space_destroy(space);
    usp_cache_destroy(cache);
    return 0;
}
