/*
 * One submit or apply, from running the jar's main to the new topology. An apply goes:
 *
 *   run main, save the old topology, upload the new jar      nothing has changed yet
 *   write the plan, kill the old one, wait for its removal
 *   submit the new one, or the old one again if that fails
 *
 * From the plan on it goes to the end, through any outage, and in a later mount if need be.
 */
#pragma once

#include "../calls.h"
#include "../mirror/mirror.h"
#include "folder.h"

enum deployment_phase {
    DEPLOYMENT_PREPARING,
    DEPLOYMENT_WITHDRAWN,
    DEPLOYMENT_COMMITTED,
};

struct storm_deployment {
    struct storm_call call; /* with an id of 0, it only finishes what a folder's plan has begun */
    struct storm_own_command own_command;
    struct mailbox *updates;
    _Atomic enum deployment_phase phase;
    atomic_bool is_answered;

    /* The result, besides the call's error. */
    char *message;
    char *details;
    const char *result;  /* for the event of an apply that had a plan; else NULL */
    bool has_found_plan; /* an earlier mount's, which it has left alone */

    /* Only the call's thread uses the rest. */
    struct deploy_folder *folder;
    struct deploy_plan plan;
    struct storm_base *old_base;
    char *location;       /* of an uploaded jar that no submit has used yet */
    int failed_submits;   /* of the topology that is being submitted */
    char *submit_failure; /* the last one's message */
    msec first_failure;
    bool is_in_doubt;   /* a submit has had no reply */
    bool has_found_new; /* the new topology runs, though we may have given it up */
};

/* It takes ownership of the command. */
struct storm_deployment *storm_deployment_new(uint64_t call_id, struct command *command,
                                              struct mailbox *updates);
void storm_deployment_free(struct storm_deployment *deployment);
/* The call's `run`. */
void storm_deployment_run(struct storm_call *call);

/* Answers the writer, unless that is done already. Any thread may call it. */
void storm_deployment_answer(struct storm_deployment *deployment, enum fault fault,
                             const char *message, const char *details);

static inline const char *deployment_name(const struct storm_deployment *deployment)
{
    return deployment->own_command.command->name;
}

/* Gives the session a new command-timeout. */
static inline struct nimbus_session *deployment_session(struct storm_deployment *deployment)
{
    struct nimbus_session *session = &deployment->call.session;
    session->deadline = clock_steady() + session->access->settings->command_timeout;
    return session;
}
