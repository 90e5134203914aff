/* ZooKeeper's data, with its whole history, so that a follower that lags can show an old state. */
#pragma once

#include "topofs/zk/zk.h"

#define LATEST INT64_MAX

struct revision {
    int64_t zxid;
    GBytes *data; /* NULL once it is deleted */
    int version;
    int64_t session;
    int64_t created;
    msec modified;
};

/* What a transaction did to one node, which decides the watches that fire. */
struct node_change {
    const char *path;
    bool changes_parent; /* a create or a delete */
};

struct ensemble {
    GTree *nodes;            /* path to a GArray of revisions */
    GPtrArray *transactions; /* GArrays of struct node_change; the first has zxid 1 */
    GArray *expiries;        /* by session, from 1: NEVER while its client is heard, 0 once ended */
    bool unfenced;          /* a planted fault: any write of the head or the journal goes through */
    bool loses_pauses;      /* another: a paused rollout is read as promoted */
    msec schedule_error;    /* a planted fault: a reader finds each scheduled-until off by this */
    bool skips_any_version; /* as newer servers do, when a version wraps */
    void (*on_commit)(const struct zk_op *ops, size_t count);
};

extern struct ensemble ensemble;

void ensemble_start(void);
void ensemble_stop(void);
int64_t ensemble_zxid(void);

/* Returns the node as it was at `zxid`, or NULL if it did not exist then. */
const struct revision *ensemble_get(const char *path, int64_t zxid);
GPtrArray *ensemble_list(const char *folder, int64_t zxid);
enum zk_result ensemble_commit(int64_t session, const struct zk_op *ops, size_t count,
                               size_t *culprit);
/* Sets a node as an operator with zkCli.sh would. NULL deletes the node. */
void ensemble_edit(const char *path, const char *text);

/* Changes a node's version, as if it had been set that many times. */
void ensemble_set_version(const char *path, int version);

int64_t ensemble_open_session(void);
bool ensemble_has_session(int64_t session);
void ensemble_expire_at(int64_t session, msec when);
/* Ends the sessions whose time has come, and returns when the next one's will. */
msec ensemble_expire(void);
