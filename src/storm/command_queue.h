/*
 * Keeps each command from when the mount hands it over until it is answered. The commands for one
 * topology go to Nimbus one at a time, in order. Only the back end's thread calls these functions.
 */
#pragma once

#include "calls.h"
#include "follower.h"

struct command_queue {
    struct storm_follower *follower;
    struct storm_calls calls;
    GQueue commands; /* oldest first */
    /* When an outage will have lasted command-timeout, and commands stop waiting. Else NEVER. */
    msec outage_deadline;
};

void command_queue_init(struct command_queue *queue, const struct storm_access *access,
                        struct storm_follower *follower);
/* Cancels the running calls, and waits for their threads. Queued commands get no answer. */
void command_queue_clear(struct command_queue *queue);

/* The queue takes ownership of `command`. */
void command_queue_add(struct command_queue *queue, uint64_t call_id, struct command *command,
                       msec deadline);
void command_queue_cancel(struct command_queue *queue, uint64_t call_id);

/*
 * Starts a call for each command that may go now. For each finished call, it reads the topology
 * again and answers the command. It fails as storm_follower_catch_up does.
 */
bool command_queue_advance(struct command_queue *queue, GError **error);
/*
 * Answers the commands that can wait no longer, and returns the next deadline. `outage` says why no
 * command can be sent now, or is NULL.
 */
msec command_queue_expire(struct command_queue *queue, const char *outage);
