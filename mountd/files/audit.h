/* `audit`: the events that ZooKeeper's audit keeps, however many others have come since. */
#pragma once

#include "../fs/node.h"

extern const struct node_ops audit_file;

/* Passes over an event that is not audited. `line` is its text. */
void audit_add(struct mount *mount, const struct event *event, const GString *line);
