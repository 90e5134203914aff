/*
 * State files, such as `status` and `index`. Each open renders a snapshot with the function in the
 * file's row of the table, and a later read at offset 0 renders a new one.
 */
#pragma once

#include "../fs/snapshot.h"

extern const struct node_ops state_file;
/* A state file that mmap() works on. It must change rarely, since all readers share its pages. */
extern const struct node_ops mappable_state_file;

/* Other kinds may use these, if their `open` takes a snapshot and `size` is that of a new one. */
void state_file_stat(fuse_req_t request, struct node *node, struct handle *open);
void state_file_read(struct handle *handle, fuse_req_t request, size_t size, off_t offset);
