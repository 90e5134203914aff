/* `events`: a log that only grows, and rotates to `events.1` so that its memory is bounded. */
#pragma once

#include "../fs/node.h"

extern const struct node_ops eventlog_file;

/* A log that has been removed still takes lines, for the readers that have it open. */
void eventlog_append(struct mount *mount, struct node *log, const GString *line);
