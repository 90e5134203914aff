/* From an inbox entry to the topology file and the files that `submit` and `apply` carry. */
#pragma once

#include "inbox.h"

/*
 * Fills in the command's `spec` and `files`, if the sender of `request` may use the entry. Adds a
 * text to `warnings`, which frees it, for each likely mistake in them.
 */
bool submission_attach(struct mount *mount, fuse_req_t request, struct command *command,
                       struct inbox_receipt *receipt, GPtrArray *warnings, GError **error);
