#include "deployments.h"

#include "../mirror/status.h"
#include "deployment.h"
#include "java.h"
#include "topofs/base/each.h"
#include "topofs/base/log.h"

enum {
    /* Each is a JVM at first, but an apply then only waits. */
    MOST_RUNNING_DEPLOYMENTS = 16
};

bool storm_deployments_check_home(const char *storm_home, GError **error)
{
    return java_check_storm_home(storm_home, error);
}

void storm_deployments_init(struct storm_deployments *deployments,
                            const struct storm_access *access, struct storm_follower *follower)
{
    *deployments = (struct storm_deployments){ .follower = follower };
    storm_calls_init(&deployments->calls, access, MOST_RUNNING_DEPLOYMENTS);
}

void storm_deployments_clear(struct storm_deployments *deployments)
{
    storm_calls_clear(&deployments->calls);
    g_queue_clear_full(&deployments->ended, (GDestroyNotify)storm_deployment_free);
}

static void note_end(struct storm_call *call)
{
    struct storm_deployments *deployments =
        (void *)((char *)call->pool - offsetof(struct storm_deployments, calls));
    g_queue_push_tail(&deployments->ended, call);
}

void storm_deployments_start(struct storm_deployments *deployments, uint64_t call_id,
                             struct command *command)
{
    struct storm_mirror *mirror = deployments->follower->mirror;
    struct storm_deployment *deployment =
        storm_deployment_new(call_id, command, deployments->follower->updates);
    if (g_hash_table_contains(mirror->deployments, command->name)) {
        g_autofree char *message =
            g_strdup_printf("%s has a submit or an apply under way: see events", command->name);
        storm_deployment_answer(deployment, FAULT_BUSY, message, NULL);
        storm_deployment_free(deployment);
        return;
    }
    g_hash_table_insert(mirror->deployments, command->name, &deployment->own_command);
    deployment->call.finish = note_end;
    storm_calls_start(&deployments->calls, &deployment->call, NEVER);
}

static void start_recovery(struct storm_deployments *deployments, const char *name)
{
    storm_deployments_start(
        deployments, 0,
        command_parse("apply", strlen("apply"), CONTROL_TOPOLOGY, name, ALL_VERBS, NULL));
}

void storm_deployments_recover(struct storm_deployments *deployments)
{
    const struct storm_access *access = deployments->calls.access;
    if (access->settings->read_only)
        return;
    g_autoptr(GPtrArray) names = deploy_folder_list(access);
    EACH (const char, name, names)
        start_recovery(deployments, name);
}

void storm_deployments_cancel(struct storm_deployments *deployments, uint64_t call_id)
{
    struct storm_deployment *deployment =
        (struct storm_deployment *)storm_calls_find(&deployments->calls, call_id);
    if (!deployment)
        return;
    enum deployment_phase phase = DEPLOYMENT_PREPARING;
    if (atomic_compare_exchange_strong(&deployment->phase, &phase, DEPLOYMENT_WITHDRAWN)) {
        storm_call_cancel(&deployment->call);
    } else if (phase == DEPLOYMENT_COMMITTED) {
        storm_deployment_answer(deployment, FAULT_IN_DOUBT,
                                "it has begun, and the mount goes on with it: see events", NULL);
    }
}

bool storm_deployments_catch_up(struct storm_deployments *deployments, GError **error)
{
    bool has_changed = false;
    for (GList *link = deployments->ended.head; link; link = link->next)
        has_changed |= ((struct storm_deployment *)link->data)->own_command.sent;
    return !has_changed || storm_follower_catch_up(deployments->follower, NULL, error);
}

/* Says also what has become of the cluster, if the failure's own words do not. */
static char *describe_end(const struct storm_deployment *deployment)
{
    const GError *error = deployment->call.error;
    if (!error)
        return g_strdup(deployment->message);
    if (deployment->result || deployment->has_found_plan)
        return g_strdup(error->message);
    return g_strconcat(error->message,
                       fault_of(error) == FAULT_IN_DOUBT
                           ? ": it was sent, and may still run: see events"
                           : ": nothing was done",
                       NULL);
}

static void answer(struct storm_deployments *deployments, struct storm_deployment *deployment)
{
    struct storm_mirror *mirror = deployments->follower->mirror;
    const struct command *command = deployment->own_command.command;
    g_autofree char *message = describe_end(deployment);
    if (deployment->result) {
        /* The event does not say why, so whoever sees it must find that in the log. */
        (deployment->call.error ? log_warning : log_info)("apply %s: %s", command->name, message);
        storm_status_record_apply(mirror, command, deployment->result);
        storm_follower_publish(deployments->follower);
    }
    if (deployment->phase == DEPLOYMENT_WITHDRAWN)
        storm_deployment_answer(deployment, FAULT_INTERRUPTED,
                                "interrupted by a signal: nothing was done", NULL);
    storm_deployment_answer(deployment, fault_of(deployment->call.error), message,
                            deployment->details);
    g_hash_table_remove(mirror->deployments, command->name);
    if (deployment->has_found_plan)
        start_recovery(deployments, command->name);
}

void storm_deployments_answer(struct storm_deployments *deployments)
{
    for (struct storm_deployment *deployment;
         (deployment = g_queue_pop_head(&deployments->ended));) {
        answer(deployments, deployment);
        storm_deployment_free(deployment);
    }
}
