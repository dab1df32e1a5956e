/*
 * The remainder is requested with the program's own system call, which its seccomp filter allows.
 */
#include "os/tracer/transfer.h"

#include "os/live.h"
#include "os/proc_files.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/io_uring.h>
#include <linux/major.h>
#include <linux/net.h>
#include <sys/socket.h>
#include <sys/stat.h>

enum {
    LARGEST_TRANSFER = 0x7ffff000, /* Linux's MAX_RW_COUNT, at which any call ends */
    IO_EVENT_SIZE = 32,
    MMSGHDR_WORDS = 8,
};

/* The words of struct msghdr and struct iovec. */
enum {
    MESSAGE_VECTOR = 2,
    MESSAGE_VECTOR_LENGTH,
    MESSAGE_CONTROL,
    MESSAGE_WORDS = 7,
    MESSAGE_SENT = MESSAGE_WORDS, /* in struct mmsghdr; 32 bits */
    VECTOR_BASE = 0,
    VECTOR_SIZE,
    VECTOR_WORDS,
};

bool usp_may_be_transfer(const struct usp_arch *arch, int64_t number, int64_t result)
{
    enum usp_call_kind kind = result > 0 ? usp_call_kind(arch, number) : USP_CALL_OTHER;
    return kind >= USP_CALL_READ || kind == USP_CALL_SOCKETCALL;
}

/* Turns a socketcall into the direct call, which i386 has had since Linux 4.3. */
static bool unpack_socketcall(const struct usp_stopped_thread *thread,
                              struct usp_call_request *call)
{
    static const struct {
        enum usp_call_kind kind;
        size_t argument_count;
    } calls[] = {
        [SYS_SEND] = {USP_CALL_SENDTO, 4},       [SYS_RECV] = {USP_CALL_RECVFROM, 4},
        [SYS_SENDTO] = {USP_CALL_SENDTO, 6},     [SYS_RECVFROM] = {USP_CALL_RECVFROM, 6},
        [SYS_SENDMSG] = {USP_CALL_SENDMSG, 3},   [SYS_RECVMSG] = {USP_CALL_RECVMSG, 3},
        [SYS_RECVMMSG] = {USP_CALL_RECVMMSG, 5}, [SYS_SENDMMSG] = {USP_CALL_SENDMMSG, 4},
    };
    uint64_t which = call->arguments[0];
    uint64_t arguments = call->arguments[1];
    if (which >= USP_COUNT(calls) || !calls[which].kind)
        return false;
    *call = (struct usp_call_request){.number = usp_call_number(thread->arch, calls[which].kind)};
    return usp_stopped_read_words(thread, arguments, calls[which].argument_count, call->arguments);
}

/* /dev/zero, full, random and urandom always have more. /dev/kmsg shares their major number. */
static bool is_endless(struct usp_proc_file file)
{
    return S_ISCHR(file.type) && file.major == MEM_MAJOR &&
           (file.minor == 5 || (file.minor >= 7 && file.minor <= 9));
}

static uint64_t receive_flags(const struct usp_transfer *transfer)
{
    return transfer->call.arguments[transfer->kind == USP_CALL_RECVMSG ? 2 : 3];
}

static bool is_peek(const struct usp_transfer *transfer)
{
    return (transfer->kind == USP_CALL_RECVFROM || transfer->kind == USP_CALL_RECVMSG) &&
           (receive_flags(transfer) & MSG_PEEK);
}

static bool receives_all(const struct usp_transfer *transfer,
                         const struct usp_stopped_thread *thread)
{
    const uint64_t *arguments = transfer->call.arguments;
    uint64_t message[MESSAGE_WORDS] = {0};
    if (!(receive_flags(transfer) & MSG_WAITALL) ||
        (transfer->kind == USP_CALL_RECVMSG &&
         !usp_stopped_read_words(thread, arguments[1], MESSAGE_WORDS, message)))
        return false;
    enum usp_socket_kind socket = usp_proc_socket_kind(thread->task.tid, arguments[0]);
    /* A Unix socket ends the call where descriptors were passed. */
    return socket == USP_SOCKET_TCP ||
           (socket == USP_SOCKET_UNIX_STREAM && !message[MESSAGE_CONTROL] && !is_peek(transfer));
}

/* recvmmsg leaves what remains of its timeout in the caller's struct timespec. */
static bool has_time_left(const struct usp_stopped_thread *thread, uint64_t timeout)
{
    uint64_t time[2];
    return !timeout || (usp_stopped_read_words(thread, timeout, 2, time) && (time[0] || time[1]));
}

/* Whether only a signal, an error or a timeout can make the call return less than was asked. */
static bool is_all_or_nothing(struct usp_transfer *transfer,
                              const struct usp_stopped_thread *thread)
{
    const uint64_t *arguments = transfer->call.arguments;
    int32_t tid = thread->task.tid;
    switch (transfer->kind) {
    case USP_CALL_GETRANDOM:
        return true;
    case USP_CALL_IO_GETEVENTS:
        return !arguments[4];
    case USP_CALL_IO_URING_ENTER: /* it has submitted everything, but may not have waited */
        return (uint32_t)arguments[1] == transfer->done && (uint32_t)arguments[2] == 1 &&
               (arguments[3] & (IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG)) ==
                   IORING_ENTER_GETEVENTS;
    default:
        break;
    }
    struct usp_proc_file file;
    if (!usp_proc_file(tid, arguments[transfer->kind == USP_CALL_SPLICE ? 2 : 0], &file))
        return false;
    transfer->may_time_out = S_ISSOCK(file.type);
    switch (transfer->kind) {
    case USP_CALL_READ:
    case USP_CALL_READV:
        return is_endless(file);
    case USP_CALL_WRITE:
    case USP_CALL_WRITEV: /* only a fatal signal interrupts a write to a regular file */
        return S_ISFIFO(file.type) || S_ISSOCK(file.type) || S_ISCHR(file.type);
    case USP_CALL_RECVFROM:
    case USP_CALL_RECVMSG:
        return receives_all(transfer, thread);
    case USP_CALL_RECVMMSG:
        return !(arguments[3] & (MSG_WAITFORONE | MSG_DONTWAIT)) &&
               has_time_left(thread, arguments[4]);
    case USP_CALL_SENDMMSG: {
        enum usp_socket_kind socket = usp_proc_socket_kind(tid, arguments[0]);
        transfer->is_stream = socket != USP_SOCKET_OF_MESSAGES;
        return socket != USP_SOCKET_UNKNOWN;
    }
    case USP_CALL_SENDFILE: /* into a pipe, it moves only what fits */
        return !S_ISFIFO(file.type);
    case USP_CALL_SPLICE: {
        struct usp_proc_file input;
        return usp_proc_file(tid, arguments[0], &input) &&
               (S_ISFIFO(file.type) ? is_endless(input) : S_ISFIFO(input.type));
    }
    default:
        return true;
    }
}

bool usp_transfer_init(struct usp_transfer *transfer, const struct usp_stopped_thread *thread,
                       struct usp_call_request call)
{
    if (usp_call_kind(thread->arch, call.number) == USP_CALL_SOCKETCALL &&
        !unpack_socketcall(thread, &call))
        return false;
    *transfer = (struct usp_transfer){.call = call,
                                      .kind = usp_call_kind(thread->arch, call.number),
                                      .done = (uint64_t)usp_stopped_result(thread)};
    return is_all_or_nothing(transfer, thread);
}

static uint64_t scratch_address(const struct usp_stopped_thread *thread, size_t words_down)
{
    return ((usp_stopped_sp(thread) - USP_RED_ZONE) & -sizeof(uint64_t)) -
           words_down * sizeof(uint64_t);
}

/* Subtracts the finished items from `*count`, and advances `*array` past them. */
static bool skip_items(struct usp_transfer *transfer, uint64_t *array, uint64_t item_size,
                       uint64_t *count)
{
    uint64_t wanted = USP_MIN(*count, LARGEST_TRANSFER);
    if (transfer->done >= wanted)
        return false;
    uint64_t skipped = is_peek(transfer) ? 0 : transfer->done;
    if (array)
        *array += skipped * item_size;
    transfer->asked = *count = wanted - skipped;
    return true;
}

/* Replaces the vector with a single iovec, which holds the rest of the first unfinished one. */
static bool skip_pieces(struct usp_transfer *transfer, const struct usp_stopped_thread *thread,
                        uint64_t done, uint64_t *vector, uint64_t *length)
{
    uint64_t left = done;
    for (uint64_t i = 0; i < USP_MIN(*length, IOV_MAX) && done < LARGEST_TRANSFER; i++) {
        uint64_t piece[VECTOR_WORDS];
        if (!usp_stopped_read_words(thread, *vector + i * VECTOR_WORDS * thread->arch->word_size,
                                    VECTOR_WORDS, piece))
            return false;
        if (left >= piece[VECTOR_SIZE]) {
            left -= piece[VECTOR_SIZE];
            continue;
        }
        transfer->asked = UINT64_MAX;
        if (is_peek(transfer))
            return true;
        piece[VECTOR_BASE] += left;
        transfer->asked = piece[VECTOR_SIZE] =
            USP_MIN(piece[VECTOR_SIZE] - left, LARGEST_TRANSFER - done);
        *vector = scratch_address(thread, VECTOR_WORDS);
        *length = 1;
        return usp_stopped_write_words(thread, *vector, VECTOR_WORDS, piece);
    }
    return false;
}

/* Leaves out the address and the control messages, which went with the first part. */
static bool skip_in_message(struct usp_transfer *transfer, const struct usp_stopped_thread *thread,
                            uint64_t done, uint64_t *address)
{
    uint64_t message[MESSAGE_WORDS];
    if (!usp_stopped_read_words(thread, *address, MESSAGE_WORDS, message))
        return false;
    uint64_t rest[MMSGHDR_WORDS] = {[MESSAGE_VECTOR] = message[MESSAGE_VECTOR],
                                    [MESSAGE_VECTOR_LENGTH] = message[MESSAGE_VECTOR_LENGTH]};
    *address = scratch_address(thread, VECTOR_WORDS + MMSGHDR_WORDS);
    return skip_pieces(transfer, thread, done, &rest[MESSAGE_VECTOR],
                       &rest[MESSAGE_VECTOR_LENGTH]) &&
           usp_stopped_write_words(thread, *address, MMSGHDR_WORDS, rest);
}

static uint64_t last_message(const struct usp_transfer *transfer,
                             const struct usp_stopped_thread *thread)
{
    return transfer->call.arguments[1] +
           (transfer->done - 1) * MMSGHDR_WORDS * thread->arch->word_size;
}

static uint64_t sent_size_address(const struct usp_stopped_thread *thread, uint64_t message)
{
    return message + MESSAGE_SENT * (size_t)thread->arch->word_size;
}

static uint32_t sent_size(const struct usp_stopped_thread *thread, uint64_t message)
{
    uint32_t size = 0;
    usp_live_read(thread->task.tid, sent_size_address(thread, message), sizeof size, &size);
    return size;
}

static bool skip_messages(struct usp_transfer *transfer, const struct usp_stopped_thread *thread,
                          uint64_t *array, uint64_t *count)
{
    uint64_t last = last_message(transfer, thread);
    transfer->is_finishing_message = false;
    transfer->asked = 0;
    if (transfer->is_stream && skip_in_message(transfer, thread, sent_size(thread, last), &last)) {
        *array = last;
        transfer->asked = *count = 1;
        return transfer->is_finishing_message = true;
    }
    /* If the rest of a half-sent message could not be set up, no later message may be sent. */
    *count = USP_MIN((uint32_t)*count, IOV_MAX);
    return !transfer->asked &&
           skip_items(transfer, array, MMSGHDR_WORDS * (size_t)thread->arch->word_size, count);
}

bool usp_transfer_next(struct usp_transfer *transfer, const struct usp_stopped_thread *thread,
                       struct usp_call_request *call)
{
    /* The first part has already connected, and has the call's only zero-copy notification. */
    const uint64_t first_only = MSG_FASTOPEN | MSG_ZEROCOPY;
    *call = transfer->call;
    uint64_t *arguments = call->arguments;
    switch (transfer->kind) {
    case USP_CALL_READV:
    case USP_CALL_WRITEV:
        return skip_pieces(transfer, thread, transfer->done, &arguments[1], &arguments[2]);
    case USP_CALL_SENDMSG:
        arguments[2] &= ~first_only;
        return skip_in_message(transfer, thread, transfer->done, &arguments[1]);
    case USP_CALL_RECVMSG:
        return skip_in_message(transfer, thread, transfer->done, &arguments[1]);
    case USP_CALL_SENDTO:
        arguments[3] &= ~first_only;
        return skip_items(transfer, &arguments[1], 1, &arguments[2]);
    case USP_CALL_SENDMMSG:
    case USP_CALL_RECVMMSG:
        return skip_messages(transfer, thread, &arguments[1], &arguments[2]);
    case USP_CALL_SENDFILE:
        return skip_items(transfer, NULL, 0, &arguments[3]);
    case USP_CALL_SPLICE: /* the call ends when the pipe is empty or full */
        arguments[5] |= SPLICE_F_NONBLOCK;
        return skip_items(transfer, NULL, 0, &arguments[4]);
    case USP_CALL_COPY_FILE_RANGE:
        return skip_items(transfer, NULL, 0, &arguments[4]);
    case USP_CALL_GETRANDOM:
        return skip_items(transfer, &arguments[0], 1, &arguments[1]);
    case USP_CALL_IO_GETEVENTS:
        arguments[2] -= transfer->done;
        return skip_items(transfer, &arguments[3], IO_EVENT_SIZE, &arguments[1]);
    case USP_CALL_IO_URING_ENTER: /* a call that only waits returns 0, which ends the transfer */
        arguments[1] = 0;
        return true;
    default:
        return skip_items(transfer, &arguments[1], 1, &arguments[2]);
    }
}

void usp_transfer_advance(struct usp_transfer *transfer, const struct usp_stopped_thread *thread,
                          uint64_t count)
{
    if (!transfer->is_finishing_message) {
        transfer->done = is_peek(transfer) ? count : transfer->done + count;
        return;
    }
    uint64_t last = last_message(transfer, thread);
    uint32_t size = sent_size(thread, last) +
                    sent_size(thread, scratch_address(thread, VECTOR_WORDS + MMSGHDR_WORDS));
    usp_live_write(thread->task.tid, sent_size_address(thread, last),
                   (struct usp_bytes){(const uint8_t *)&size, sizeof size});
}
