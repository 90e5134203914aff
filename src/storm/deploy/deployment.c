#include "deployment.h"

#include "../nimbus/current.h"
#include "../nimbus/delivery.h"
#include "files.h"
#include "jar_main.h"
#include "topofs/base/log.h"

#define FIRST_PAUSE (SECOND / 4)
#define LONGEST_PAUSE (2 * SECOND)

enum {
    /* Nimbus gives no cause for some refusals, and hangs up on a call that is too large. */
    MOST_SUBMITS = 3
};

/* A step fails with FAULT_UNAVAILABLE if it is worth another try. */
typedef bool step_fn(struct storm_deployment *deployment, GError **error);

struct storm_deployment *storm_deployment_new(uint64_t call_id, struct command *command,
                                              struct mailbox *updates)
{
    struct storm_deployment *deployment = g_new(struct storm_deployment, 1);
    *deployment = (struct storm_deployment){ .call = { storm_deployment_run, .id = call_id },
                                             .own_command.command = command,
                                             .updates = updates,
                                             .is_answered = call_id == 0 };
    return deployment;
}

void storm_deployment_free(struct storm_deployment *deployment)
{
    g_clear_error(&deployment->call.error);
    command_free(deployment->own_command.command);
    g_free(deployment->message);
    g_free(deployment->details);
    deploy_plan_clear(&deployment->plan);
    g_clear_pointer(&deployment->old_base, storm_base_free);
    g_free(deployment->location);
    g_free(deployment->submit_failure);
    g_free(deployment);
}

void storm_deployment_answer(struct storm_deployment *deployment, enum fault fault,
                             const char *message, const char *details)
{
    if (atomic_exchange(&deployment->is_answered, true))
        return;
    struct update *done = update_new_done(deployment->call.id, fault, message);
    done->details = g_strdup(details);
    mailbox_post(deployment->updates, done);
}

static const char *name_of(const struct storm_deployment *deployment)
{
    return deployment->own_command.command->name;
}

static struct nimbus_session *session_of(struct storm_deployment *deployment)
{
    struct nimbus_session *session = &deployment->call.session;
    session->deadline = clock_steady() + session->access->settings->command_timeout;
    return session;
}

static bool pause_for(struct storm_deployment *deployment, msec duration, GError **error)
{
    mailbox_wait(deployment->call.session.cancel, clock_steady() + duration);
    return !nimbus_session_is_canceled(&deployment->call.session) ||
           fail(error, FAULT_INTERRUPTED, "interrupted");
}

static void report_delay(struct storm_deployment *deployment, const GError *cause)
{
    g_autofree char *message = g_strdup_printf(
        "%s: the mount goes on trying, and events will have the result", cause->message);
    log_warning("apply %s: %s", name_of(deployment), message);
    storm_deployment_answer(deployment, FAULT_IN_DOUBT, message, NULL);
}

/* Tries a step for command-timeout. Once there is a plan, only the writer gives up then. */
static bool persist(struct storm_deployment *deployment, step_fn *step, GError **error)
{
    msec patience = session_of(deployment)->deadline;
    for (msec pause = FIRST_PAUSE;; pause = MIN(2 * pause, LONGEST_PAUSE)) {
        g_autoptr(GError) failure = NULL;
        if (step(deployment, &failure))
            return true;
        bool has_no_login = fault_of(failure) == FAULT_DENIED && !deployment->call.session.socket;
        nimbus_session_close(&deployment->call.session);
        bool is_late = clock_steady() >= patience;
        bool has_plan = deploy_folder_has_plan(deployment->folder);
        /* Without a login neither topology could be submitted, but a ticket can be renewed. */
        bool may_pass = fault_of(failure) == FAULT_UNAVAILABLE || (has_plan && has_no_login);
        if (!may_pass || (is_late && !has_plan)) {
            g_propagate_error(error, g_steal_pointer(&failure));
            return false;
        }
        if (is_late) {
            report_delay(deployment, failure);
            patience = NEVER;
        }
        if (!pause_for(deployment, pause, error))
            return false;
    }
}

/* ---- Before anything changes ---- */

static bool find_old(struct storm_deployment *deployment, GError **error)
{
    const char *name = name_of(deployment);
    struct deploy_plan *plan = &deployment->plan;
    g_clear_pointer(&plan->old_id, g_free);
    g_clear_pointer(&deployment->old_base, storm_base_free);
    if (!storm_current_id(session_of(deployment), name, &plan->old_id, error))
        return false;
    const char *meant = deployment->own_command.command->id;
    if (meant && g_strcmp0(meant, plan->old_id) != 0)
        return fail(error, FAULT_NOT_FOUND, "this %s has been removed", name);
    if (!plan->old_id)
        return true;
    if (deployment->own_command.command->verb == VERB_SUBMIT)
        return fail(error, FAULT_EXISTS, "%s exists already: use \"apply\" to change it", name);
    int version;
    const struct storm_base *base = deployment->old_base =
        storm_current_base(session_of(deployment), plan->old_id, name, &version, error);
    return base && (!status_pending_event(base->status) ||
                    fail(error, FAULT_BUSY, "%s is %s", name, status_names[base->status]));
}

static bool run_main(struct storm_deployment *deployment, GError **error)
{
    const struct nimbus_session *session = &deployment->call.session;
    struct jar_main run = { session->access->settings, deployment->own_command.command,
                            deployment->folder, .cancel_fd = mailbox_fd(session->cancel) };
    deployment->plan.new = jar_main_run(&run, error);
    deploy_folder_remove_work(deployment->folder);
    if (!deployment->plan.new)
        deployment->details = g_steal_pointer(&run.last_lines);
    g_free(run.last_lines);
    return deployment->plan.new;
}

static bool save_old(struct storm_deployment *deployment, GError **error)
{
    deployment->plan.old =
        storm_download_topology(session_of(deployment), deployment->folder, deployment->plan.old_id,
                                deployment->old_base, error);
    if (!deployment->plan.old)
        g_prefix_error(error, "cannot save the running topology, to fall back on: ");
    return deployment->plan.old;
}

static bool upload(struct storm_deployment *deployment, GError **error)
{
    deployment->location = storm_upload_jar(session_of(deployment), deployment->folder,
                                            deployment->plan.refusal ? OLD_JAR : NEW_JAR, error);
    return deployment->location;
}

static bool commit(struct storm_deployment *deployment, GError **error)
{
    enum deployment_phase expected = DEPLOYMENT_PREPARING;
    return atomic_compare_exchange_strong(&deployment->phase, &expected, DEPLOYMENT_COMMITTED) ||
           fail(error, FAULT_INTERRUPTED, "interrupted");
}

/* ---- Submitting ---- */

static bool note_failed_submit(struct storm_deployment *deployment, const char *message,
                               GError **error)
{
    deployment->failed_submits++;
    g_free(deployment->submit_failure);
    deployment->submit_failure = g_strdup(message);
    return fail(error, FAULT_UNAVAILABLE, "%s", message);
}

static bool send_submit(struct storm_deployment *deployment, GError **error)
{
    const struct deploy_plan *plan = &deployment->plan;
    g_autofree char *location = g_steal_pointer(&deployment->location);
    g_autoptr(GError) failure = NULL;
    deployment->own_command.sent = true;
    SCOPED(nimbus_reply) *reply = nimbus_tell(
        session_of(deployment),
        nimbus_request_submit(plan->refusal ? plan->old : plan->new, location), &failure);
    if (!reply) {
        deployment->may_have_submitted |= fault_of(failure) == FAULT_IN_DOUBT;
        return note_failed_submit(deployment, failure->message, error);
    }
    if (reply->refusal == FAULT_NONE)
        return true;
    g_autofree char *message = g_strdup_printf(
        "Nimbus %s it (%s)", reply->refusal == FAULT_DENIED ? "denies" : "refuses", reply->message);
    /* The next try sees whose it is. Nimbus also says this for a moment after a removal. */
    if (reply->refusal == FAULT_EXISTS)
        return fail(error, FAULT_UNAVAILABLE, "%s", message);
    return reply->refusal == FAULT_UNAVAILABLE ? note_failed_submit(deployment, message, error)
                                               : fail(error, reply->refusal, "%s", message);
}

/* Storm lets a name be taken once, so a submit whose reply was lost can be sent again. */
static bool submit(struct storm_deployment *deployment, GError **error)
{
    g_autofree char *id = NULL;
    if (!storm_current_id(session_of(deployment), name_of(deployment), &id, error))
        return false;
    if (id)
        return deployment->may_have_submitted ||
               fail(error, FAULT_EXISTS, "somebody else has submitted %s meanwhile",
                    name_of(deployment));
    if (deployment->failed_submits == MOST_SUBMITS)
        return fail(error, FAULT_SYSTEM, "%s, %d times: see its log", deployment->submit_failure,
                    MOST_SUBMITS);
    return (deployment->location || upload(deployment, error)) &&
           nimbus_probe(session_of(deployment), error) && send_submit(deployment, error);
}

/* ---- Replacing ---- */

static bool kill_old(struct storm_deployment *deployment, GError **error)
{
    struct command kill = *deployment->own_command.command;
    kill.id = deployment->plan.old_id;
    struct storm_own_command own = { .command = &kill };
    deployment->own_command.sent = true;
    return nimbus_deliver(session_of(deployment), &(struct command_delivery){ .own_command = &own },
                          error);
}

static bool read_old(struct storm_deployment *deployment, GError **error)
{
    g_autoptr(GError) failure = NULL;
    int version;
    g_clear_pointer(&deployment->old_base, storm_base_free);
    deployment->old_base = storm_current_base(session_of(deployment), deployment->plan.old_id,
                                              name_of(deployment), &version, &failure);
    /* We can do nothing until we know, and even a denial passes once a ticket is renewed. */
    return deployment->old_base || fault_of(failure) == FAULT_NOT_FOUND ||
           fail(error, FAULT_UNAVAILABLE, "%s", failure->message);
}

/* Fails with FAULT_CANCELED if the old topology turns out not to be killed. */
static bool await_removal(struct storm_deployment *deployment, GError **error)
{
    msec pause = deployment->call.session.access->zk ? FIRST_PAUSE : SECOND;
    while (persist(deployment, read_old, error)) {
        if (!deployment->old_base)
            return true;
        if (deployment->old_base->status != STATUS_KILLED)
            return fail(error, FAULT_CANCELED, "the old topology was never killed, and runs on");
        if (!pause_for(deployment, pause, error))
            return false;
    }
    return false;
}

/* A kill whose reply was lost may still run. Until we know, we send it again, which is harmless. */
static bool kill_for_sure(struct storm_deployment *deployment, GError **error)
{
    g_autoptr(GError) failure = NULL;
    if (kill_old(deployment, &failure) || fault_of(failure) == FAULT_NOT_FOUND ||
        fault_of(failure) == FAULT_BUSY)
        return true;
    return fail(error, FAULT_UNAVAILABLE, "%s", failure->message);
}

static bool is_left_for_later(const struct storm_deployment *deployment)
{
    return nimbus_session_is_canceled(&deployment->call.session);
}

static bool restore_old(struct storm_deployment *deployment, enum fault fault, GError **error)
{
    const struct deploy_plan *plan = &deployment->plan;
    g_autoptr(GError) failure = NULL;
    if (persist(deployment, submit, &failure)) {
        deployment->result = "undone";
        return fail(error, fault, "%s: the old topology was submitted again", plan->refusal);
    }
    if (!is_left_for_later(deployment)) {
        deploy_folder_set_aside(deployment->folder);
        deployment->result = "failed";
    }
    return fail(error, FAULT_SYSTEM,
                "%s. The old topology could not be submitted again either: %s. Both jars are in %s",
                plan->refusal, failure->message, deployment->folder->path);
}

static bool replace(struct storm_deployment *deployment, GError **error)
{
    struct deploy_plan *plan = &deployment->plan;
    if (plan->refusal)
        return restore_old(deployment, FAULT_INVALID, error);
    g_autoptr(GError) failure = NULL;
    if (await_removal(deployment, &failure) && persist(deployment, submit, &failure)) {
        deployment->result = "done";
        deployment->message = g_strdup("the old topology is replaced");
        return true;
    }
    enum fault fault = fault_of(failure);
    if (is_left_for_later(deployment) || fault == FAULT_CANCELED || fault == FAULT_EXISTS) {
        deployment->result = is_left_for_later(deployment) ? NULL : "canceled";
        return fail(error, fault, "%s", failure->message);
    }
    plan->refusal = g_strdup(failure->message);
    /* Without the note, a later mount only tries the new one again first. */
    deploy_folder_write_plan(deployment->folder, plan, deployment->own_command.command, NULL);
    g_clear_pointer(&deployment->location, g_free);
    deployment->failed_submits = 0;
    return restore_old(deployment, fault, error);
}

/* ---- The whole ---- */

static bool submit_first(struct storm_deployment *deployment, GError **error)
{
    g_autoptr(GError) failure = NULL;
    if (persist(deployment, submit, &failure)) {
        deployment->message =
            g_strdup(deployment->plan.new->is_inactive ? "now inactive" : "now active");
        return true;
    }
    bool is_in_doubt = deployment->may_have_submitted && fault_of(failure) == FAULT_UNAVAILABLE;
    return fail(error, is_in_doubt ? FAULT_IN_DOUBT : fault_of(failure), "%s", failure->message);
}

static bool kill_and_replace(struct storm_deployment *deployment, GError **error)
{
    g_autoptr(GError) failure = NULL;
    if (!deploy_folder_write_plan(deployment->folder, &deployment->plan,
                                  deployment->own_command.command, &failure) ||
        !commit(deployment, &failure) ||
        (!kill_old(deployment, &failure) && fault_of(failure) != FAULT_IN_DOUBT)) {
        deploy_folder_drop_plan(deployment->folder);
        return fail(error, fault_of(failure), "%s", failure->message);
    }
    return (!failure || persist(deployment, kill_for_sure, error)) && replace(deployment, error);
}

static bool deploy(struct storm_deployment *deployment, GError **error)
{
    const struct command *command = deployment->own_command.command;
    struct deploy_plan *plan = &deployment->plan;
    /* It looks twice: first to refuse early, and then because main may have run for long. */
    if (!persist(deployment, find_old, error) || !run_main(deployment, error) ||
        !persist(deployment, find_old, error))
        return false;
    if (command->dry_run) {
        deployment->message =
            g_strdup_printf("main has built %s, but Nimbus may still refuse it", command->name);
        return true;
    }
    plan->new->is_inactive |=
        command->inactive || (plan->old_id && deployment->old_base->status == STATUS_INACTIVE);
    if ((plan->old_id && !persist(deployment, save_old, error)) ||
        !persist(deployment, upload, error))
        return false;
    return plan->old_id ? kill_and_replace(deployment, error)
                        : commit(deployment, error) && submit_first(deployment, error);
}

static bool resume(struct storm_deployment *deployment, GError **error)
{
    if (!deploy_folder_read_plan(deployment->folder, &deployment->plan,
                                 deployment->own_command.command, error)) {
        deploy_folder_set_aside(deployment->folder);
        deployment->result = "failed";
        g_prefix_error(error, "its files are now in %s: ", deployment->folder->path);
        return false;
    }
    log_info("apply %s: going on from where an earlier mount stopped", name_of(deployment));
    deployment->may_have_submitted = true;
    deployment->own_command.sent = true;
    return replace(deployment, error);
}

void storm_deployment_run(struct storm_call *call)
{
    struct storm_deployment *deployment = (struct storm_deployment *)call;
    deployment->folder =
        deploy_folder_open(call->session.access, name_of(deployment), &call->error);
    if (!deployment->folder)
        return;
    bool has_plan = deploy_folder_has_plan(deployment->folder);
    deployment->has_found_plan = has_plan && call->id != 0;
    if (deployment->has_found_plan)
        fail(&call->error, FAULT_BUSY,
             "another mount has left an apply of %s unfinished: this one now finishes it, so see "
             "events",
             name_of(deployment));
    else if (has_plan)
        resume(deployment, &call->error);
    else if (call->id != 0)
        deploy(deployment, &call->error);
    if (deployment->result && !g_str_equal(deployment->result, "failed"))
        deploy_folder_drop_plan(deployment->folder);
    g_clear_pointer(&deployment->folder, deploy_folder_close);
}
