/*
 * The engine's use of ZooKeeper: the session that it is attached to, or why there is none.
 *
 * The engine is attached once it has checked the root and caught up with the journal in the current
 * ZooKeeper session. Every part of the engine handles a failure that it cannot get past in the same
 * way: it detaches the session, and returns false or NULL. The engine then stops leading, and later
 * attaches again from the start. So no part needs recovery code of its own.
 */
#pragma once

#include "topofs/model/backend.h"
#include "topofs/store/journal.h"
#include "topofs/zk/zk.h"

/* Stands for a node that does not exist. It is outside the 32 bits of a real version. */
#define NO_NODE_VERSION INT64_MIN

struct session {
    struct zk *zk;
    const struct backend_config *config;

    int64_t id;      /* ZooKeeper's id of the session, or 0 while detached */
    int root_format; /* as we last read it; the head's is never older */

    /* While detached. */
    char *trouble;   /* the cause, as the user sees it */
    bool is_refused; /* the cause will last until an operator removes it */
    msec retry_at;

    struct token name_prefix;
    uint64_t names_made;
};

/* A session starts detached. `zk` and `config` outlive it. */
void session_init(struct session *session, struct zk *zk, const struct backend_config *config);
void session_destroy(struct session *session);

void session_attach(struct session *session, int64_t id);

/*
 * These three detach, and return false. session_retry is for a cause that may pass by itself, and
 * session_refuse for one that needs an operator. session_detach chooses between them by `cause`.
 */
bool session_retry(struct session *session, const char *format, ...) G_GNUC_PRINTF(2, 3);
bool session_refuse(struct session *session, const char *format, ...) G_GNUC_PRINTF(2, 3);
bool session_detach(struct session *session, enum zk_result cause);

/* Returns true for ZK_OK and ZK_NO_NODE, and detaches for any other result. */
bool session_check(struct session *session, enum zk_result result);
/* Returns the names in a folder. A folder that does not exist counts as empty. */
GPtrArray *session_list(struct session *session, const char *folder, bool watch);
/* Returns a struct zk_node for each path. One that does not exist has no data. */
GArray *session_get_many(struct session *session, const GPtrArray *paths, bool watch);

/* False on an observer or a read-only mount. */
bool session_may_lead(const struct session *session);
/* Returns a name that no node has had before. The caller frees it. */
char *session_new_name(struct session *session);
