/* An implementation of zk.h on the simulated ensemble, with the faults of a real network. */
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

/* All of ZooKeeper's error codes lie between 0 and this. */
#define LOWEST_CODE (-130)
/* Whether the code is neither ZOK nor ZNONODE, the two that answer a read. */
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
    msec reconnect_at; /* when a connection that is down returns */
    int64_t seen;      /* the last transaction that its server has */
    msec lag_until;    /* that server gets no newer transactions until then */
    GHashTable *node_watches;
    GHashTable *child_watches;

    GArray *in_flight; /* a commit whose reply was lost, and that has not reached the leader yet */
    int64_t in_flight_session;
    msec arrives_at;

    /* Lets the rest of the world run: before each call, and between a commit and its reply. */
    void (*interleave)(void *owner);
    void *owner;
    const struct refusals *refusals; /* or NULL */
    int commits_per_loss;            /* 0 for none */
};

struct zk *client_new(msec timeout, zk_notice_fn on_notice, void *context);
/* Ends the client as kill -9 would: its session lasts until it times out. */
void client_free(struct zk *zk);

/* Drops the connection for at least `duration`. */
void client_cut(struct zk *zk, msec duration);
/* Call these before and after the client's process is stopped, as by SIGSTOP. */
void client_freeze(struct zk *zk);
void client_thaw(struct zk *zk);

/* Reconnects, and delivers a late commit and watches. Returns when it next has work. */
msec client_step(struct zk *zk);
