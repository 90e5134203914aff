/*
 * The connection, and the requests in flight on it. We use only the library's asynchronous calls,
 * because zoo_get truncates data, and a synchronous call cannot be woken when the connection drops.
 */
#pragma once

#include "acl.h"
#include "source.h"
#include "topofs/zk/zk.h"

#include <pthread.h>

struct zk {
    struct zk_source source;
    char *secret;
    struct tunnel *tunnel; /* NULL without TLS */
    msec wanted_timeout;
    zk_notice_fn on_notice;
    void *context;
    bool warned_unresolved; /* only zk_maintain's thread uses it */

    pthread_mutex_t lock; /* guards all below, and is held while a request goes to the library */
    zhandle_t *handle;
    int64_t session; /* 0 while the connection is down */
    unsigned drops;
    bool authenticated;
    struct own_acl acl;
    msec timeout;  /* as the server granted it */
    msec renew_at; /* when to replace this handle with a new one */
    GQueue requests;
    GHashTable *watches; /* a set of keys: a letter for the kind, then the path */
    size_t watch_bytes;
};

/* The requests of one calling thread. It holds the connection's lock, except while it waits. */
struct zk_call {
    struct zk *zk;
    pthread_cond_t progress;
    unsigned unanswered;
    unsigned wake_at;
    unsigned drops; /* the connection's count when the call began */
};

#define ZK_CALL __attribute__((cleanup(zk_call_end))) struct zk_call

/* Returns false if the connection is down. The call must be ended either way. */
bool zk_call_begin(struct zk_call *call, struct zk *zk);
/* Waits until at most `unanswered` requests remain. Returns false if the connection dropped. */
bool zk_call_wait(struct zk_call *call, unsigned unanswered);
void zk_call_end(struct zk_call *call);

enum zk_watch {
    ZK_WATCH_NONE = 0,
    ZK_WATCH_NODE = 'n',
    ZK_WATCH_CHILDREN = 'c',
};

/*
 * The context of one completion. It outlives a call that was cut off, as the reply may still come.
 */
struct zk_request {
    struct zk *zk;
    struct zk_call *call; /* NULL once cut off: `result` and `reply` are then gone */
    enum zk_result *result;
    void *reply;
    char *watch;
    zoo_op_result_t *op_results; /* the library writes a multi's results here */
    size_t op_count;
    GList link;
};

/*
 * The caller sets `*result` to ZK_LOST for a write or ZK_AWAY for a read. It keeps that value if no
 * reply comes.
 */
struct zk_request *zk_request_new(struct zk_call *call, enum zk_result *result, void *reply);
/* Says which watch the request sets if it succeeds. */
void zk_request_watch(struct zk_request *request, enum zk_watch watch, const char *path);
/* Call this with the code that the library returned when it was given the request. */
void zk_request_sent(struct zk_request *request, int code);

/*
 * A completion first claims its request, which takes the lock. It fills in `reply` only if the
 * claim returns true. It then finishes the request, which frees it and releases the lock.
 */
bool zk_request_claim(struct zk_request *request);
void zk_request_finish(struct zk_request *request, int code);
