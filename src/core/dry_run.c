#include "topofs/core/dry_run.h"

#include "entries.h"
#include "forecast.h"

#include "topofs/base/each.h"
#include "topofs/base/limits.h"
#include "topofs/spec/spec_difference.h"

enum {
    MOST_DIFFERENCES = 50,
    MOST_WORKERS = 50,
};

static void append_differences(GString *out, const GPtrArray *names)
{
    for (guint i = 0; i < MIN(names->len, MOST_DIFFERENCES); i++)
        g_string_append_printf(out, "%s%s", i == 0 ? "differs: " : ", ",
                               (const char *)names->pdata[i]);
    if (names->len > MOST_DIFFERENCES)
        g_string_append_printf(out, " and %u more", names->len - MOST_DIFFERENCES);
    if (names->len > 0)
        g_string_append_c(out, '\n');
}

/* The files come first, so that a long list of keys cannot hide them. */
static void describe_new_version(GString *out, const struct topology_entry *entry,
                                 const struct command *command, const struct change *change)
{
    const struct version *old = topology_current(entry->record);
    const struct version *new = topology_current(change->topology);
    if (!old || old->number == new->number)
        return;
    const struct spec *old_spec = state_spec(entry, old);
    const struct spec *new_spec = change->spec ? change->spec : state_spec(entry, new);
    if (!old_spec) {
        g_string_append(out, "differs: unknown, as the current topology file is damaged\n");
        return;
    }
    g_autoptr(GPtrArray) names = spec_difference(old_spec->text, new_spec->text);
    if (!command->files || !command_files_match(command, old_spec->text, old->digest))
        g_ptr_array_insert(names, 0, g_strdup("files"));
    append_differences(out, names);
    if (change->topology->canary == CANARY_TRIAL)
        g_string_append_printf(out, "canaries: %d, and the rest %s\n", new_spec->canary,
                               new_spec->promote == PROMOTE_MANUAL ? "after \"promote\""
                                                                   : "once those are stable");
}

struct worker_list {
    GString *out;
    bool names_topologies;
    int count;
};

static const char *action_of(const struct placement *before, const struct placement *after)
{
    if (!before || !after)
        return before ? "stop" : after ? "start" : NULL;
    if (strcmp(before->supervisor, after->supervisor) != 0)
        return "move";
    return before->generation != after->generation ? "replace" : NULL;
}

static int last_worker(const struct assignment *assignment)
{
    const GPtrArray *placements = assignment->placements;
    return placements->len > 0
               ? ((const struct placement *)placements->pdata[placements->len - 1])->worker
               : -1;
}

static void list_workers(void *context, const char *topology, const struct assignment *before,
                         const struct assignment *after)
{
    struct worker_list *list = context;
    for (int worker = 0; worker <= MAX(last_worker(before), last_worker(after)); worker++) {
        const char *action =
            action_of(assignment_find(before, worker), assignment_find(after, worker));
        if (!action || ++list->count > MOST_WORKERS)
            continue;
        g_string_append_printf(list->out, "worker=%d action=%s", worker, action);
        if (list->names_topologies)
            g_string_append_printf(list->out, " topology=%s", topology);
        g_string_append_c(list->out, '\n');
    }
}

char *dry_run_describe(const struct state *state, const struct command *command,
                       const struct change *change, struct moment now)
{
    GString *out = g_string_new(NULL);
    if (change->format != state->format)
        g_string_append_printf(out, "format: from %d to %d, for good\n", state->format,
                               change->format);
    const struct topology_entry *entry =
        change->topology ? state_topology(state, change->topology_id) : NULL;
    if (entry)
        describe_new_version(out, entry, command, change);

    struct worker_list list = { out, verb_is_for_supervisor(command->verb), 0 };
    forecast_command(state, command, change, now, list_workers, &list);
    if (list.count > MOST_WORKERS)
        g_string_append_printf(out, "workers: and %d more\n", list.count - MOST_WORKERS);
    g_assert(out->len <= LIMIT_DETAILS_BYTES);
    return g_string_free(out, false);
}
