/*
 * usage: transfers COUNT [ignored|children|handled|reset]
 * Makes COUNT large blocking transfers and timed waits of many kinds, or with 0 goes on until its
 * input ends. It prints a line when it is ready. If a call comes back short, early or with the
 * wrong bytes, it names the call and ends with status 1.
 * With "ignored" its first thread is pelted with a signal that it ignores. With "children" another
 * thread keeps starting children, whose SIGCHLD is ignored. With "handled" it makes only calls that
 * never end but by a signal's handler, and with "reset" only those whose connection is reset.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/futex.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/sem.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

#ifndef KILOBYTES
#define KILOBYTES 256
#endif

enum {
    SIZE = KILOBYTES << 10,
    TERMINAL_SIZE = SIZE / 8,
    BUFFER_SIZE = SIZE / 8,
    MESSAGE_COUNT = 64,
    WAIT_US = 1000,
};

#define CHECK(condition)                                                                           \
    ((condition) ? (void)0                                                                         \
                 : (fprintf(stderr, "wrong: %s (errno %d)\n", #condition, errno), _exit(1)))

static char data[SIZE], got[SIZE], noise[SIZE];
static int pipes[2], wide_pipe[2], stream[2], tcp[2], datagrams[2], terminal[2], quiet[2];
static int listener, source, copy, zero, urandom, epoll, semaphore;
static aio_context_t aio;

static struct msghdr in_pieces(char *bytes, struct iovec *pieces)
{
    pieces[0] = (struct iovec){bytes, 1000};
    pieces[1] = (struct iovec){bytes + 1000, 0};
    pieces[2] = (struct iovec){bytes + 1000, SIZE / 2};
    pieces[3] = (struct iovec){bytes + 1000 + SIZE / 2, SIZE / 2 - 1000};
    return (struct msghdr){.msg_iov = pieces, .msg_iovlen = 4};
}

static void in_messages(char *bytes, struct iovec *pieces, struct mmsghdr *messages)
{
    for (size_t i = 0; i < MESSAGE_COUNT; i++) {
        pieces[i] = (struct iovec){bytes + i * (SIZE / MESSAGE_COUNT), SIZE / MESSAGE_COUNT};
        messages[i] = (struct mmsghdr){{.msg_iov = &pieces[i], .msg_iovlen = 1}, 0};
    }
}

static void expect_data(size_t size)
{
    CHECK(!memcmp(got, data, size));
    memset(got, 0, size);
}

static void read_in_parts(int fd, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = read(fd, got + done, size - done);
        CHECK(count > 0);
        done += (size_t)count;
    }
    expect_data(size);
}

/* Takes, in order, what `transfer` sends. */
static void *receive(void *unused)
{
    struct iovec pieces[MESSAGE_COUNT];
    struct mmsghdr messages[MESSAGE_COUNT];
    for (;;) {
        read_in_parts(pipes[0], SIZE);
        read_in_parts(pipes[0], SIZE);
        for (int i = 0; i < 4; i++) {
            CHECK(recv(stream[0], got, SIZE, MSG_WAITALL) == SIZE);
            expect_data(SIZE);
        }
        for (int i = 0; i < 2; i++) {
            struct msghdr message = in_pieces(got, pieces);
            CHECK(recvmsg(tcp[0], &message, MSG_WAITALL) == SIZE);
            expect_data(SIZE);
        }
        read_in_parts(terminal[0], TERMINAL_SIZE);
        in_messages(got, pieces, messages);
        CHECK(recvmmsg(datagrams[0], messages, MESSAGE_COUNT, 0, NULL) == MESSAGE_COUNT);
        expect_data(SIZE);
    }
    return unused;
}

static void expect_copy(void)
{
    CHECK(pread(copy, noise, SIZE, 0) == SIZE && !memcmp(noise, data, SIZE));
    CHECK(ftruncate(copy, 0) == 0 && lseek(copy, 0, SEEK_SET) == 0);
}

/* Returns how many it has made. */
static int transfer(void)
{
    struct iovec pieces[MESSAGE_COUNT];
    struct mmsghdr messages[MESSAGE_COUNT];
    struct msghdr message = in_pieces(data, pieces);
    CHECK(write(pipes[1], data, SIZE) == SIZE);
    CHECK(writev(pipes[1], pieces, 4) == SIZE);
    CHECK(write(stream[1], data, SIZE) == SIZE);
    CHECK(sendmsg(stream[1], &message, 0) == SIZE);
    CHECK(write(wide_pipe[1], data, SIZE) == SIZE);
    CHECK(splice(wide_pipe[0], NULL, stream[1], NULL, SIZE, 0) == SIZE);
    for (size_t i = 0; i < 2; i++)
        messages[i] = (struct mmsghdr){{.msg_iov = &pieces[3 * i], .msg_iovlen = 3 - 2 * i}, 0};
    CHECK(sendmmsg(stream[1], messages, 2, 0) == 2 &&
          messages[0].msg_len + messages[1].msg_len == SIZE);
    CHECK(splice(urandom, NULL, wide_pipe[1], NULL, SIZE / 2, 0) == SIZE / 2);
    CHECK(read(wide_pipe[0], noise, SIZE) == SIZE / 2);
    CHECK(send(tcp[1], data, SIZE, 0) == SIZE);
    CHECK(sendfile(tcp[1], source, &(off_t){0}, SIZE) == SIZE);
    CHECK(write(terminal[1], data, TERMINAL_SIZE) == TERMINAL_SIZE);
    in_messages(data, pieces, messages);
    CHECK(sendmmsg(datagrams[1], messages, MESSAGE_COUNT, 0) == MESSAGE_COUNT);
    CHECK(sendfile(copy, source, &(off_t){0}, SIZE) == SIZE);
    expect_copy();
    CHECK(copy_file_range(source, &(off64_t){0}, copy, NULL, SIZE, 0) == SIZE);
    expect_copy();
    in_pieces(noise, pieces);
    CHECK(readv(zero, pieces, 4) == SIZE && !noise[0] && !memcmp(noise, noise + 1, SIZE - 1));
    CHECK(read(urandom, noise, SIZE) == SIZE);
    CHECK(getrandom(noise, SIZE, 0) == SIZE);
    return 17 + 7; /* with those of `receive` that must be whole */
}

static long long now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

/* Those that count in the kernel's ticks may end early by themselves, and are not timed. */
static int wait_in_turn(int turn)
{
    struct timespec time = {0, WAIT_US * 1000L};
    struct sembuf take = {.sem_op = -1};
    sigset_t none;
    sigemptyset(&none);
    long long start = now_us();
    switch (turn % 10) {
    case 0:
        CHECK(recv(quiet[0], noise, 1, 0) < 0 && errno == EAGAIN);
        return 1;
    case 1:
        CHECK(accept(listener, NULL, NULL) < 0 && errno == EAGAIN);
        return 1;
    case 2:
        CHECK(semtimedop(semaphore, &take, 1, &time) < 0 && errno == EAGAIN);
        return 1;
    case 3:
        CHECK(epoll_wait(epoll, &(struct epoll_event){0}, 1, WAIT_US / 1000) == 0);
        break;
    case 4:
        CHECK(sigtimedwait(&none, NULL, &time) < 0 && errno == EAGAIN);
        break;
    case 5:
        CHECK(syscall(SYS_io_getevents, aio, 1, 1, &(struct io_event){0}, &time) == 0);
        break;
    case 6:
        CHECK(nanosleep(&time, NULL) == 0);
        break;
    case 7:
        CHECK(poll(NULL, 0, WAIT_US / 1000) == 0);
        break;
    case 8:
        CHECK(select(0, NULL, NULL, NULL, &(struct timeval){0, WAIT_US}) == 0);
        break;
    default:
        CHECK(syscall(SYS_futex, &(int){0}, FUTEX_WAIT, 0, &time) < 0 && errno == ETIMEDOUT);
    }
    CHECK(now_us() - start >= WAIT_US - 1);
    return 1;
}

static void connect_pair(int ends[2])
{
    struct sockaddr_in address;
    socklen_t size = sizeof address;
    ends[1] = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(!getsockname(listener, &address, &size) && !connect(ends[1], &address, size));
    ends[0] = accept(listener, NULL, NULL);
}

static void open_sockets(void)
{
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
    listener = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(!bind(listener, &address, sizeof address) && !listen(listener, 1));
    connect_pair(tcp);
    setsockopt(tcp[1], IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, stream) &&
          !socketpair(AF_UNIX, SOCK_STREAM, 0, quiet) &&
          !socketpair(AF_UNIX, SOCK_DGRAM, 0, datagrams));
    setsockopt(stream[1], SOL_SOCKET, SO_SNDBUF, &(int){BUFFER_SIZE}, sizeof(int));
    struct timeval timeout = {0, WAIT_US};
    setsockopt(quiet[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    setsockopt(listener, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
}

static void open_files(void)
{
    for (size_t i = 0; i < SIZE; i++)
        data[i] = (char)random();
    CHECK(!pipe(pipes) && !pipe(wide_pipe) && fcntl(wide_pipe[0], F_SETPIPE_SZ, SIZE) >= SIZE);
    fcntl(pipes[0], F_SETPIPE_SZ, SIZE / 4);
    source = memfd_create("source", 0);
    copy = memfd_create("copy", 0);
    CHECK(write(source, data, SIZE) == SIZE);
    zero = open("/dev/zero", O_RDONLY);
    urandom = open("/dev/urandom", O_RDONLY);
    struct termios raw;
    terminal[0] = posix_openpt(O_RDWR | O_NOCTTY);
    CHECK(!unlockpt(terminal[0]));
    terminal[1] = open(ptsname(terminal[0]), O_RDWR | O_NOCTTY);
    CHECK(!tcgetattr(terminal[1], &raw));
    cfmakeraw(&raw);
    tcsetattr(terminal[1], TCSANOW, &raw);
    epoll = epoll_create1(0);
    CHECK(!syscall(SYS_io_setup, 1, &aio));
}

static void *pelt(void *first)
{
    while (!pthread_kill(*(pthread_t *)first, SIGWINCH))
        usleep(100);
    return NULL;
}

static void *start_children(void *unused)
{
    if (fork() == 0) /* this one stays */
        _exit(prctl(PR_SET_PDEATHSIG, SIGKILL) || pause());
    usleep(300000);
    for (;;) {
        pid_t child = fork();
        if (child == 0)
            _exit(0);
        while (waitpid(child, NULL, WNOHANG) == 0)
            continue;
    }
    return unused;
}

static void *reset_later(void *fd)
{
    send(*(int *)fd, data, SIZE, MSG_DONTWAIT);
    usleep(5000);
    setsockopt(*(int *)fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    close(*(int *)fd);
    return NULL;
}

/* A reset that is swallowed shows as SIGPIPE, or as a clean end of the data. */
static int meet_reset(int turn)
{
    static char huge[32 << 20];
    int ends[2];
    pthread_t thread;
    ssize_t count;
    connect_pair(ends);
    pthread_create(&thread, NULL, reset_later, &ends[0]);
    do
        count = turn % 2 ? write(ends[1], huge, sizeof huge)
                         : recv(ends[1], huge, sizeof huge, MSG_WAITALL);
    while (count > 0);
    CHECK(count < 0 && errno == ECONNRESET);
    pthread_join(thread, NULL);
    close(ends[1]);
    return 1;
}

static volatile sig_atomic_t has_handled;

/* It comes again and again, in case it comes before the call. */
static void on_alarm(int signal_number)
{
    static int count;
    count = has_handled ? count + 1 : 0;
    has_handled = signal_number;
    CHECK(count < 5000);
}

static int wait_for_handlers(void)
{
    ssize_t count = write(wide_pipe[1], noise, SIZE);
    CHECK(count == SIZE && read(wide_pipe[0], noise, SIZE - 4096) == SIZE - 4096);
    has_handled = 0;
    count = write(wide_pipe[1], data, SIZE);
    CHECK(has_handled && count > 0 && count < SIZE);
    CHECK(read(wide_pipe[0], got, SIZE) == count + 4096 && !memcmp(got + 4096, data, count));
    has_handled = 0;
    CHECK(epoll_wait(epoll, &(struct epoll_event){0}, 1, -1) < 0 && errno == EINTR && has_handled);
    return 2;
}

/* A semaphore outlives its process, so another removes it however this one ends. That is no child,
 * or this thread would be spared all pauses.
 */
static void make_semaphore(void)
{
    int alive[2];
    semaphore = semget(IPC_PRIVATE, 1, 0600);
    CHECK(semaphore >= 0 && !pipe(alive));
    if (fork() == 0) {
        close(alive[1]);
        _exit(fork() || read(alive[0], noise, 1) != 0 || semctl(semaphore, 0, IPC_RMID));
    }
    wait(NULL);
}

int main(int argc, char **argv)
{
    static pthread_t first, other;
    const char *mode = argc > 2 ? argv[2] : "";
    int wanted = atoi(argv[1]);
    make_semaphore();
    open_files();
    open_sockets();
    first = pthread_self();
    if (!strcmp(mode, "handled")) {
        sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL);
    } else {
        pthread_create(&other, NULL, receive, NULL);
    }
    if (!strcmp(mode, "ignored"))
        pthread_create(&other, NULL, pelt, &first);
    if (!strcmp(mode, "children"))
        pthread_create(&other, NULL, start_children, NULL);
    puts("ready");
    fflush(stdout);
    int done = 0;
    for (int turn = 0; wanted ? done < wanted : !poll(&(struct pollfd){0, POLLIN, 0}, 1, 0); turn++)
        done += !strcmp(mode, "handled") ? wait_for_handlers()
                : !strcmp(mode, "reset")
                    ? meet_reset(turn)
                    : transfer() + wait_in_turn(2 * turn) + wait_in_turn(2 * turn + 1);
    printf("%d whole\n", done);
    return 0;
}
