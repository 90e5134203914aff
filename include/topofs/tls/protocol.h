/*
 * The messages between a daemon and its topofs-tls, one to a packet of a Unix socket. ZooKeeper's
 * C client has no TLS, so the daemon hands each of the client's connections to that program.
 *
 * Its arguments are the CA file, and then the certificate and key files if there are any. It first
 * sends TLS_FILES, and it exits when the daemon closes the socket.
 */
#pragma once

#include "topofs/base/clock.h"
#include "topofs/base/limits.h"

#include <sys/socket.h>

#define TLS_PROGRAM "topofs-tls"

enum {
    TLS_TROUBLE_BYTES = 2 * KIB
};

/* Comes with the descriptor of the client's connection. */
struct tls_request {
    unsigned server;           /* its place in the source */
    char host[LIMIT_HOST + 1]; /* as the operator wrote it: the certificate must name this */
    int port;
    struct sockaddr_storage address;
    socklen_t address_length;
};

enum tls_news_kind {
    TLS_FILES,       /* an expiry or `trouble` has changed */
    TLS_ACCEPTED,    /* the server has sent its first bytes over TLS */
    TLS_REFUSED,     /* one side has refused the other, for the reason in `trouble` */
    TLS_UNREACHABLE, /* it would have failed in plain text too */
};

struct tls_news {
    enum tls_news_kind kind;
    struct tls_request request;      /* unless it is TLS_FILES */
    msec expires;                    /* wall; of the certificate that is in use, or 0 */
    msec server_expires;             /* the same, of the server that answered last */
    char trouble[TLS_TROUBLE_BYTES]; /* the cause and the mend, or "" */
};
