/* `audit`: the audited events. They stay for `audit-retention`, even after `events` has rotated. */
#pragma once

#include "../fs/node.h"

extern const struct node_ops audit_file;

/* Ignores an event that is not audited. `line` is the event as text. */
void audit_add(struct mount *mount, const struct event *event, const GString *line);
