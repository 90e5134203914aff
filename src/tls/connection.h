/* One connection: the daemon's ZooKeeper client in plain text, and a server over TLS. */
#pragma once

#include "refusal.h"

#include <poll.h>

enum {
    CONNECTION_BUFFER_BYTES = 64 * KIB,
    CONNECTION_SOCKETS = 2,
};

/* Bytes that have been read from one side, and not yet sent to the other. */
struct unsent {
    size_t start;
    size_t end;
    char bytes[CONNECTION_BUFFER_BYTES];
};

struct connection {
    struct tls_request request;
    struct identity identity;
    int client; /* -1 for a trial */
    int server;
    SSL *ssl;
    short server_events; /* what OpenSSL waits for */
    bool is_connecting;
    bool has_answer; /* the server has sent bytes for the client */
    bool has_ended;
    enum refusal_kind refusal; /* why it has ended without an answer */
    char *trouble;             /* the text of that */
    struct unsent upward;
    struct unsent downward;
};

/* Takes `client`. The connection may have ended already. */
struct connection *connection_open(const struct tls_request *request, int client,
                                   const struct credentials *credentials);
/* Opens one that asks the server for its status, only to see whether TLS would work. */
struct connection *connection_open_trial(const struct tls_request *request,
                                         const struct credentials *credentials);
/* When the server's certificate expires, on the wall clock. Call it once it has an answer. */
msec connection_server_expiry(const struct connection *connection);
void connection_free(struct connection *connection);

/* `connection` may be NULL. */
void connection_prepare_poll(const struct connection *connection,
                             struct pollfd sockets[CONNECTION_SOCKETS]);
/* Does all that it can without waiting. */
void connection_advance(struct connection *connection,
                        const struct pollfd sockets[CONNECTION_SOCKETS],
                        const struct credentials *credentials);
