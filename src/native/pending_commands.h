/*
 * This mount's commands, from the write() until its one answer.
 *
 * A leader commits its own commands. Any other mount forwards each to the leader as a request: an
 * ephemeral node under requests/. Either way, a command runs only in a commit whose journal entry
 * carries its answer. So we try a command again, or report that it was not done, only when its last
 * attempt can no longer be committed and we have read every entry since. If we cannot know that,
 * the answer is FAULT_IN_DOUBT.
 */
#pragma once

#include "session.h"

enum pending_stage {
    PENDING_QUEUED,     /* no attempt at it can be committed */
    PENDING_FORWARDED,  /* its request node may exist */
    PENDING_COMMITTING, /* it is in a commit of ours */
};

struct pending_command {
    uint64_t call_id;
    struct command *command;
    msec deadline;
    bool canceled;
    bool answered; /* the mount has had its answer, but we still have to withdraw the request */

    /* The current attempt. */
    enum pending_stage stage;
    char *request;           /* the name by which the journal answers it */
    int64_t commit;          /* the commit that it is in, while PENDING_COMMITTING */
    int64_t lost_in_session; /* the session in which creating its node got no reply, or 0 */
    bool node_may_be_gone;   /* without an answer, since nodes end with their session */
    bool may_run_unseen;     /* its answer may be in a journal entry that we have not read */
};

struct pending_commands {
    struct session *session;
    GQueue queue; /* oldest first */
};

void pending_commands_init(struct pending_commands *commands, struct session *session);
void pending_commands_destroy(struct pending_commands *commands);

/* Takes the command. */
void pending_commands_add(struct pending_commands *commands, uint64_t call_id,
                          struct command *command, msec deadline);
void pending_commands_cancel(struct pending_commands *commands, uint64_t call_id);
/* Passes an answer from the journal on to the mount, if it is to one of our commands. */
void pending_commands_answer(struct pending_commands *commands, const struct answer *answer);
/* Call it when request nodes may have vanished. After a load, entries may be skipped too. */
void pending_commands_doubt(struct pending_commands *commands, bool entries_skipped);

/* For a mount that does not lead: creates a request for each queued command. It may detach. */
void pending_commands_forward(struct pending_commands *commands, const struct leader_node *leader);

/* For the leader: returns the oldest queued command, or NULL. */
struct pending_command *pending_commands_first_queued(const struct pending_commands *commands);
/* Gives a queued command a new request name, so that an old answer cannot be taken for its own. */
void pending_command_begin_attempt(struct pending_command *pending, struct session *session);
void pending_command_set_committing(struct pending_command *pending, int64_t commit);
/* Queues again the commands of a commit that is known to have failed. */
void pending_commands_requeue(struct pending_commands *commands);

/* Returns the uint64_t call ids. Walk by these if a step may answer, and so free, any command. */
GArray *pending_commands_ids(const struct pending_commands *commands);
/*
 * Ends a command's attempt if it is in doubt, overdue or canceled. We have read the journal up to
 * `last_commit`. It may detach.
 *
 * Returns true if the request was already gone, so that the leader may have run it. The caller must
 * then read the journal to its end, deliver the answers, and call pending_commands_end_attempt.
 */
bool pending_commands_resolve(struct pending_commands *commands, uint64_t call_id,
                              int64_t last_commit);
/* Does nothing if the command has been answered meanwhile. */
void pending_commands_end_attempt(struct pending_commands *commands, uint64_t call_id);

/*
 * Answers the commands that are overdue or canceled. Once the mount has known no leader for a whole
 * command-timeout, a queued command fails at once. With a leader, `leaderless_since` is NEVER.
 */
void pending_commands_expire(struct pending_commands *commands, msec leaderless_since);
/* Returns when pending_commands_expire next has work, or NEVER. */
msec pending_commands_deadline(const struct pending_commands *commands, msec leaderless_since);
