/* Files that are rendered when they are opened, and again on a later read at offset 0. */
#pragma once

#include "../fs/snapshot.h"

extern const struct node_ops state_file;
/* One that mmap() works on. It must change so seldom that the page cache has one whole version. */
extern const struct node_ops mappable_state_file;

/* For another such behaviour: its `open` takes a snapshot, and its `size` is that of a new one. */
void state_file_stat(fuse_req_t request, struct node *node, struct handle *open);
void state_file_read(struct handle *handle, fuse_req_t request, size_t size, off_t offset);
