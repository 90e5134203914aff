#include "topofs/base/blocking.h"

#include "topofs/base/mailbox.h"
#include "topofs/base/thread.h"

#include <errno.h>
#include <poll.h>
#include <stdatomic.h>

struct blocking_work {
    void (*work)(void *data);
    void *data;
    GDestroyNotify discard;
    struct mailbox *ended;
    /* The thread sets it when the work ends, and the caller when it stops waiting. */
    atomic_bool one_has_left;
};

static void work_free(struct blocking_work *work)
{
    mailbox_free(work->ended);
    g_free(work);
}

static void *run(void *argument)
{
    struct blocking_work *work = argument;
    work->work(work->data);
    mailbox_post(work->ended, work);
    if (atomic_exchange(&work->one_has_left, true)) {
        work->discard(work->data);
        work_free(work);
    }
    return NULL;
}

bool blocking_call(void (*work)(void *data), void *data, GDestroyNotify discard, int cancel_fd,
                   msec deadline)
{
    struct blocking_work *shared = g_new(struct blocking_work, 1);
    *shared = (struct blocking_work){ work, data, discard, .ended = mailbox_new(NULL) };
    pthread_t thread;
    thread_start(&thread, "blocking", run, shared);

    struct pollfd watched[] = { { mailbox_fd(shared->ended), POLLIN, 0 },
                                { cancel_fd, POLLIN, 0 } };
    while (poll(watched, G_N_ELEMENTS(watched), clock_poll_timeout(deadline)) < 0 && errno == EINTR)
        continue;
    if (!watched[0].revents && !atomic_exchange(&shared->one_has_left, true)) {
        pthread_detach(thread);
        return false;
    }
    pthread_join(thread, NULL);
    work_free(shared);
    return true;
}
