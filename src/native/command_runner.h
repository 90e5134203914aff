/* Has the core decide commands, and adds their changes and their answers to a commit. */
#pragma once

#include "batch.h"

struct command_runner {
    struct batch *batch;
    struct replica *replica;
    struct zk *zk;
    const char *no_room;         /* why no new version can be stored, or NULL */
    struct worklist *unmigrated; /* gets each topology whose spec may be stored unresolved */

    /* What the commands so far have come to. */
    bool has_cut_write;   /* the commit had no room for the rest of a write's lines */
    bool has_ended_write; /* it has another command too, after which no line may come */
};

/*
 * Answers the command as `request`, or returns false if it must wait for the next commit. A refusal
 * is committed too, so that a deposed leader cannot refuse on the strength of an outdated state.
 */
bool command_runner_add(struct command_runner *runner, const char *request,
                        const struct command *command);
void command_runner_refuse(struct command_runner *runner, const char *request, const GError *error);
