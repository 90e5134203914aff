/* What a command would do, told without doing it. Pure. */
#pragma once

#include "topofs/core/core.h"

/*
 * The lines that follow a dry run's outcome: what differs, and the workers that would be touched,
 * at once or later. `change` is what core_command made of the command, and must not be swapped in.
 * For a rollback, the caller first gives the command the restored version's `files`. The caller
 * frees the text, which has at most LIMIT_DETAILS_BYTES.
 */
char *dry_run_describe(const struct state *state, const struct command *command,
                       const struct change *change, struct moment now);
