#include "child_sampler.h"

#include <err.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    FAILED = 2,
    RING_SIZE = 512 << 10, /* what an ordinary user may lock */
    PATIENCE_MS = 60000
};

int must_succeed(int status, const char *what)
{
    if (status < 0)
        errx(FAILED, "%s: %s", what, usp_status_text(status));
    return status;
}

static void *allocated(void *memory)
{
    if (!memory)
        err(FAILED, "cannot allocate");
    return memory;
}

static _Noreturn void run_when_released(int gate, char **command)
{
    char go;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (read(gate, &go, 1) == 1)
        execvp(command[0], command);
    warn("%s", command[0]);
    _exit(FAILED);
}

struct child_sampler *child_sampler_create(char **command)
{
    struct child_sampler *sampler = allocated(calloc(1, sizeof *sampler));
    struct utsname host;
    int gate[2];
    if (uname(&host) != 0 || pipe2(gate, O_CLOEXEC) != 0 || (sampler->pid = fork()) < 0)
        err(FAILED, "cannot start %s", command[0]);
    if (sampler->pid == 0)
        run_when_released(gate[0], command);
    close(gate[0]);
    sampler->gate = gate[1];
    sampler->machine = must_succeed(usp_machine_from_uname(host.machine), host.machine);
    must_succeed(usp_cache_create(NULL, &sampler->cache), "usp_cache_create");
    must_succeed(usp_address_space_create(&sampler->space), "usp_address_space_create");
    return sampler;
}

static void stop_sampling(struct child_sampler *sampler)
{
    if (!sampler->ring)
        return;
    munmap(sampler->ring, (size_t)getpagesize() + RING_SIZE);
    close(sampler->fd);
}

void child_sampler_destroy(struct child_sampler *sampler)
{
    stop_sampling(sampler);
    kill(sampler->pid, SIGKILL);
    waitpid(sampler->pid, NULL, 0);
    close(sampler->gate);
    for (size_t i = 0; i < sampler->mapping_count; i++) {
        free(sampler->mappings[i].path);
        free(sampler->mappings[i].image);
    }
    free(sampler->mappings);
    usp_address_space_destroy(sampler->space);
    usp_cache_destroy(sampler->cache);
    free(sampler);
}

static int open_event(const struct child_sampler *sampler, uint64_t mask, uint32_t stack_size)
{
    bool is_waiting = !sampler->ring;
    struct perf_event_attr attr = {
        .size = sizeof attr,
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = 1000000,
        .sample_type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .sample_regs_user = mask,
        .sample_stack_user = stack_size,
        .disabled = is_waiting,
        .enable_on_exec = is_waiting,
        .exclude_kernel = true,
        .mmap = true,
        .wakeup_events = 1,
    };
    return (int)syscall(SYS_perf_event_open, &attr, sampler->pid, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

uint64_t child_sampler_possible_mask(const struct child_sampler *sampler)
{
    uint64_t mask = 0;
    for (uint64_t bit = 1; bit; bit <<= 1) {
        int fd = open_event(sampler, bit, 0);
        if (fd >= 0 && close(fd) == 0)
            mask |= bit;
    }
    return mask;
}

void child_sampler_sample(struct child_sampler *sampler, uint64_t mask, uint32_t stack_size)
{
    bool is_waiting = !sampler->ring;
    stop_sampling(sampler);
    sampler->mask = mask;
    sampler->fd = open_event(sampler, mask, stack_size);
    if (sampler->fd < 0)
        err(FAILED, "perf_event_open");
    sampler->ring = mmap(NULL, (size_t)getpagesize() + RING_SIZE, PROT_READ | PROT_WRITE,
                         MAP_SHARED, sampler->fd, 0);
    if (sampler->ring == MAP_FAILED || (is_waiting && write(sampler->gate, "", 1) != 1))
        err(FAILED, "cannot start sampling");
}

/* Copies the next record out of the ring, and returns its type; 0 if none will come. */
static uint32_t take_record(struct child_sampler *sampler)
{
    struct perf_event_mmap_page *ring = sampler->ring;
    struct pollfd event = {.fd = sampler->fd, .events = POLLIN};
    while (__atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE) == ring->data_tail) {
        if (event.revents & POLLHUP)
            return 0;
        if (poll(&event, 1, PATIENCE_MS) <= 0)
            errx(FAILED, "no sample came");
    }
    const uint8_t *data = (const uint8_t *)ring + ring->data_offset;
    size_t offset = ring->data_tail % RING_SIZE;
    struct perf_event_header header;
    memcpy(&header, data + offset, sizeof header);
    size_t unwrapped = header.size < RING_SIZE - offset ? header.size : RING_SIZE - offset;
    memcpy(sampler->record, data + offset, unwrapped);
    memcpy((uint8_t *)sampler->record + unwrapped, data, header.size - unwrapped);
    __atomic_store_n(&ring->data_tail, ring->data_tail + header.size, __ATOMIC_RELEASE);
    return header.type;
}

void child_mapping_add(const struct child_mapping *mapping, struct usp_cache *cache,
                       struct usp_address_space *space)
{
    struct usp_module *module;
    int status = mapping->image ? usp_cache_load_bytes(cache, mapping->path, mapping->image,
                                                       mapping->size, NULL, &module)
                                : usp_cache_load_file(cache, mapping->path, NULL, &module);
    must_succeed(status, mapping->path);
    must_succeed(
        usp_address_space_map(space, mapping->start, mapping->size, mapping->offset, module),
        "usp_address_space_map");
}

/* After the header come pid and tid, the start, the size, the offset and the path. */
static void follow_mapping(struct child_sampler *sampler)
{
    const uint64_t *words = sampler->record + 2;
    struct child_mapping mapping = {words[0], words[1], words[2],
                                    allocated(strdup((const char *)&words[3])), NULL};
    if (!strcmp(mapping.path, "[vdso]")) {
        mapping.image = allocated(malloc(mapping.size));
        struct iovec here = {mapping.image, mapping.size};
        struct iovec there = {(void *)(uintptr_t)mapping.start, mapping.size};
        if (process_vm_readv(sampler->pid, &here, 1, &there, 1, 0) != (ssize_t)mapping.size)
            err(FAILED, "cannot read the child's vDSO");
    }
    child_mapping_add(&mapping, sampler->cache, sampler->space);
    sampler->mappings =
        allocated(reallocarray(sampler->mappings, sampler->mapping_count + 1, sizeof mapping));
    sampler->mappings[sampler->mapping_count++] = mapping;
}

bool child_sampler_next(struct child_sampler *sampler, struct usp_perf_state *state)
{
    for (uint32_t type; (type = take_record(sampler)) != PERF_RECORD_SAMPLE;) {
        if (!type)
            return false;
        if (type == PERF_RECORD_MMAP)
            follow_mapping(sampler);
    }
    const uint64_t *word = sampler->record + 1;
    *state = (struct usp_perf_state){.struct_size = sizeof *state,
                                     .machine = sampler->machine,
                                     .abi = (int32_t)*word++,
                                     .register_mask = sampler->mask};
    state->registers = word;
    state->register_count = state->abi ? (size_t)__builtin_popcountll(sampler->mask) : 0;
    word += state->register_count;
    uint64_t room = *word++;
    state->stack = word;
    state->stack_size = room ? word[room / sizeof *word] : 0;
    return true;
}
