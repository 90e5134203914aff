#include "submit.h"

#include "../nimbus/current.h"
#include "../wire/conf.h"
#include "files.h"
#include "topofs/base/log.h"

#define TOKEN_KEY "topofs.submission"

enum {
    /* Nimbus gives no cause for some refusals, and hangs up on a call that is too large. */
    LEAST_SUBMITS = 3
};

bool deployment_upload(struct storm_deployment *deployment, GError **error)
{
    deployment->location = storm_upload_jar(deployment_session(deployment), deployment->folder,
                                            deployment->plan.refusal ? OLD_JAR : NEW_JAR, error);
    return deployment->location;
}

static bool note_failed_submit(struct storm_deployment *deployment, const char *message,
                               GError **error)
{
    if (deployment->failed_submits++ == 0)
        deployment->first_failure = clock_steady();
    g_free(deployment->submit_failure);
    deployment->submit_failure = g_strdup(message);
    return fail(error, FAULT_UNAVAILABLE, "%s", message);
}

/* Such failures may pass, so the old topology, which Nimbus took before, is never given up for
 * them. */
static bool has_failed_too_often(const struct storm_deployment *deployment)
{
    msec patience = deployment->call.session.access->settings->command_timeout / 2;
    return !deployment->plan.refusal && deployment->failed_submits >= LEAST_SUBMITS &&
           clock_steady() - deployment->first_failure >= patience;
}

static char *token_of(const struct deploy_plan *plan, const struct storm_submission *submission)
{
    return g_strconcat(plan->token, submission == plan->new ? "-new" : "-old", NULL);
}

bool deployment_add_token(const struct deploy_plan *plan, struct storm_submission *submission,
                          GError **error)
{
    g_autofree char *token = token_of(plan, submission);
    char *conf = storm_conf_with(submission->conf, TOKEN_KEY, token, error);
    if (!conf)
        return false;
    g_free(submission->conf);
    submission->conf = conf;
    return true;
}

/* Fails with FAULT_EXISTS unless one of our submits has made the topology that has the name. */
static bool check_is_ours(struct storm_deployment *deployment, const char *id, GError **error)
{
    const struct deploy_plan *plan = &deployment->plan;
    if (g_strcmp0(id, plan->old_id) == 0)
        return fail(error, FAULT_UNAVAILABLE, "Nimbus has yet to remove the old topology");
    SCOPED(nimbus_reply) *reply =
        nimbus_ask(deployment_session(deployment), nimbus_request_new(NIMBUS_GET_CONF, id), error);
    if (!reply || reply->refusal == FAULT_UNAVAILABLE)
        return reply && fail(error, FAULT_UNAVAILABLE, "Nimbus does not say whose %s is", id);
    g_autofree char *new_token = token_of(plan, plan->new);
    deployment->has_found_new = reply->text && strstr(reply->text, new_token);
    return (reply->text && strstr(reply->text, plan->token)) ||
           fail(error, FAULT_EXISTS, "somebody else has submitted %s meanwhile",
                deployment_name(deployment));
}

void deployment_update_plan(struct storm_deployment *deployment)
{
    g_autoptr(GError) error = NULL;
    if (deploy_folder_has_plan(deployment->folder) &&
        !deploy_folder_write_plan(deployment->folder, &deployment->plan,
                                  deployment->own_command.command, &error))
        log_warning("apply %s: %s", deployment_name(deployment), error->message);
}

static bool send_submit(struct storm_deployment *deployment, GError **error)
{
    struct deploy_plan *plan = &deployment->plan;
    g_autofree char *location = g_steal_pointer(&deployment->location);
    g_autoptr(GError) failure = NULL;
    deployment->own_command.sent = plan->has_sent = true;
    deployment_update_plan(deployment);
    SCOPED(nimbus_reply) *reply = nimbus_tell(
        deployment_session(deployment),
        nimbus_request_submit(plan->refusal ? plan->old : plan->new, location), &failure);
    if (!reply) {
        deployment->is_in_doubt |= fault_of(failure) == FAULT_IN_DOUBT;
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
bool deployment_submit(struct storm_deployment *deployment, GError **error)
{
    g_autofree char *id = NULL;
    if (!storm_current_id(deployment_session(deployment), deployment_name(deployment), &id, error))
        return false;
    if (id)
        return check_is_ours(deployment, id, error);
    if (has_failed_too_often(deployment))
        return fail(error, FAULT_SYSTEM, "%s, %d times: see its log", deployment->submit_failure,
                    deployment->failed_submits);
    return (deployment->location || deployment_upload(deployment, error)) &&
           nimbus_probe(deployment_session(deployment), error) && send_submit(deployment, error);
}
