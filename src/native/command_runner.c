#include "command_runner.h"

#include "dry_runs.h"
#include "object_claim.h"

void command_runner_refuse(struct command_runner *runner, const char *request, const GError *error)
{
    batch_add_answer(runner->batch, &(struct answer){ .request = (char *)request,
                                                      .fault = fault_of(error),
                                                      .message = error->message });
}

/* Whether the version that the command matches by its format 1 digest has lost those files. */
static bool matches_damaged_bundle(const struct command_runner *runner,
                                   const struct command *command)
{
    const struct topology_entry *entry =
        command->format_1_digest ? state_named(runner->replica->state, command->name) : NULL;
    const struct version *current = entry ? topology_current(entry->record) : NULL;
    if (!current || g_strcmp0(current->digest, command->format_1_digest) != 0)
        return false;
    g_autofree char *path = layout_version_path(FOLDER_FILES, entry->id, current->source);
    ZK_NODE node;
    if (!zk_result_is_answer(zk_get(runner->zk, path, false, &node)))
        return false;
    g_autofree char *digest = node.data ? command_bundle_digest(command->spec, node.data) : NULL;
    return g_strcmp0(digest, current->digest) != 0;
}

/* A package has no bundle to mend a damaged one with, so it becomes a new version. */
static struct change *decide(const struct command_runner *runner, const struct command *command,
                             GError **error)
{
    struct command decided = *command;
    if (matches_damaged_bundle(runner, command))
        decided.format_1_digest = NULL;
    struct change *change = core_command(runner->replica->state, &decided, clock_moment(), error);
    if (change && change->spec && runner->no_room) {
        g_clear_pointer(&change, change_free);
        fail(error, FAULT_NO_ROOM, "%s, or kill a topology", runner->no_room);
    }
    return change;
}

/* Only its answer is committed. */
static void add_dry_run(struct command_runner *runner, const char *request,
                        const struct command *command)
{
    g_autoptr(GError) error = NULL;
    SCOPED(change) *change = decide(runner, command, &error);
    g_autofree char *details =
        change ? dry_runs_try(runner->replica, runner->zk, command, change, &error) : NULL;
    if (details)
        batch_add_answer(runner->batch, &(struct answer){ .request = (char *)request,
                                                          .message = change->outcome,
                                                          .warning = change->warning,
                                                          .details = details });
    else
        command_runner_refuse(runner, request, error);
}

/* A wait of 0 ends in its command's commit. If that is full, its delayed event ends it later. */
static void add_end_of_wait(struct command_runner *runner, const struct command *command)
{
    const struct state *state = runner->replica->state;
    const struct topology_entry *entry = state_named(state, command->name);
    enum trigger end = command->verb == VERB_KILL ? ON_REMOVE : ON_DO_REBALANCE;
    batch_add_own_change(runner->batch, core_fire(state, entry->id, end, clock_moment()));
}

/* Replaces the texts of `answer` if it succeeds. With no `error`, false means that it did not fit.
 */
static bool run(struct command_runner *runner, const struct command *command, struct answer *answer,
                GError **error)
{
    SCOPED(change) *change = decide(runner, command, error);
    SCOPED(object_claim) *claim = NULL;
    if (!change || (command->object &&
                    !(claim = object_claim_new(runner->zk, command->object, change, error))))
        return false;
    /* If the spec is too large to be stored resolved now, the migration does that later. */
    if (change->spec && runner->replica->head.format >= FORMAT_2)
        worklist_add(runner->unmigrated, change->topology_id);
    g_autofree char *outcome = g_strdup(change->outcome);
    g_autofree char *warning = g_strdup(change->warning);
    if (!batch_add_change(runner->batch, g_steal_pointer(&change), command->files))
        return false;
    if (claim)
        object_claim_add(claim, runner->batch);
    if (command->verb == VERB_KILL || command->verb == VERB_REBALANCE)
        add_end_of_wait(runner, command);

    g_assert(!answer->warning);
    g_free(answer->message);
    answer->message = g_steal_pointer(&outcome);
    answer->warning = g_steal_pointer(&warning);
    return true;
}

/*
 * Returns whether the commit has no room for the next one. A quota judges each by itself, and a
 * signal must be in the orders before a later line can take its process away.
 */
static bool run_followers(struct command_runner *runner, const struct command *command,
                          struct answer *answer)
{
    const GPtrArray *followers = command->followers;
    for (guint i = 0; followers && i < followers->len; i++, answer->followers++) {
        const struct command *follower = followers->pdata[i];
        const struct command *last = i > 0 ? followers->pdata[i - 1] : command;
        if (answer->warning || follower->dry_run || last->verb == VERB_SIGNAL ||
            runner->replica->chains.has_quota)
            return false;
        g_autoptr(GError) error = NULL;
        if (batch_is_full(runner->batch) || !run(runner, follower, answer, &error))
            return !error;
    }
    return false;
}

bool command_runner_add(struct command_runner *runner, const char *request,
                        const struct command *command)
{
    if (command->dry_run) {
        add_dry_run(runner, request, command);
        return true;
    }
    g_autoptr(GError) error = NULL;
    bool is_alone = batch_is_empty(runner->batch);
    struct answer answer = { .request = (char *)request };
    if (!run(runner, command, &answer, &error)) {
        if (!error && !is_alone)
            return false;
        if (!error)
            batch_fail_too_big(&error);
        command_runner_refuse(runner, request, error);
        return true;
    }
    bool is_cut = run_followers(runner, command, &answer);
    runner->has_cut_write |= is_cut;
    runner->has_ended_write |= !is_cut;
    batch_add_answer(runner->batch, &answer);
    g_free(answer.message);
    g_free(answer.warning);
    return true;
}
