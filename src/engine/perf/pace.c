#include "engine/perf/pace.h"

#include "base/clock.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum {
    SHORTEST_NS = 1000000,
    LONGEST_NS = 100000000,
    PERIODS_A_BATCH = 10,
    /* A young process runs much new code and may soon end, so wait at most 1% of its age. */
    UNREAD_SHARE = 100,
};

void usp_perf_pace_init(struct usp_perf_pace *pace, int epoll_fd)
{
    *pace = (struct usp_perf_pace){.fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)};
    epoll_ctl(epoll_fd, EPOLL_CTL_ADD, pace->fd, &(struct epoll_event){.events = EPOLLIN});
}

void usp_perf_pace_deinit(struct usp_perf_pace *pace)
{
    close(pace->fd);
}

void usp_perf_pace_update(struct usp_perf_pace *pace, uint64_t calm_since_ns,
                          uint64_t samples_a_second)
{
    uint64_t now_ns = usp_now_ns();
    if (now_ns < pace->due_ns || (!calm_since_ns && !pace->due_ns))
        return;
    uint64_t wait_ns = USP_MIN(PERIODS_A_BATCH * USP_NS_PER_S / USP_MAX(samples_a_second, 1),
                               (now_ns - calm_since_ns) / UNREAD_SHARE);
    pace->due_ns = calm_since_ns ? now_ns + USP_MIN(USP_MAX(wait_ns, SHORTEST_NS), LONGEST_NS) : 0;
    /* Setting the timer also clears it. */
    timerfd_settime(pace->fd, TFD_TIMER_ABSTIME,
                    &(struct itimerspec){.it_value = usp_timespec(pace->due_ns)}, NULL);
}
