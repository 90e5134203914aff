#include "dry_runs.h"

#include "topofs/core/dry_run.h"
#include "topofs/spec/package.h"
#include "topofs/store/quota.h"

static bool check_room(struct replica *replica, struct zk *zk, const struct command *command,
                       struct change *change, GError **error)
{
    enum zk_result result = batch_try_change(replica, zk, change, command->files);
    if (result == ZK_TOO_BIG)
        return batch_fail_too_big(error);
    if (result == ZK_OK)
        return true;
    g_autofree char *explanation = quota_explain(zk);
    return fail(error, FAULT_NO_ROOM, "%s, or kill a topology", explanation);
}

char *dry_runs_try(struct replica *replica, struct zk *zk, const struct command *command,
                   struct change *change, GError **error)
{
    if (!check_room(replica, zk, command, change, error))
        return NULL;
    if (command->verb != VERB_ROLLBACK)
        return dry_run_describe(replica->state, command, change, clock_moment());

    /* A version's digest covers its topology file too, so it cannot tell whether files differ. */
    g_autofree char *path = layout_version_path(FOLDER_FILES, change->topology_id,
                                                topology_current(change->topology)->source);
    ZK_NODE files;
    enum zk_result result = zk_get(zk, path, false, &files);
    if (!zk_result_is_answer(result)) {
        fail(error, FAULT_UNAVAILABLE, "nothing was done: %s: %s", path, zk_result_text(result));
        return NULL;
    }
    struct command with_files = *command;
    with_files.files = files.data;
    with_files.is_package = files.data && package_is_one(files.data);
    return dry_run_describe(replica->state, &with_files, change, clock_moment());
}
