#include "deployment.h"

#include "../nimbus/current.h"
#include "../nimbus/delivery.h"
#include "files.h"
#include "jar_main.h"
#include "submit.h"
#include "topofs/base/log.h"

#define FIRST_PAUSE (SECOND / 4)
#define LONGEST_PAUSE (2 * SECOND)

/* After this long, what became of the topology may be an operator's doing, and not our own. */
#define RECENT (10 * MINUTE)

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
    log_warning("apply %s: %s", deployment_name(deployment), message);
    storm_deployment_answer(deployment, FAULT_IN_DOUBT, message, NULL);
}

/* Tries a step for command-timeout. Once there is a plan, only the writer gives up then. */
static bool persist(struct storm_deployment *deployment, step_fn *step, GError **error)
{
    msec patience = deployment_session(deployment)->deadline;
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
    const char *name = deployment_name(deployment);
    struct deploy_plan *plan = &deployment->plan;
    g_clear_pointer(&plan->old_id, g_free);
    g_clear_pointer(&deployment->old_base, storm_base_free);
    if (!storm_current_id(deployment_session(deployment), name, &plan->old_id, error))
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
        storm_current_base(deployment_session(deployment), plan->old_id, name, &version, error);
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
        storm_download_topology(deployment_session(deployment), deployment->folder,
                                deployment->plan.old_id, deployment->old_base, error);
    if (!deployment->plan.old)
        g_prefix_error(error, "cannot save the running topology, to fall back on: ");
    return deployment->plan.old &&
           deployment_add_token(&deployment->plan, deployment->plan.old, error);
}

static bool commit(struct storm_deployment *deployment, GError **error)
{
    enum deployment_phase expected = DEPLOYMENT_PREPARING;
    return atomic_compare_exchange_strong(&deployment->phase, &expected, DEPLOYMENT_COMMITTED) ||
           fail(error, FAULT_INTERRUPTED, "interrupted");
}

/* ---- Replacing ---- */

static bool kill_old(struct storm_deployment *deployment, GError **error)
{
    struct command kill = *deployment->own_command.command;
    kill.id = deployment->plan.old_id;
    struct storm_own_command own = { .command = &kill };
    deployment->own_command.sent = true;
    return nimbus_deliver(deployment_session(deployment),
                          &(struct command_delivery){ .own_command = &own }, error);
}

static bool read_old(struct storm_deployment *deployment, GError **error)
{
    g_autoptr(GError) failure = NULL;
    int version;
    g_clear_pointer(&deployment->old_base, storm_base_free);
    deployment->old_base =
        storm_current_base(deployment_session(deployment), deployment->plan.old_id,
                           deployment_name(deployment), &version, &failure);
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

static bool note_done(struct storm_deployment *deployment)
{
    deployment->result = "done";
    deployment->message = g_strdup("the old topology is replaced");
    return true;
}

static bool set_aside(struct storm_deployment *deployment, GError **error)
{
    deploy_folder_set_aside(deployment->folder);
    deployment->result = "failed";
    g_prefix_error(error, "both jars are kept in %s: ", deployment->folder->path);
    return false;
}

static bool restore_old(struct storm_deployment *deployment, enum fault fault, GError **error)
{
    const struct deploy_plan *plan = &deployment->plan;
    g_autoptr(GError) failure = NULL;
    if (persist(deployment, deployment_submit, &failure)) {
        if (deployment->has_found_new)
            return note_done(deployment);
        deployment->result = "undone";
        return fail(error, fault, "%s: the old topology was submitted again", plan->refusal);
    }
    fail(error, FAULT_SYSTEM, "%s. The old topology could not be submitted again either: %s",
         plan->refusal, failure->message);
    return !is_left_for_later(deployment) && set_aside(deployment, error);
}

static bool replace(struct storm_deployment *deployment, GError **error)
{
    struct deploy_plan *plan = &deployment->plan;
    if (plan->refusal)
        return restore_old(deployment, FAULT_INVALID, error);
    g_autoptr(GError) failure = NULL;
    if (await_removal(deployment, &failure) && persist(deployment, deployment_submit, &failure))
        return note_done(deployment);
    enum fault fault = fault_of(failure);
    if (is_left_for_later(deployment) || fault == FAULT_CANCELED || fault == FAULT_EXISTS) {
        deployment->result = is_left_for_later(deployment) ? NULL : "canceled";
        return fail(error, fault, "%s", failure->message);
    }
    plan->refusal = g_strdup(failure->message);
    deployment_update_plan(deployment);
    g_clear_pointer(&deployment->location, g_free);
    deployment->failed_submits = 0;
    return restore_old(deployment, fault, error);
}

/* ---- The whole ---- */

static bool submit_first(struct storm_deployment *deployment, GError **error)
{
    g_autoptr(GError) failure = NULL;
    if (persist(deployment, deployment_submit, &failure)) {
        deployment->message =
            g_strdup(deployment->plan.new->is_inactive ? "now inactive" : "now active");
        return true;
    }
    enum fault fault = fault_of(failure);
    bool has_no_verdict = fault == FAULT_UNAVAILABLE || fault == FAULT_SYSTEM;
    return fail(error, deployment->is_in_doubt && has_no_verdict ? FAULT_IN_DOUBT : fault, "%s",
                failure->message);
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
    plan->token = g_uuid_string_random();
    if (!deployment_add_token(plan, plan->new, error) ||
        (plan->old_id && !persist(deployment, save_old, error)) ||
        !persist(deployment, deployment_upload, error))
        return false;
    return plan->old_id ? kill_and_replace(deployment, error)
                        : commit(deployment, error) && submit_first(deployment, error);
}

/* Fails with FAULT_NOT_FOUND if no topology has the name. */
static bool check_name_is_taken(struct storm_deployment *deployment, GError **error)
{
    g_autofree char *id = NULL;
    return storm_current_id(deployment_session(deployment), deployment_name(deployment), &id,
                            error) &&
           (id || fail(error, FAULT_NOT_FOUND,
                       "an earlier mount may have submitted %s, and an operator may have killed it "
                       "since, so it is not submitted again",
                       deployment_name(deployment)));
}

static bool resume(struct storm_deployment *deployment, GError **error)
{
    struct deploy_plan *plan = &deployment->plan;
    if (!deploy_folder_read_plan(deployment->folder, plan, deployment->own_command.command, error))
        return set_aside(deployment, error);
    log_info("apply %s: going on from where an earlier mount stopped", deployment_name(deployment));
    deployment->own_command.sent = true;
    bool is_recent = clock_wall() - plan->time < RECENT;
    if (plan->has_sent && !is_recent && !persist(deployment, check_name_is_taken, error))
        return !is_left_for_later(deployment) && set_aside(deployment, error);
    /* The earlier mount's kill may still be on its way. */
    if (!plan->has_sent && is_recent && !persist(deployment, kill_for_sure, error))
        return false;
    return replace(deployment, error);
}

void storm_deployment_run(struct storm_call *call)
{
    struct storm_deployment *deployment = (struct storm_deployment *)call;
    deployment->folder =
        deploy_folder_open(call->session.access, deployment_name(deployment), &call->error);
    if (!deployment->folder)
        return;
    bool has_plan = deploy_folder_has_plan(deployment->folder);
    deployment->has_found_plan = has_plan && call->id != 0;
    if (deployment->has_found_plan)
        fail(&call->error, FAULT_BUSY,
             "another mount has left an apply of %s unfinished: this one now finishes it, so see "
             "events",
             deployment_name(deployment));
    else if (has_plan)
        resume(deployment, &call->error);
    else if (call->id != 0)
        deploy(deployment, &call->error);
    if (deployment->result && !g_str_equal(deployment->result, "failed"))
        deploy_folder_drop_plan(deployment->folder);
    g_clear_pointer(&deployment->folder, deploy_folder_close);
}
