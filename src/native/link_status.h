/* Telling the mount when its connection, its role or the leader changes. */
#pragma once

#include "topofs/model/backend.h"

struct link_status {
    struct mailbox *updates;
    /* What the mount was last told. */
    struct link link;
    char *trouble;
    msec leaderless_since; /* NEVER while `link` has a leader */
};

void link_status_init(struct link_status *status, struct mailbox *updates);
void link_status_destroy(struct link_status *status);

/* Posts an UPDATE_LINK if anything has changed. It copies the strings. `trouble` may be NULL. */
void link_status_set(struct link_status *status, const struct link *link, const char *trouble);
