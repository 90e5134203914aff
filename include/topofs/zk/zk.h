/*
 * One ZooKeeper connection, which reconnects by itself. Any thread may call it. A call blocks for
 * at most two thirds of the session timeout, and fails at once while the connection is down. A
 * request that the server has throttled is sent again.
 *
 * A path is relative to the source's root, unless it starts with a slash. The root itself is "".
 */
#pragma once

#include "topofs/base/error.h"
#include "topofs/base/settings.h"

/*
 * Only ZK_NO_NODE means that a node is absent. A write that failed may still have happened only if
 * the result is ZK_LOST.
 */
enum zk_result {
    ZK_OK,
    ZK_NO_NODE,
    ZK_EXISTS,
    ZK_BAD_VERSION,
    ZK_NOT_EMPTY,
    ZK_DENIED,
    ZK_AWAY,       /* the connection is down */
    ZK_LOST,       /* a write was sent, and no clear reply came */
    ZK_THROTTLED,  /* the server is overloaded, and has refused us for a whole second */
    ZK_OVER_QUOTA, /* see store/quota.h */
    ZK_TOO_BIG,    /* over ZK_COMMIT_BYTES, so it was not sent */
    ZK_FAILED,     /* refused for another reason */
};

/* Maps a code of the client library, as the reply to a read or to a write. Pure. */
enum zk_result zk_result_of(int code, bool is_write);
const char *zk_result_text(enum zk_result result);
/* Whether a read has succeeded: it found the node, or found that there is none. */
bool zk_result_is_answer(enum zk_result result);

enum zk_notice {
    ZK_CONNECTED, /* perhaps in a new session, without the old one's watches and ephemeral nodes */
    ZK_DISCONNECTED,
    ZK_CHANGED, /* a watched node was made, changed or deleted */
    ZK_CHILDREN_CHANGED,
    ZK_TLS_CHANGED, /* zk_describe_tls has news */
};

/*
 * Runs on a thread of the connection, so it may only copy its arguments and post them. `path` is
 * NULL unless a watch has fired.
 */
typedef void (*zk_notice_fn)(void *context, enum zk_notice notice, const char *path);

struct zk;

/*
 * Starts to connect to `host:port[,host:port...][/root]`, with the settings' session timeout,
 * secret and TLS files. Fails only if the source or one of those files is bad. The settings outlive
 * the connection.
 */
struct zk *zk_open(const char *source, const char *default_root, const struct settings *settings,
                   zk_notice_fn on_notice, void *context, GError **error);
/* Ends the session, and so its ephemeral nodes. */
void zk_close(struct zk *zk);

/*
 * Starts a new session if the old one has expired, or has been disconnected for a whole timeout.
 * One thread must call this after each notice, and again no later than the time that it returns.
 */
msec zk_maintain(struct zk *zk);

/* Returns the session's id, or 0 while the connection is down. */
int64_t zk_session(struct zk *zk);
/* Returns "host:port/root", for messages. */
const char *zk_source(const struct zk *zk);

struct zk_tls {
    bool is_on;
    msec expires;        /* wall; of our certificate, or 0 if there is none */
    msec server_expires; /* the same, of the last server that answered */
    char *warning;       /* about renewed files, or NULL */
    char *refusal;       /* why TLS has failed with a server since the last connection, or NULL */
    bool is_refused_by_all; /* and more than once by each, so an operator is needed */
};

struct zk_tls zk_describe_tls(struct zk *zk);

static inline void zk_tls_clear(struct zk_tls *tls)
{
    g_free(tls->warning);
    g_free(tls->refusal);
}

#define ZK_TLS __attribute__((cleanup(zk_tls_clear))) struct zk_tls

/* Returns a secret-file's "user:password". No error message quotes the file. */
char *zk_secret_read(const char *path, GError **error);

/* Checks the TLS settings and their files as zk_open does, but connects to nothing. */
bool zk_check_tls(const struct settings *settings, GError **error);

struct zk_node {
    enum zk_result result;
    GBytes *data; /* NULL unless the result is ZK_OK */
    int version;
    int64_t session; /* the node's owner, if it is ephemeral */
    int64_t created; /* the id of the transaction that made it, which orders nodes */
    msec modified;   /* on the server's wall clock */
    int children;
};

void zk_node_clear(struct zk_node *node);
#define ZK_NODE __attribute__((cleanup(zk_node_clear))) struct zk_node

/* A watch fires once. This function sets one even if the node is absent. */
enum zk_result zk_get(struct zk *zk, const char *path, bool watch, struct zk_node *node);
/*
 * Reads many nodes in a pipeline. An absent node gets no watch. `*nodes` becomes an array of struct
 * zk_node, in the order of `paths`. Returns zk_result_of_many of that array.
 */
enum zk_result zk_get_many(struct zk *zk, const GPtrArray *paths, bool watch, GArray **nodes);
/*
 * Returns ZK_OK only if each node was read or is absent, and ZK_DENIED only if no node failed in
 * another way. Pure.
 */
enum zk_result zk_result_of_many(const GArray *nodes);
/* On success `*names` becomes the children's names, sorted. */
enum zk_result zk_list(struct zk *zk, const char *path, bool watch, GPtrArray **names);
/* Makes later reads see all that the ensemble has committed by now. */
enum zk_result zk_sync(struct zk *zk);

enum zk_op_kind {
    ZK_CREATE,
    ZK_CREATE_EPHEMERAL,
    ZK_SET,
    ZK_DELETE,
    ZK_CHECK,
};

enum {
    ZK_ANY_VERSION = -1,
    ZK_LAST_VERSION = -2,
    ZK_COMMIT_BYTES = 960 * 1024, /* the server drops a connection that sends over 1 MB */
    ZK_OP_OVERHEAD = 320,         /* the most that an operation adds to its path and data */
};

/*
 * Returns a node's version after a set. Versions wrap at 32 bits. The one after ZK_LAST_VERSION
 * cannot be known, since only newer servers skip ZK_ANY_VERSION.
 */
static inline int zk_next_version(int version)
{
    return (int)((unsigned)version + 1);
}

struct zk_op {
    enum zk_op_kind kind;
    const char *path;
    GBytes *data; /* may be NULL */
    int version;  /* the one that a set, delete or check expects */
};

/*
 * Applies all of the operations or none. If one is refused, `*culprit` becomes its index, unless
 * `culprit` is NULL. With a secret, only clients that have it can access the nodes that this
 * creates.
 */
enum zk_result zk_commit(struct zk *zk, const struct zk_op *ops, size_t count, size_t *culprit);

/* Makes the nodes above the root that are missing. */
enum zk_result zk_make_parents(struct zk *zk);
/* Whether anyone without a password has any right to the node. */
enum zk_result zk_is_open(struct zk *zk, const char *path, bool *open);
/* Sets a node's ACL so that only clients with our secret can access it. */
enum zk_result zk_restrict(struct zk *zk, const char *path);
