/* Turns an inbox entry into the topology file and the bundle that `submit` and `apply` carry. */
#pragma once

#include "inbox.h"

/*
 * Attaches the entry's topology file and files to the command, if the sender of `request` may use
 * the entry. For each likely mistake in them, it adds a string to `warnings`, which owns it.
 */
bool submission_attach(struct mount *mount, fuse_req_t request, struct command *command,
                       struct inbox_receipt *receipt, GPtrArray *warnings, GError **error);
