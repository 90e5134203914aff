#include "reporter.h"

#include "topofs/base/thread.h"

#include <stdatomic.h>

#define MIN_HANG_TIMEOUT (30 * SECOND)

enum {
    HANG_TIMEOUT_BEATS = 10
};

struct reporter {
    struct zk_link *link;
    pthread_t thread;
    struct mailbox *stop;
    _Atomic msec confirmed;

    pthread_mutex_t lock; /* locked while a report is sent, so that they arrive in order */
    struct report *last;  /* that ZooKeeper accepted, or NULL after a heartbeat has failed */
};

static void beat(struct reporter *reporter)
{
    msec interval = reporter->link->state_dir->settings->heartbeat_interval;
    if (clock_steady() - reporter->confirmed > MAX(MIN_HANG_TIMEOUT, HANG_TIMEOUT_BEATS * interval))
        return;

    pthread_mutex_lock(&reporter->lock);
    if (reporter->last) {
        reporter->last->clock = clock_steady();
        if (!zk_link_repeat(reporter->link, reporter->last))
            g_clear_pointer(&reporter->last, report_free);
    }
    pthread_mutex_unlock(&reporter->lock);
}

static void *run(void *context)
{
    struct reporter *reporter = context;
    for (msec due = 0; !mailbox_take(reporter->stop); mailbox_wait(reporter->stop, due)) {
        if (clock_steady() < due)
            continue;
        due = zk_link_next_beat(reporter->link);
        beat(reporter);
    }
    return NULL;
}

struct reporter *reporter_start(struct zk_link *link)
{
    struct reporter *reporter = g_new0(struct reporter, 1);
    reporter->link = link;
    reporter->stop = mailbox_new(NULL);
    pthread_mutex_init(&reporter->lock, NULL);
    thread_start(&reporter->thread, "heartbeat", run, reporter);
    return reporter;
}

void reporter_stop(struct reporter *reporter)
{
    mailbox_post(reporter->stop, reporter);
    pthread_join(reporter->thread, NULL);
    pthread_mutex_destroy(&reporter->lock);
    mailbox_free(reporter->stop);
    report_free(reporter->last);
    g_free(reporter);
}

bool reporter_send(struct reporter *reporter, struct report *report, struct renewal renewal,
                   GError **error)
{
    pthread_mutex_lock(&reporter->lock);
    report->clock = clock_steady();
    reporter->link->to_renew = renewal;
    bool sent = zk_link_report(reporter->link, report, error);
    report_free(sent ? reporter->last : report);
    if (sent)
        reporter->last = report;
    pthread_mutex_unlock(&reporter->lock);
    return sent;
}

void reporter_confirm(struct reporter *reporter)
{
    reporter->confirmed = clock_steady();
}
