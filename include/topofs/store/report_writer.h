/* Decides what a supervisor writes for each report: the whole of it, a patch, or only a beat. */
#pragma once

#include "topofs/store/chain.h"
#include "topofs/zk/zk.h"

struct report_writer {
    const char *path;    /* of the report's node */
    guint least_workers; /* CHAIN_LEAST_WORKERS */

    struct report *last; /* that was stored, or NULL if that is not known */
    struct chain_position at;
    size_t spare;
    GPtrArray *parts; /* the paths of all that may exist in the session `session` */
    int64_t session;
};

/* Borrows the path. */
void report_writer_init(struct report_writer *writer, const char *path);
void report_writer_clear(struct report_writer *writer);

struct report_write {
    GBytes *node;    /* for the report's node */
    char *part_path; /* of an ephemeral node to create in the same commit, or NULL */
    GBytes *part;
    struct chain_position at;
    bool has_news;
    bool ends_old_parts;
};

void report_write_clear(struct report_write *write);
#define REPORT_WRITE __attribute__((cleanup(report_write_clear))) struct report_write

struct report_write report_writer_plan(const struct report_writer *writer,
                                       const struct report *report, bool may_chain);
/* Call this with the outcome of each commit. It deletes the parts that are no longer needed. */
void report_writer_finish(struct report_writer *writer, struct zk *zk, const struct report *report,
                          const struct report_write *write, enum zk_result result);
