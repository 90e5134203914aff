#include "no_host.h"

#include "topofs/base/each.h"
#include "topofs/base/labels.h"

enum {
    MOST_CAUSES = 8
};

struct verb_forms {
    const char *singular;
    const char *plural;
};

static const struct verb_forms is = { "is", "are" };
static const struct verb_forms has = { "has", "have" };
static const struct verb_forms lacks = { "lacks", "lack" };
static const struct verb_forms does = { "does", "do" };

struct cause {
    enum host_fit fit;
    const struct verb_forms *verb;
    char *rest;
    int hosts;
};

static void cause_clear(void *cause)
{
    g_free(((struct cause *)cause)->rest);
}

static struct cause label_cause(const struct supervisor_entry *host,
                                const struct worker_needs *needs)
{
    g_autofree char *term =
        selector_failed_term(needs->spec->where, host->record ? host->record->labels : NULL);
    bool negates = term[0] == '!';
    return (struct cause){ FIT_LABELS, negates ? &has : &lacks, g_strdup(term + negates), 1 };
}

static char *describe_shortage(const struct worker_needs *needs, enum host_fit fit)
{
    struct resources wanted = needs->room.resources;
    if (fit == FIT_MEMORY)
        return g_strdup_printf("under %s free", text_size(wanted.memory).text);
    if (fit == FIT_CPU)
        return g_strdup_printf("under %s core%s free", resources_cores(wanted.cpu).text,
                               wanted.cpu == CORE ? "" : "s");
    if (fit == FIT_OLD_FOLDER)
        return g_strdup_printf("an old folder of worker %d to discard", needs->worker);
    if (fit == FIT_MANY_FOLDERS)
        return g_strdup_printf("the limit of %d data folders", LIMIT_DATA_FOLDERS);
    if (fit == FIT_ELSEWHERE)
        return g_strdup("the worker now");
    return needs->room.slots == 1 ? g_strdup("no free slot")
                                  : g_strdup_printf("under %d free slots", needs->room.slots);
}

static struct cause cause_of(const struct supervisor_entry *host, const struct worker_needs *needs,
                             enum host_fit fit)
{
    static const char *const statuses[FIT_DRAINING + 1] = {
        [FIT_UNREGISTERED] = "not registered",
        [FIT_SILENT] = "lost",
        [FIT_AWAY] = "away",
        [FIT_TOO_OLD] = "too old",
        [FIT_HOLDING] = "holding",
        [FIT_DRAINING] = "drained",
    };
    g_assert(fit != FIT_OK);
    if (fit <= FIT_DRAINING)
        return (struct cause){ fit, &is, g_strdup(statuses[fit]), 1 };
    if (fit == FIT_LABELS)
        return label_cause(host, needs);
    if (fit != FIT_LACKS_KEY)
        return (struct cause){ fit, &has, describe_shortage(needs, fit), 1 };
    g_autofree char *key = spec_describe_first_key(host_fit_missing_keys(host, needs));
    return (struct cause){ fit, &does, g_strconcat("not support ", key, NULL), 1 };
}

char *no_host_describe(const struct supervisor_entry *host, const struct worker_needs *needs,
                       enum host_fit fit)
{
    struct cause cause = cause_of(host, needs, fit);
    g_autofree char *rest = cause.rest;
    return g_strconcat(cause.verb->singular, " ", rest, NULL);
}

static void count_cause(GArray *causes, struct cause cause)
{
    for (guint i = 0; i < causes->len; i++) {
        struct cause *same = &g_array_index(causes, struct cause, i);
        if (same->verb == cause.verb && strcmp(same->rest, cause.rest) == 0) {
            same->hosts++;
            cause_clear(&cause);
            return;
        }
    }
    g_array_append_val(causes, cause);
}

static int compare_causes(const void *a, const void *b)
{
    const struct cause *one = a;
    const struct cause *other = b;
    return one->fit != other->fit ? (int)one->fit - (int)other->fit
                                  : strcmp(one->rest, other->rest);
}

static char *list_causes(GArray *causes, int hosts)
{
    g_array_sort(causes, compare_causes);
    GString *out = g_string_new(NULL);
    g_string_printf(out, "of %d supervisor%s", hosts, hosts == 1 ? "" : "s");
    for (guint i = 0; i < MIN(causes->len, MOST_CAUSES); i++) {
        const struct cause *cause = &g_array_index(causes, struct cause, i);
        g_string_append_printf(
            out, "%s %d %s %s", i > 0 && i + 1 == causes->len ? " and" : ",", cause->hosts,
            cause->hosts == 1 ? cause->verb->singular : cause->verb->plural, cause->rest);
        hosts -= cause->hosts;
    }
    if (hosts > 0)
        g_string_append_printf(out, " and %d more for other causes", hosts);
    return g_string_free(out, false);
}

static char *explain_missing_keys(key_set missing)
{
    g_autofree char *what = spec_describe_first_key(missing);
    return g_strdup_printf(
        "no supervisor that takes workers supports all that it uses, such as %s: upgrade one",
        what);
}

static char *explain_all_hosts(const struct state *state, const struct worker_needs *needs)
{
    g_autoptr(GArray) causes = g_array_new(false, false, sizeof(struct cause));
    g_array_set_clear_func(causes, cause_clear);
    int hosts = 0;
    key_set missing = 0;
    bool has_other_cause = false;
    EACH_VALUE (const struct supervisor_entry, host, state->supervisors) {
        if (!host->record || host->record->forgotten)
            continue;
        enum host_fit fit = host_fit_check(host, needs, host_fit_room(host));
        if (fit == FIT_OK || fit == FIT_SLOTS)
            return NULL;
        hosts++;
        count_cause(causes, cause_of(host, needs, fit));
        missing |= fit == FIT_LACKS_KEY ? host_fit_missing_keys(host, needs) : 0;
        has_other_cause |= fit > FIT_DRAINING && fit != FIT_LACKS_KEY;
    }
    if (has_other_cause)
        return list_causes(causes, hosts);
    return missing ? explain_missing_keys(missing) : NULL;
}

static char *explain_only_host(const struct state *state, const struct worker_needs *needs)
{
    const struct supervisor_entry *host = state_supervisor(state, needs->only_on);
    enum host_fit fit = host ? host_fit_check(host, needs, host_fit_room(host)) : FIT_UNREGISTERED;
    if (fit == FIT_OK)
        return NULL;
    g_autofree char *cause = no_host_describe(host, needs, fit);
    bool is_bound = needs->has_data && !needs->needs_folder;
    return g_strdup_printf("worker %d %s on %s, which %s", needs->worker,
                           is_bound ? "has its data" : "must run", needs->only_on, cause);
}

char *no_host_explain(const struct state *state, const struct worker_needs *needs)
{
    if (needs->rival)
        return g_strdup_printf("both %s and %s have a folder for worker %d: discard the wrong one",
                               needs->only_on, needs->rival, needs->worker);
    return needs->only_on ? explain_only_host(state, needs) : explain_all_hosts(state, needs);
}

char *no_host_reason(const struct state *state, const struct worker_needs *needs)
{
    g_autofree char *cause = no_host_explain(state, needs);
    return cause ? g_strconcat(needs->rival ? "data-conflict: " : "no-host: ", cause, NULL) : NULL;
}
