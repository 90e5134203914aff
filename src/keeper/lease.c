#include "lease.h"

#include "topofs/base/files.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

/* Half of the margin in lease_safe_wait. */
#define KEEPER_GRACE (SECOND / 4)

struct lease {
    msec end;
    int timer;
    timer_t kill_timer; /* SIGKILL also ends a keeper that is stopped */
    /*
     * Only the keeper has this pipe, and nothing is written to it. When one end closes, the kernel
     * signals the owner of the other, whichever closes first.
     */
    int pipe[2];
};

static bool send_kill_on_close(int fd)
{
    return fcntl(fd, F_SETSIG, SIGKILL) == 0 && fcntl(fd, F_SETFL, O_ASYNC) == 0;
}

static void free_descriptors(struct lease *lease)
{
    files_close(&lease->timer);
    files_close(&lease->pipe[0]);
    files_close(&lease->pipe[1]);
    g_free(lease);
}

struct lease *lease_new(GError **error)
{
    struct lease *lease = g_new(struct lease, 1);
    *lease = (struct lease){ .timer = timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC | TFD_NONBLOCK),
                             .pipe = { -1, -1 } };
    struct sigevent kill = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL };
    if (lease->timer >= 0 && pipe2(lease->pipe, O_CLOEXEC) == 0 &&
        send_kill_on_close(lease->pipe[0]) && send_kill_on_close(lease->pipe[1]) &&
        timer_create(CLOCK_BOOTTIME, &kill, &lease->kill_timer) == 0)
        return lease;
    fail_errno(error, "cannot time the worker's lease");
    free_descriptors(lease);
    return NULL;
}

void lease_free(struct lease *lease)
{
    timer_delete(lease->kill_timer);
    free_descriptors(lease);
}

/* A time of 0 stops a timer. */
static struct itimerspec once_at(msec time)
{
    return (struct itimerspec){ .it_value = { time / SECOND, time % SECOND * 1000000 } };
}

static void set_timers(const struct lease *lease, msec end, msec kill)
{
    struct itimerspec at_end = once_at(end);
    struct itimerspec at_kill = once_at(kill);
    timer_settime(lease->kill_timer, TIMER_ABSTIME, &at_kill, NULL);
    timerfd_settime(lease->timer, TFD_TIMER_ABSTIME, &at_end, NULL);
}

bool lease_is_held(const struct lease *lease)
{
    return clock_boot() < lease->end;
}

void lease_renew(struct lease *lease, msec end, bool may_begin)
{
    if (end <= MAX(lease->end, clock_boot()) || (!may_begin && !lease_is_held(lease)))
        return;
    lease->end = end;
    set_timers(lease, end, end + KEEPER_GRACE);
}

int lease_fd(const struct lease *lease)
{
    return lease->timer;
}

void lease_confirm_end(struct lease *lease)
{
    set_timers(lease, 0, 0);
}

bool lease_bind_process_group(const struct lease *lease, GError **error)
{
    return (fcntl(lease->pipe[0], F_SETOWN, -getpgrp()) == 0 &&
            fcntl(lease->pipe[1], F_SETOWN, -getpgrp()) == 0) ||
           fail_errno(error, "cannot tie the worker to its keeper");
}
