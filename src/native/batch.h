/*
 * One commit in the making. Each change goes into the state as it is added, so that the next
 * decision sees it; nothing is shown or answered until ZooKeeper has it all.
 */
#pragma once

#include "internal.h"

#include "topofs/base/limits.h"

enum {
    /* The rest is for the head, and for the answers to what did not fit. */
    BATCH_MOST_BYTES = ZK_COMMIT_BYTES - 32 * KIB
};

struct batch;

/* `head` is what the commit continues: the replica's, with a new term and writer at a takeover. */
struct batch *batch_new(struct engine *engine, const struct head *head);
void batch_free(struct batch *batch);
DEFINE_SCOPED(batch)

bool batch_is_empty(const struct batch *batch);
/* Whether it is large enough to send. */
bool batch_is_full(const struct batch *batch);

bool batch_stores_version(const struct batch *batch);

/*
 * Takes the change. If it does not fit, the state and the batch stay as they were. `files` are
 * those of the command that made the change, or NULL.
 */
bool batch_add_change(struct batch *batch, struct change *change, GBytes *files);
void batch_add_answer(struct batch *batch, const struct answer *answer);
/* An operation that the commit depends on: if ZooKeeper refuses it, all fails. */
void batch_require(struct batch *batch, enum zk_op_kind kind, const char *path, GBytes *data,
                   int version);
/* Adds as many of the orders that the changes have outdated as fit. */
void batch_add_orders(struct batch *batch);

/*
 * On success the replica has moved on. Otherwise the changes are swapped back, and `*culprit` is
 * the path that was refused, which lasts as long as the batch.
 */
enum zk_result batch_commit(struct batch *batch, const char **culprit);
