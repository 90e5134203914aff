/*
 * The addresses of the worker's host, for its checks. A name is looked up in a child process, since
 * that can block. The last answer is kept meanwhile and through any failure, so that an outage of
 * DNS makes no worker unready.
 */
#pragma once

#include "child_task.h"

#include "topofs/base/clock.h"

#include <netinet/in.h>

enum {
    RESOLVER_MOST_ADDRESSES = 8
};

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct address_list {
    union socket_address list[RESOLVER_MOST_ADDRESSES];
    int count;
    char failure[96]; /* why there are none, or empty while that is not known */
};

struct resolver {
    char *host;
    int port;
    bool is_numeric;
    struct address_list addresses;
    struct child_task lookup;
    msec asked_at; /* or UNKNOWN */
};

void resolver_init(struct resolver *resolver, const char *host, int port);
void resolver_clear(struct resolver *resolver);

/* Starts to look the name up, unless that was last done less than `age` ago. */
void resolver_refresh(struct resolver *resolver, msec age);
/* Kills any look-up. */
void resolver_cancel(struct resolver *resolver);
/* Call it for each child that is reaped. True if that was the look-up. */
bool resolver_collect(struct resolver *resolver, pid_t child);

/* HOST:PORT, as in `endpoints`. The caller frees it. */
GString *resolver_endpoint(const struct resolver *resolver);
/* The same with the addresses of a name: "web1:7700 (10.0.0.5)". The caller frees it. */
char *resolver_describe(const struct resolver *resolver);
