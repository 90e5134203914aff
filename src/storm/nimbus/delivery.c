#include "delivery.h"

#include "current.h"

#define RETRY_PAUSE (SECOND / 4)
#define LAST_TRY_MARGIN (2 * SECOND)

/* Fails if the topology is gone, or if its status bars the command. */
static struct storm_base *read_allowing_base(struct nimbus_session *session,
                                             const struct command *command, int *version,
                                             GError **error)
{
    SCOPED(storm_base) *base =
        storm_current_base(session, command->id, command->name, version, error);
    if (base && status_pending_event(base->status) && command->verb != VERB_KILL) {
        fail(error, FAULT_BUSY, "%s is %s", command->name, status_names[base->status]);
        return NULL;
    }
    return g_steal_pointer(&base);
}

/* Nimbus's messages mislead, so we read the topology again to learn what a refusal meant. */
static bool explain_refusal(struct nimbus_session *session, const struct command *command,
                            const struct nimbus_reply *reply, int version_before, GError **error)
{
    g_autofree char *nimbus =
        g_strdup_printf("Nimbus at %s:%d", session->leader->host, session->leader->port);
    if (reply->refusal != FAULT_UNAVAILABLE)
        return fail(error, reply->refusal, "%s %s it (%s)", nimbus,
                    reply->refusal == FAULT_DENIED ? "denies" : "refuses", reply->message);
    /* These two calls need no leader, and declare no exception in which to give a cause. */
    if (command->verb == VERB_RESTART || command->verb == VERB_LOG_LEVEL)
        return fail(error, FAULT_DENIED,
                    "%s refuses it, as it does when its authoriser denies it (%s): see its log",
                    nimbus, reply->message);

    g_autoptr(GError) read_error = NULL;
    int version;
    SCOPED(storm_base) *base = read_allowing_base(session, command, &version, &read_error);
    bool is_barred = fault_of(read_error) == FAULT_BUSY || fault_of(read_error) == FAULT_NOT_FOUND;
    /* Nimbus can kill and then throw, and an apply must not leave off after its own kill. */
    if (is_barred && command->verb != VERB_APPLY)
        return fail(error, fault_of(read_error), "%s", read_error->message);
    return fail(error, base && version == version_before ? FAULT_UNAVAILABLE : FAULT_IN_DOUBT,
                "%s refuses it, as one that does not lead would (%s)", nimbus, reply->message);
}

static bool send_command(struct nimbus_session *session, struct storm_own_command *own_command,
                         struct nimbus_request *request, int version, GError **error)
{
    own_command->sent = true;
    SCOPED(nimbus_reply) *reply = nimbus_tell(session, request, error);
    if (!reply) {
        own_command->sent = fault_of(*error) == FAULT_IN_DOUBT;
        return false;
    }
    if (reply->refusal == FAULT_NONE)
        return true;
    own_command->sent = false;
    return explain_refusal(session, own_command->command, reply, version, error);
}

static struct nimbus_request *request_for(const struct command_delivery *delivery,
                                          const struct storm_base *base, GError **error)
{
    const struct command *command = delivery->own_command->command;
    return command->verb == VERB_RESTART
               ? nimbus_request_restart(command->id, delivery->host, delivery->port, clock_wall())
               : nimbus_request_command(command, base, error);
}

static bool try_command(struct nimbus_session *session, struct command_delivery *delivery,
                        GError **error)
{
    const struct command *command = delivery->own_command->command;
    /* First report what is wrong with the command whether or not Nimbus is up. */
    int version;
    SCOPED(storm_base) *base = read_allowing_base(session, command, &version, error);
    SCOPED(nimbus_request) *request = base ? request_for(delivery, base, error) : NULL;
    if (!request || !nimbus_probe(session, error))
        return false;
    /* Nimbus takes a name and no id, so check at the last moment that the topology still exists. */
    SCOPED(storm_base) *latest = read_allowing_base(session, command, &version, error);
    if (!latest)
        return false;
    if (nimbus_session_must_give_up(session))
        return fail(error, FAULT_UNAVAILABLE, "Nimbus or ZooKeeper answered too late");
    delivery->from = latest->status;
    return command->dry_run ||
           send_command(session, delivery->own_command, g_steal_pointer(&request), version, error);
}

bool nimbus_deliver(struct nimbus_session *session, struct command_delivery *delivery,
                    GError **error)
{
    g_assert(error);
    /* Start no try just before the deadline: if it were cut short, the outcome would be in doubt.
     */
    msec last_try =
        session->deadline - MIN(LAST_TRY_MARGIN, (session->deadline - clock_steady()) / 2);
    while (!try_command(session, delivery, error)) {
        nimbus_session_close(session);
        if (fault_of(*error) != FAULT_UNAVAILABLE)
            return false;
        mailbox_wait(session->cancel, MIN(session->deadline, clock_steady() + RETRY_PAUSE));
        if (nimbus_session_is_canceled(session) || clock_steady() >= last_try)
            return false;
        g_clear_error(error);
    }
    return true;
}
