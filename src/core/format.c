/*
 * The upgrade itself changes only the format's number, in one commit. Records of the older format
 * stay readable, and the leader stores them again afterwards, a few at a time.
 */
#include "format.h"

#include "topofs/base/each.h"
#include "topofs/base/text.h"

enum {
    SUPERVISORS_NAMED = 20
};

/* A lost one counts: it would return, refuse the root, and so never stop its old workers. */
static bool blocks_upgrade(const struct supervisor_entry *supervisor, int format)
{
    bool is_known = supervisor->present || (supervisor->record && !supervisor->record->forgotten);
    /* A leader of release 1 leaves the record's format as it is, even after a downgrade. */
    bool is_unheard = !supervisor->report && is_known && !supervisor->record->lost;
    return is_known && (is_unheard || supervisor_format(supervisor) < format);
}

static bool check_supervisors(const struct step *step, int format)
{
    g_autoptr(GPtrArray) ids = g_ptr_array_new();
    EACH_VALUE (const struct supervisor_entry, supervisor, step->state->supervisors) {
        if (blocks_upgrade(supervisor, format))
            g_ptr_array_add(ids, supervisor->id);
    }
    if (ids->len == 0)
        return true;

    g_ptr_array_sort(ids, text_compare_indirect);
    g_autoptr(GString) names = g_string_new(NULL);
    for (guint i = 0; i < MIN(ids->len, SUPERVISORS_NAMED); i++)
        g_string_append_printf(names, "%s%s", i > 0 ? ", " : "", (const char *)ids->pdata[i]);
    if (ids->len > SUPERVISORS_NAMED)
        g_string_append_printf(names, " and %u more", ids->len - SUPERVISORS_NAMED);
    return fail(step->error, FAULT_BUSY,
                "%u supervisor%s cannot read format %d, or cannot be asked (%s): upgrade and start "
                "each, or \"forget\" one that is gone for good",
                ids->len, plural((int)ids->len), format, names->str);
}

/* Returns the event, which belongs to no topology, or NULL after a refusal. */
static struct event *change_format(struct step *step, int to)
{
    struct change *change = step->change;
    if (to > change->format && !check_supervisors(step, to))
        return NULL;
    struct event *event =
        event_new(++change->seq, step->now.wall, verb_name(VERB_UPGRADE_FORMAT), NULL, NULL);
    event_add_number(event, "from", change->format);
    event_add_number(event, "to", to);
    g_ptr_array_add(change->events, event);
    change->format = to;
    return event;
}

bool format_upgrade(struct step *step)
{
    int from = step->state->format;
    int to = step->command->number;
    if (to > FORMAT_NEWEST)
        return fail(step->error, FAULT_UNSUPPORTED,
                    "the leader's release knows no format after %d: upgrade topofs first",
                    FORMAT_NEWEST);
    if (to < from)
        return fail(step->error, FAULT_INVALID,
                    "the cluster is in format %d for good: to go back, restore a backup of "
                    "ZooKeeper from before the upgrade",
                    from);
    step->event = change_format(step, to);
    return step->event &&
           step_answer(step, "the cluster is %s in format %d", to == from ? "already" : "now", to);
}

bool format_require_2(struct step *step, const char *what_needs)
{
    if (step->state->format >= FORMAT_2)
        return true;
    if (step->state->policy.is_private)
        return change_format(step, FORMAT_2) != NULL;
    return fail(step->error, FAULT_UNSUPPORTED,
                "%s format 2: upgrade every daemon, and then write \"upgrade-format 2\" to the "
                "control at the mount's root",
                what_needs);
}

/* In format 1 a daemon of release 1 may parse the text, and would take a later key for damage. */
bool format_admit_spec(struct step *step, const struct spec *spec)
{
    key_set later = spec->keys & ~KEYS_OF_FORMAT_1;
    if (!later)
        return true;
    g_autofree char *what = spec_describe_first_key(later);
    g_autofree char *what_needs = g_strconcat(what, later & KEY_PACKAGE ? " need" : " needs", NULL);
    return format_require_2(step, what_needs);
}

/*
 * Parsing the text again is a way to copy it. That cannot fail, since it was parsed once. It loses
 * no KEY_PACKAGE, which only a resolved spec has.
 */
static bool resolve_one(struct step *step)
{
    EACH (const struct stored_spec, stored, step->entry->specs) {
        if (stored->spec->is_resolved)
            continue;
        const char *text = stored->spec->text;
        struct spec *spec = spec_parse(step->topology->name, text, strlen(text), NULL);
        g_assert(spec);
        step_store_spec(step, stored->source, spec);
        return true;
    }
    return false;
}

struct change *core_resolve_spec(const struct state *state, const char *topology_id,
                                 struct moment now)
{
    g_assert(state->format >= FORMAT_2);
    const struct topology_entry *entry = state_topology(state, topology_id);
    if (!entry || !entry->record)
        return NULL;
    struct step step = step_begin(state, entry, now);
    return step_end(&step, resolve_one(&step));
}
