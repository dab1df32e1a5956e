#include "os/wait_kinds.h"

#include "base/file.h"
#include "base/patterns.h"
#include "os/live.h"
#include "os/proc_files.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MOST_POLLED_FILES = 32
};

/* The names are those of Linux 4.19 to 7. They cover both sides: the waiter's and the waker's. */
static const char *const functions[] = {
    [USP_CLUE_POLL] = "do_sys_poll",
    [USP_CLUE_CHILD] =
        "do_wait kernel_wait* wait_for_vfork_done kernel_clone _do_fork do_notify_parent*",
    [USP_CLUE_SLEEP] = "*nanosleep* hrtimer_wakeup process_timeout timerfd_*",
    [USP_CLUE_NETWORK] =
        "sk_* __sk_* sock_* tcp_* udp* inet* unix_* __unix_* __skb_* skb_* netlink_*",
    [USP_CLUE_PIPE] = "pipe_* anon_pipe_* fifo_* wait_for_partner [io]pipe_prep* splice_from_pipe*",
    [USP_CLUE_LOCK] = "*futex* rwsem_down_* __mutex_lock* locks_* flock_* __do_sys_flock "
                      "fcntl_setlk* *semtimedop",
    [USP_CLUE_DISK] =
        "io_schedule* wait_on_page_* folio_wait_* __lock_page* __wait_on_buffer filemap_* "
        "generic_file_* generic_perform_write balance_dirty_pages* wb_wait_* vfs_fsync* ksys_sync* "
        "blk_* submit_bio* *iomap_* read_events jbd2_* ext4_* xfs_* xlog_* btrfs_* f2fs_* zfs_* "
        "nfs_* fuse_* request_wait_answer",
    [USP_CLUE_PAGE_FAULT] = "handle_mm_fault handle_userfault do_user_addr_fault do_page_fault",
    [USP_CLUE_SCHEDULER] = "__schedule schedule_tail",
    [USP_CLUE_WAKEUP] = "try_to_wake_up",
    [USP_CLUE_KILL] = "zap_other_threads",
    [USP_CLUE_INTERRUPT] = "*sysvec_* *common_interrupt el[01]*_irq* el[01]_interrupt irq_exit* "
                           "__irq_exit_rcu run_ksoftirqd flush_smp_call_function_queue",
};

enum usp_kernel_clue usp_kernel_clue_of(const char *function)
{
    /* A compiler's clone has a suffix, as in do_poll.constprop.0. */
    USP_AUTO_FREE char *name = usp_format("%.*s", (int)strcspn(function, "."), function);
    enum usp_kernel_clue clue = USP_COUNT(functions) - 1;
    while (clue && !usp_matches_any(functions[clue], name))
        clue--;
    return clue;
}

enum usp_wait_kind usp_wait_kind_of_clue(enum usp_kernel_clue clue)
{
    static const enum usp_wait_kind kinds[USP_COUNT(functions)] = {
        [USP_CLUE_CHILD] = USP_WAIT_CHILD,
        [USP_CLUE_SLEEP] = USP_WAIT_SLEEP,
        [USP_CLUE_NETWORK] = USP_WAIT_NETWORK,
        [USP_CLUE_PIPE] = USP_WAIT_PIPE,
        [USP_CLUE_LOCK] = USP_WAIT_LOCK,
        [USP_CLUE_DISK] = USP_WAIT_DISK,
        [USP_CLUE_PAGE_FAULT] = USP_WAIT_PAGE_FAULT,
    };
    return kinds[clue] ?: USP_WAIT_OTHER;
}

enum usp_wait_kind usp_wait_kind_of_file(unsigned mode)
{
    return S_ISSOCK(mode) ? USP_WAIT_NETWORK : S_ISFIFO(mode) ? USP_WAIT_PIPE : USP_WAIT_OTHER;
}

static enum usp_wait_kind kind_of_descriptor(int32_t tid, uint64_t fd)
{
    struct usp_proc_file file;
    return usp_proc_file(tid, fd, &file) ? usp_wait_kind_of_file(file.type) : USP_WAIT_OTHER;
}

/* A socket counts for most, since a pipe beside it mostly serves to break the wait. */
static enum usp_wait_kind with_descriptor(enum usp_wait_kind so_far, int32_t tid, uint64_t fd)
{
    enum usp_wait_kind kind = so_far == USP_WAIT_NETWORK ? so_far : kind_of_descriptor(tid, fd);
    return kind == USP_WAIT_OTHER ? so_far : kind;
}

static enum usp_wait_kind kind_of_poll(int32_t tid, const uint64_t *arguments)
{
    struct pollfd files[MOST_POLLED_FILES];
    size_t count = USP_MIN((uint32_t)arguments[1], USP_COUNT(files));
    enum usp_wait_kind kind = count ? USP_WAIT_OTHER : USP_WAIT_SLEEP;
    count = usp_live_read(tid, arguments[0], count * sizeof *files, files) / sizeof *files;
    for (size_t i = 0; i < count; i++)
        kind = with_descriptor(kind, tid, (uint64_t)files[i].fd);
    return kind;
}

static enum usp_wait_kind kind_of_select(int32_t tid, const uint64_t *arguments)
{
    size_t count = USP_MIN((uint32_t)arguments[0], FD_SETSIZE);
    uint8_t sets[2][FD_SETSIZE / 8] = {0}; /* to be read, and to be written */
    for (size_t i = 0; i < USP_COUNT(sets); i++)
        usp_live_read(tid, arguments[1 + i], (count + 7) / 8, sets[i]);
    enum usp_wait_kind kind = count ? USP_WAIT_OTHER : USP_WAIT_SLEEP;
    for (size_t fd = 0, seen = 0; fd < count && seen < MOST_POLLED_FILES; fd++) {
        if ((sets[0][fd / 8] | sets[1][fd / 8]) >> fd % 8 & 1) {
            kind = with_descriptor(kind, tid, fd);
            seen++;
        }
    }
    return kind;
}

/* An event loop has pipes of its own, so only a socket tells anything. */
static enum usp_wait_kind kind_of_epoll(struct usp_task_id task, uint32_t epoll_fd)
{
    USP_AUTO_FREE char *path = usp_format("/proc/%d/fdinfo/%u", task.tid, epoll_fd);
    FILE *file = fopen(path, "re");
    enum usp_wait_kind kind = USP_WAIT_OTHER;
    char line[256];
    for (unsigned fd, i = 0; file && i < MOST_POLLED_FILES && fgets(line, sizeof line, file); i++)
        if (sscanf(line, "tfd: %u", &fd) == 1)
            kind = with_descriptor(kind, task.tid, fd);
    if (file)
        fclose(file);
    return kind == USP_WAIT_NETWORK ? kind : USP_WAIT_OTHER;
}

/* The numbers are this machine's, so they serve only where the kernel's function says nothing. */
static enum usp_wait_kind kind_of_call(struct usp_task_id task,
                                       const struct usp_waiting_place *place)
{
    switch (place->call_number) {
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
        return USP_WAIT_SLEEP;
    case SYS_futex:
        return USP_WAIT_LOCK;
    case SYS_wait4:
    case SYS_waitid:
        return USP_WAIT_CHILD;
    case SYS_read:
    case SYS_readv:
    case SYS_write:
    case SYS_writev:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_accept4:
    case SYS_connect:
        return kind_of_descriptor(task.tid, place->arguments[0]);
#ifdef SYS_poll /* aarch64 has only the newer forms */
    case SYS_poll:
        return kind_of_poll(task.tid, place->arguments);
    case SYS_epoll_wait:
        return kind_of_epoll(task, (uint32_t)place->arguments[0]);
#endif
#ifdef SYS_select
    case SYS_select:
#endif
    case SYS_pselect6:
        return kind_of_select(task.tid, place->arguments);
    case SYS_ppoll:
        return kind_of_poll(task.tid, place->arguments);
    case SYS_epoll_pwait:
        return kind_of_epoll(task, (uint32_t)place->arguments[0]);
    default:
        return USP_WAIT_OTHER;
    }
}

enum usp_wait_kind usp_wait_kind_of_thread(struct usp_task_id task,
                                           const struct usp_waiting_place *place)
{
    USP_AUTO_FREE char *path = usp_proc_task_path(task, "wchan");
    USP_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    char function[128] = {0};
    if (fd < 0 || read(fd, function, sizeof function - 1) < 0)
        return USP_WAIT_OTHER;
    if (usp_matches_any("do_signal_stop* ptrace_stop* get_signal* *freezer* *refrigerator",
                        function))
        return USP_WAIT_OTHER;
    if (place->call_number < 0)
        return USP_WAIT_PAGE_FAULT;
    enum usp_wait_kind kind = usp_wait_kind_of_clue(usp_kernel_clue_of(function));
    if (kind != USP_WAIT_OTHER)
        return kind;
    /* Many calls share the innermost function. It is also "0" until the scheduler has let go. */
    if (usp_matches_any("ep_poll* do_epoll_wait*", function))
        return kind_of_epoll(task, (uint32_t)place->arguments[0]);
    if (usp_matches_any("wait_woken*", function))
        return kind_of_descriptor(task.tid, place->arguments[0]);
    return kind_of_call(task, place);
}
