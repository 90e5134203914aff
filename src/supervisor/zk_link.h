/*
 * A supervisor's own nodes in ZooKeeper: its orders, its report and the requests for its logs. A
 * failure with FAULT_UNAVAILABLE will pass by itself. Any other needs an operator.
 */
#pragma once

#include "state_dir.h"

#include "topofs/base/mailbox.h"
#include "topofs/store/chain_reader.h"
#include "topofs/store/report_writer.h"
#include "topofs/zk/zk.h"

/* A report may also renew the leases that some orders grant, if ZooKeeper still has those. */
struct renewal {
    int64_t reading;    /* which reading of the orders, counted from 1; or 0 to renew nothing */
    int orders_version; /* of their node */
    msec sent;          /* on clock_boot */
};

struct zk_link {
    const struct state_dir *state_dir;
    struct zk *zk;
    struct mailbox *notices;
    struct mailbox *fetch_notices; /* for the log server */
    struct mailbox *renewals;      /* a struct renewal for each that has been committed */
    char *leases_path;
    char *orders_path;
    char *report_path;
    char *fetches_path;

    bool joined;     /* our report has claimed our id, on this connection */
    bool over_quota; /* ZooKeeper refused a new report, but may still accept the old one */
    int report_version;
    struct report_writer writer;
    struct orders_reader reader;
    _Atomic bool may_chain; /* as the last orders said */
    bool orders_changed;
    bool tls_changed; /* since the last report was made */
    struct renewal last_reading;
    struct renewal to_renew; /* with each report; it is set under the same rule as they are sent */
};

/* Borrows the state-dir. */
struct zk_link *zk_link_open(const char *source, const struct state_dir *state_dir, GError **error);
/* Ends the session, and so ZooKeeper deletes the report. */
void zk_link_close(struct zk_link *link);

/* Empties `notices`, and updates `joined`, `orders_changed` and `tls_changed` by them. */
void zk_link_take_notices(struct zk_link *link);

/* Checks that the cluster's root exists, is protected if we have a secret, and can be read. */
bool zk_link_check_root(struct zk_link *link, GError **error);

/* Returns NULL with no error if there are no orders, and with FAULT_INVALID if they are damaged. */
struct orders *zk_link_read_orders(struct zk_link *link, GError **error);

/*
 * The data of a topology's record that has been read from `path`, which the node still owns. A
 * record that is missing gives FAULT_NOT_FOUND.
 */
GBytes *zk_link_record_data(const struct zk_node *node, const char *path, GError **error);

/* Writes the report. The first one on a connection claims our id, and sets `joined`. */
bool zk_link_report(struct zk_link *link, const struct report *report, GError **error);

/*
 * Writes the report as a heartbeat, once it has claimed our id. On failure it posts a notice that
 * makes the main loop join again. Any thread may call it, but not while another call of it or of
 * zk_link_report is under way.
 */
bool zk_link_repeat(struct zk_link *link, const struct report *report);
/* The time of the next heartbeat, if one is sent now. */
msec zk_link_next_beat(const struct zk_link *link);
