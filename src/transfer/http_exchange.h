/* One HTTP request and its answer, with libcurl. It follows no redirect. */
#pragma once

#include "chunks.h"
#include "netrc.h"

enum http_method {
    HTTP_GET,
    HTTP_PUT,
    HTTP_DELETE,
};

struct http_exchange {
    enum http_method method;
    const char *url;
    const char *host;
    struct netrc_entry credentials;
    const char *s3_region; /* if set, the credentials sign the request, and are not sent */
    int file;              /* PUT: the body */
    const char *sha256;    /* PUT: its digest */
    chunk_fn *take;        /* GET: takes the body of a 200 */
    void *context;

    long status;
    char *location; /* of a redirect */
    GString *body;  /* the start of any other body */
};

/* Fails if no whole answer came. FAULT_UNAVAILABLE means that another try may do better. */
bool http_exchange_run(struct http_exchange *exchange, GError **error);
void http_exchange_clear(struct http_exchange *exchange);
