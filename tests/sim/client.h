/* zk.h over the simulated ensemble, with all that a network can do to a connection. */
#pragma once

#include "ensemble.h"

enum call {
    CALL_GET,
    CALL_GET_MANY,
    CALL_LIST,
    CALL_SYNC,
    CALL_COMMIT,
    CALL_COUNT
};

/* A server that answers some calls of one kind with an error. */
struct refusals {
    enum call call;
    int code;
    int calls_per_refusal; /* 0 for none */
};

/* Every code that ZooKeeper has, and more, is from 0 down to this. */
#define LOWEST_CODE (-130)
/* Whether the code is neither ZOK nor ZNONODE, which say what is there. */
static inline bool is_refusal(int code)
{
    return !zk_result_is_answer(zk_result_of(code, false));
}

struct zk {
    zk_notice_fn on_notice;
    void *context;
    msec timeout;

    int64_t session;
    bool connected;
    msec back_at;   /* when a connection that is down returns */
    int64_t seen;   /* the last transaction that its server has */
    msec lag_until; /* until when that server hears of no others */
    GHashTable *node_watches;
    GHashTable *child_watches;

    GArray *in_flight; /* a commit whose reply was lost, and that has not reached the leader yet */
    int64_t in_flight_session;
    msec lands_at;

    /* Runs before each call, and after a commit that worked: the rest of the world's turn. */
    void (*meddle)(void *owner);
    void *owner;
    const struct refusals *refusals; /* or NULL */
    int commits_per_loss;            /* 0 for none */
};

struct zk *client_new(msec timeout, zk_notice_fn on_notice, void *context);
/* As by kill -9: the session lasts until it times out. */
void client_free(struct zk *zk);

void client_cut(struct zk *zk, msec duration);
/* Around a time in which its process stands still. */
void client_freeze(struct zk *zk);
void client_thaw(struct zk *zk);

/* Reconnects, lands a commit and delivers watches. Returns when it next has something to do. */
msec client_step(struct zk *zk);
