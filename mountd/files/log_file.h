/*
 * `logs/WORKER`. While it is open, its node has a log_stream, which all handles share. A handle
 * starts with a snapshot of the stream's last `log-size` bytes, and then goes on in the stream.
 */
#pragma once

#include "../fs/node.h"

extern const struct node_type log_file_type;

/* The worker whose log this is, or NULL if it has no placement. */
const struct model_worker *log_file_worker(const struct node *file,
                                           const struct model_topology *topology);
/* Call this when the topology has changed. */
void log_file_update(struct node *file, const struct model_topology *topology,
                     const struct model_worker *worker);
