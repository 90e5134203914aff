/* The leader's answer to a command with --dry-run. */
#pragma once

#include "batch.h"

/*
 * Makes the checks that committing the change would make, and stores nothing of it. Returns the
 * answer's details, which the caller frees, or NULL after a refusal.
 */
char *dry_runs_try(struct replica *replica, struct zk *zk, const struct command *command,
                   struct change *change, GError **error);
