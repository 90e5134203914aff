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

struct uplink {
    const struct site *site;
    struct zk *zk;
    struct mailbox *notices;
    struct mailbox *fetch_notices; /* for the log server */
    char *orders_path;
    char *report_path;
    char *fetches_path;

    bool admitted;   /* the report is ours, on this connection */
    bool lacks_room; /* the quota refused a new report, though it may take the old one again */
    int report_version;
    bool orders_changed;
};

/* Borrows the site. */
struct uplink *uplink_open(const char *source, const struct site *site, GError **error);
/* Takes the report with it. */
void uplink_close(struct uplink *uplink);

/* Sets the flags by what ZooKeeper has said. Returns whether it has said anything. */
bool uplink_take_notices(struct uplink *uplink);

/* Whether the root is there, and one that we can follow. */
bool uplink_check_root(struct uplink *uplink, GError **error);

/* Gives NULL with no error if there are none, and with FAULT_INVALID if they are damaged. */
struct orders *uplink_read_orders(struct uplink *uplink, GError **error);

/* The first one on a connection claims our id. */
bool uplink_report(struct uplink *uplink, const struct report *report, GError **error);

/*
 * Sets the report that is ours already. False if we must join again, which a notice then says.
 * Any thread may call it, but not while another call of it or of uplink_report is under way.
 */
bool uplink_repeat(struct uplink *uplink, const struct report *report);
/* When to report again, at the latest, after a beat now. */
msec uplink_next_beat(const struct uplink *uplink);
