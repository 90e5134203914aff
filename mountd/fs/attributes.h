/* The attributes of a node, and how long the kernel may cache them and the node's name. */
#pragma once

#include "handle.h"

struct stat_answer {
    size_t size;
    msec mtime;
    bool cacheable; /* the answer is right for every caller until the node next changes */
};

/* Answers stat() on behalf of a node's `stat` function. */
void attributes_reply(fuse_req_t request, struct node *node, const struct stat_answer *answer);

/* Answers stat(). `open` is the handle that the kernel named, or NULL. */
void attributes_reply_stat(fuse_req_t request, struct node *node, struct handle *open);
/* These answer a look-up and a setattr. They never call the node's `stat` function. */
void attributes_reply_entry(fuse_req_t request, struct node *node);
void attributes_reply_change(fuse_req_t request, struct node *node);
/*
 * The `stat` of a file whose text is fetched for each reader. A caller that has not opened it gets
 * the last reader's length, and at least 1.
 */
void attributes_reply_fetched(fuse_req_t request, struct node *node, struct handle *open);
