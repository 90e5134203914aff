/*
 * A supervisor's own nodes in ZooKeeper: its orders, its report and the requests for its logs.
 *
 * A failure with FAULT_UNAVAILABLE will pass by itself. Any other needs an operator.
 */
#pragma once

#include "state_dir.h"

#include "topofs/base/mailbox.h"
#include "topofs/records/records.h"
#include "topofs/zk/zk.h"

struct zk_link {
    const struct state_dir *state_dir;
    struct zk *zk;
    struct mailbox *notices;
    struct mailbox *fetch_notices; /* for the log server */
    char *orders_path;
    char *report_path;
    char *fetches_path;

    bool joined;     /* the report is ours, on this connection */
    bool over_quota; /* the quota refused a new report, though it may take the old one again */
    int report_version;
    bool orders_changed;
};

/* Borrows the site. */
struct zk_link *zk_link_open(const char *source, const struct state_dir *state_dir, GError **error);
/* Takes the report with it. */
void zk_link_close(struct zk_link *link);

/* Empties `notices`, and updates `joined` and `orders_changed` by them. */
void zk_link_take_notices(struct zk_link *link);

/* Whether the root is there, and one that we can follow. */
bool zk_link_check_root(struct zk_link *link, GError **error);

/* Gives NULL with no error if there are none, and with FAULT_INVALID if they are damaged. */
struct orders *zk_link_read_orders(struct zk_link *link, GError **error);

/* The first one on a connection claims our id. */
bool zk_link_report(struct zk_link *link, const struct report *report, GError **error);

/*
 * Sets the report that is ours already. False if we must join again, which a notice then says.
 * Any thread may call it, but not while another call of it or of uplink_report is under way.
 */
bool zk_link_repeat(struct zk_link *link, const struct report *report);
/* When to report again, at the latest, after a beat now. */
msec zk_link_next_beat(const struct zk_link *link);
