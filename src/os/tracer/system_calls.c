#include "os/tracer/system_calls.h"

#include "os/proc.h"
#include "os/proc_files.h"

#include <sys/socket.h>
#include <sys/stat.h>

enum {
    NONE = -1,
    ARCH_COUNT = 4,
};

static const struct usp_arch *const columns[ARCH_COUNT] = {&usp_arch_x86_64, &usp_arch_i386,
                                                           &usp_arch_aarch64, &usp_arch_arm};

static const struct row {
    enum usp_call_kind kind;
    int16_t numbers[ARCH_COUNT];
} calls[] = {
    {USP_CALL_CLOSE, {3, 6, 57, 6}},
    {USP_CALL_EXECVE, {59, 11, 221, 11}},
    {USP_CALL_SOCKETCALL, {NONE, 102, NONE, NONE}},

    {USP_CALL_RESUMING_WAIT, {219, 0, 128, 0}},       /* restart_syscall */
    {USP_CALL_RESUMING_WAIT, {202, 240, 98, 240}},    /* futex */
    {USP_CALL_RESUMING_WAIT, {NONE, 422, NONE, 422}}, /* futex_time64 */
    {USP_CALL_RESUMING_WAIT, {449, 449, 449, 449}},   /* futex_waitv */
    {USP_CALL_RESUMING_WAIT, {35, 162, 101, 162}},    /* nanosleep */
    {USP_CALL_RESUMING_WAIT, {230, 267, 115, 265}},   /* clock_nanosleep */
    {USP_CALL_RESUMING_WAIT, {NONE, 407, NONE, 407}}, /* clock_nanosleep_time64 */
    {USP_CALL_RESUMING_WAIT, {7, 168, NONE, 168}},    /* poll */
    {USP_CALL_RESUMING_WAIT, {271, 309, 73, 336}},    /* ppoll */
    {USP_CALL_RESUMING_WAIT, {NONE, 414, NONE, 414}}, /* ppoll_time64 */
    {USP_CALL_RESUMING_WAIT, {23, 142, NONE, 142}},   /* select */
    {USP_CALL_RESUMING_WAIT, {270, 308, 72, 335}},    /* pselect6 */
    {USP_CALL_RESUMING_WAIT, {NONE, 413, NONE, 413}}, /* pselect6_time64 */
    {USP_CALL_RESUMING_WAIT, {61, 114, 260, 114}},    /* wait4 */
    {USP_CALL_RESUMING_WAIT, {247, 284, 95, 280}},    /* waitid */
    {USP_CALL_RESUMING_WAIT, {34, 29, NONE, 29}},     /* pause */
    {USP_CALL_RESUMING_WAIT, {130, 179, 133, 179}},   /* rt_sigsuspend */
    {USP_CALL_RESUMING_WAIT, {73, 143, 32, 143}},     /* flock */
    {USP_CALL_RESUMING_WAIT, {72, 221, 25, 221}},     /* fcntl */
    {USP_CALL_EPOLL_WAIT, {232, 256, NONE, 252}},
    {USP_CALL_EPOLL_WAIT, {281, 319, 22, 346}}, /* epoll_pwait */
    {USP_CALL_SIGTIMEDWAIT, {128, 177, 137, 177}},
    {USP_CALL_SIGTIMEDWAIT, {NONE, 421, NONE, 421}},
    {USP_CALL_ACCEPT, {43, NONE, 202, 285}},
    {USP_CALL_ACCEPT, {288, 364, 242, 366}}, /* accept4 */

    /* pread and its variants are short only on devices that have no file position. */
    {USP_CALL_READ, {0, 3, 63, 3}},
    {USP_CALL_READ, {17, 180, 67, 180}}, /* pread64 */
    {USP_CALL_READV, {19, 145, 65, 145}},
    {USP_CALL_READV, {295, 333, 69, 361}},  /* preadv */
    {USP_CALL_READV, {327, 378, 286, 392}}, /* preadv2 */
    {USP_CALL_WRITE, {1, 4, 64, 4}},
    {USP_CALL_WRITEV, {20, 146, 66, 146}},
    {USP_CALL_WRITEV, {328, 379, 287, 393}}, /* pwritev2 */
    {USP_CALL_RECVFROM, {45, 371, 207, 292}},
    {USP_CALL_RECVFROM, {NONE, NONE, NONE, 291}}, /* recv */
    {USP_CALL_RECVMSG, {47, 372, 212, 297}},
    {USP_CALL_RECVMMSG, {299, 337, 243, 365}},
    {USP_CALL_RECVMMSG, {NONE, 417, NONE, 417}},
    {USP_CALL_SENDTO, {44, 369, 206, 290}},
    {USP_CALL_SENDTO, {NONE, NONE, NONE, 289}}, /* send */
    {USP_CALL_SENDMSG, {46, 370, 211, 296}},
    {USP_CALL_SENDMMSG, {307, 345, 269, 374}},
    {USP_CALL_SENDFILE, {40, 187, 71, 187}},
    {USP_CALL_SENDFILE, {NONE, 239, NONE, 239}},
    {USP_CALL_SPLICE, {275, 313, 76, 340}},
    {USP_CALL_COPY_FILE_RANGE, {326, 377, 285, 391}},
    {USP_CALL_GETRANDOM, {318, 355, 278, 384}},
    {USP_CALL_IO_GETEVENTS, {208, 247, 4, 245}},
    {USP_CALL_IO_GETEVENTS, {333, 385, 292, 399}}, /* io_pgetevents */
    {USP_CALL_IO_URING_ENTER, {426, 426, 426, 426}},
};

static int64_t number_in(const struct row *row, const struct usp_arch *arch)
{
    for (size_t column = 0; column < ARCH_COUNT; column++)
        if (columns[column] == arch)
            return row->numbers[column];
    return NONE;
}

enum usp_call_kind usp_call_kind(const struct usp_arch *arch, int64_t number)
{
    for (size_t i = 0; number >= 0 && i < USP_COUNT(calls); i++)
        if (number_in(&calls[i], arch) == number)
            return calls[i].kind;
    return USP_CALL_OTHER;
}

int64_t usp_call_number(const struct usp_arch *arch, enum usp_call_kind kind)
{
    for (size_t i = 0; i < USP_COUNT(calls); i++)
        if (calls[i].kind == kind)
            return number_in(&calls[i], arch);
    return NONE;
}

bool usp_wait_resumes(const struct usp_arch *arch, int32_t tid,
                      const struct usp_waiting_place *place)
{
    enum usp_call_kind kind = usp_call_kind(arch, place->call_number);
    struct usp_proc_file file;
    return place->call_number < 0 || kind == USP_CALL_RESUMING_WAIT ||
           ((kind == USP_CALL_READ || kind == USP_CALL_READV) &&
            usp_proc_file(tid, place->arguments[0], &file) && (!file.type || S_ISFIFO(file.type)));
}

/* Such a wait loses nothing by being restarted. */
static bool has_no_timeout_or_progress(const struct usp_arch *arch, struct usp_task_id task,
                                       const struct usp_waiting_place *place)
{
    const uint64_t *arguments = place->arguments;
    switch (usp_call_kind(arch, place->call_number)) {
    case USP_CALL_EPOLL_WAIT:
        return (int32_t)arguments[3] < 0;
    case USP_CALL_SIGTIMEDWAIT:
        return !arguments[2];
    case USP_CALL_RECVFROM:
        return !(arguments[3] & MSG_WAITALL) && usp_proc_reads_plainly(task, arguments[0]);
    case USP_CALL_RECVMSG:
        return !(arguments[2] & MSG_WAITALL) && usp_proc_reads_plainly(task, arguments[0]);
    case USP_CALL_ACCEPT:
    case USP_CALL_READ:
    case USP_CALL_READV:
        return usp_proc_reads_plainly(task, arguments[0]);
    default:
        return false;
    }
}

bool usp_wait_survives_stop(const struct usp_arch *arch, struct usp_task_id task,
                            const struct usp_waiting_place *place)
{
    struct usp_proc_status status;
    return usp_wait_resumes(arch, task.tid, place) ||
           has_no_timeout_or_progress(arch, task, place) ||
           (usp_proc_status(task.tid, &status) && status.state == 'T');
}
