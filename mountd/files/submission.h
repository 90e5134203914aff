/*
 * Turns an inbox entry into the topology file and the files that `submit` and `apply` carry. Files
 * that a bundle can hold are attached at once. Others are packed by topofs-transfer, and uploaded
 * if they are large, while the mount goes on.
 */
#pragma once

#include "../mount.h"

/* All that this points to must outlive the submission, except that a ready command may be sent. */
struct submission_config {
    struct mount *mount;
    struct command *command;
    GPtrArray *warnings; /* gets a string, which it owns, for each likely mistake in the files */
    msec deadline;       /* the kernel's for the write, or NEVER */
    /* Runs once, if the files are not attached at once. With no `error`, they are attached now. If
     * it is NULL, such an entry is refused. */
    void (*on_ready)(void *context, const GError *error);
    void *context;
};

struct submission;

/* Fails if the sender of `request` may not use the entry, or if the entry is plainly unfit. */
struct submission *submission_begin(const struct submission_config *config, fuse_req_t request,
                                    GError **error);
bool submission_has_same_entry(const struct submission *one, const struct submission *other);
/* Fails it soon, because the user got a signal. Safe in libfuse's interrupt callback. */
void submission_interrupt(struct submission *submission);
/*
 * Frees it, once the command is answered or given up. If the command was accepted, this removes the
 * inbox entry, and otherwise it has the cleanup remove whatever was uploaded.
 */
void submission_end(struct submission *submission, bool accepted);
