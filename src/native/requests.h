/* The commands that other mounts have forwarded to the leader, as nodes under requests/. */
#pragma once

#include "session.h"

struct forwarded_request {
    char *name;
    int64_t created;         /* the transaction that created its node */
    struct command *command; /* NULL if it cannot be decoded, and then `error` says why */
    GError *error;
};

void forwarded_request_free(struct forwarded_request *request);

/* Fills an empty queue with them, oldest first, and watches the folder. False after detaching. */
bool requests_read(struct session *session, GQueue *requests);
