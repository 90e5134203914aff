/*
 * One commit, while it is being built. Each change goes into the state as it is added, so that the
 * next decision sees it. Nothing is shown or answered until ZooKeeper has stored the whole batch.
 */
#pragma once

#include "replica.h"

#include "topofs/base/limits.h"
#include "topofs/core/core.h"

enum {
    /* This leaves room for the head, and for the answers to commands that did not fit. */
    BATCH_MOST_BYTES = ZK_COMMIT_BYTES - 32 * KIB
};

struct batch;

/* The commit continues `head`: the replica's, but with a new term and writer at a takeover. */
struct batch *batch_new(struct replica *replica, const struct head *head);
void batch_free(struct batch *batch);
DEFINE_SCOPED(batch)

bool batch_is_empty(const struct batch *batch);
/* Whether the batch is large enough that further work should wait for the next one. */
bool batch_is_full(const struct batch *batch);

/*
 * Takes the change. If it does not fit, this returns false, and the state and the batch stay as
 * they were. `files` are those of the command that made the change, or NULL.
 */
bool batch_add_change(struct batch *batch, struct change *change, GBytes *files);
/* Takes a change that no command asked for, or NULL. False if it must wait for the next commit. */
bool batch_add_own_change(struct batch *batch, struct change *change);
/* The refusal of a command whose change does not fit even by itself. Returns false. */
bool batch_fail_too_big(GError **error);
void batch_add_answer(struct batch *batch, const struct answer *answer);
/* Adds an operation that the commit depends on: if ZooKeeper refuses it, the commit fails. */
void batch_require(struct batch *batch, enum zk_op_kind kind, const char *path, GBytes *data,
                   int version);
/* Rewrites the lists of endpoints that are out of date. False if some must wait for the next
 * commit. */
bool batch_add_lists(struct batch *batch);
/*
 * The same for the orders, oldest first, but it returns how many hosts it has dealt with. No worker
 * may be told to stop while a stored list still has it.
 */
guint batch_add_orders(struct batch *batch);
/* Whether it registers a supervisor. Only this commit knows that the orders' node is new. */
bool batch_adds_supervisor(const struct batch *batch);
/* Deletes some parts of chains that have ended. */
void batch_add_dead_parts(struct batch *batch);

/*
 * On success the replica advances past the commit. On failure the changes are taken out of the
 * state again, and `*culprit` is the path that was refused, which lasts as long as the batch.
 */
enum zk_result batch_commit(struct batch *batch, struct zk *zk, const char **culprit);

/*
 * What a commit of this change alone would meet: ZK_OK, ZK_TOO_BIG or ZK_OVER_QUOTA. The change
 * goes neither into the state nor into ZooKeeper, and the caller keeps it.
 */
enum zk_result batch_try_change(struct replica *replica, struct zk *zk, struct change *change,
                                GBytes *files);
