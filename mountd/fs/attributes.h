/* What stat() says of a node, and how long the kernel may keep that and the node's name. */
#pragma once

#include "handle.h"

struct stat_answer {
    size_t size;
    msec mtime;
    bool cacheable; /* it holds for every caller until node_changed */
};

/* For a behaviour's `stat`. */
void attributes_reply(fuse_req_t request, struct node *node, const struct stat_answer *answer);

/* Answers stat(). `open` is the handle that the kernel named, or NULL. */
void attributes_reply_stat(fuse_req_t request, struct node *node, struct handle *open);
/* These two answer other requests, and do no work to find a size. */
void attributes_reply_entry(fuse_req_t request, struct node *node);
void attributes_reply_change(fuse_req_t request, struct node *node);
