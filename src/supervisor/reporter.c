#include "reporter.h"

#include <pthread.h>
#include <stdatomic.h>

#define LEAST_PATIENCE (30 * SECOND)

enum {
    BEATS_OF_PATIENCE = 10
};

struct reporter {
    struct zk_link *link;
    pthread_t thread;
    struct mailbox *stop;
    _Atomic msec confirmed;

    pthread_mutex_t lock; /* held while a report is sent, so that they arrive in order */
    struct report *last;  /* that ZooKeeper took, or NULL once it has refused a beat */
};

static void beat(struct reporter *reporter)
{
    msec interval = reporter->link->state_dir->settings->heartbeat_interval;
    if (clock_steady() - reporter->confirmed > MAX(LEAST_PATIENCE, BEATS_OF_PATIENCE * interval))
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
    if (pthread_create(&reporter->thread, NULL, run, reporter) != 0)
        g_error("cannot start a thread");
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

bool reporter_send(struct reporter *reporter, struct report *report, GError **error)
{
    pthread_mutex_lock(&reporter->lock);
    report->clock = clock_steady();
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
