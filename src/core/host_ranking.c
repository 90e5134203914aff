#include "host_ranking.h"

#include "topofs/base/each.h"
#include "topofs/base/labels.h"

/* The hosts with one value of `spread`. Those that lack the label are one domain too. */
struct host_domain {
    bool has_label;
    int workers;
    GTree *hosts; /* those that may take a worker, best first */
};

struct host_ranking {
    const struct state *state;
    avoids_fn avoids;
    const void *context;
    GHashTable *hosts; /* those that have been looked at, by supervisor_entry */
    GTreeNode *unseen; /* the state's index, from the first host that may not be among them */

    /* These are made when the first worker asks, and again for a worker of another version. */
    const struct spec *spec;
    GHashTable *domains; /* by value; "" for no label */
    GTree *leaders;      /* the best host of each domain, best first */
};

static int workers_in(const struct host_domain *domain)
{
    return domain && domain->has_label ? domain->workers : INT_MAX;
}

int host_ranking_compare_loads(const struct candidate_host *a, const struct candidate_host *b)
{
    if (workers_in(a->domain) != workers_in(b->domain))
        return workers_in(a->domain) < workers_in(b->domain) ? -1 : 1;
    return a->taken - b->taken;
}

/* A tie goes to the most free slots, to a host where a worker need not move, and to the first id.
 */
static int compare_hosts(const void *one, const void *other)
{
    const struct candidate_host *a = one;
    const struct candidate_host *b = other;
    if (a->is_avoided != b->is_avoided)
        return a->is_avoided - b->is_avoided;
    int by_load = host_ranking_compare_loads(a, b);
    if (by_load != 0)
        return by_load;
    if (a->is_preferred != b->is_preferred)
        return b->is_preferred - a->is_preferred;
    if (a->room.slots != b->room.slots)
        return b->room.slots - a->room.slots;
    if ((a->previous > a->taken) != (b->previous > b->taken))
        return a->previous > a->taken ? -1 : 1;
    return strcmp(a->supervisor->id, b->supervisor->id);
}

static struct candidate_host *first_of(GTree *hosts)
{
    GTreeNode *first = g_tree_node_first(hosts);
    return first ? g_tree_node_key(first) : NULL;
}

static void remove_leader(struct host_ranking *ranking, const struct host_domain *domain)
{
    if (first_of(domain->hosts))
        g_tree_remove(ranking->leaders, first_of(domain->hosts));
}

static void add_leader(struct host_ranking *ranking, const struct host_domain *domain)
{
    if (first_of(domain->hosts))
        g_tree_insert(ranking->leaders, first_of(domain->hosts), NULL);
}

void host_ranking_begin_change(struct host_ranking *ranking, struct candidate_host *host)
{
    if (!host->domain)
        return;
    remove_leader(ranking, host->domain);
    g_tree_remove(host->domain->hosts, host);
}

void host_ranking_end_change(struct host_ranking *ranking, struct candidate_host *host)
{
    if (!host->domain)
        return;
    if (host->room.slots > 0 && !(ranking->spec && host->unfit_for == ranking->spec)) {
        host->is_avoided = ranking->avoids(ranking->context, host);
        g_tree_insert(host->domain->hosts, host, NULL);
    }
    add_leader(ranking, host->domain);
}

void host_ranking_count_workers(struct host_ranking *ranking, struct candidate_host *host,
                                int count)
{
    host_ranking_begin_change(ranking, host);
    host->taken += count;
    if (host->domain)
        host->domain->workers += count;
    host_ranking_end_change(ranking, host);
}

static void domain_free(struct host_domain *domain)
{
    g_tree_unref(domain->hosts);
    g_free(domain);
}

static const char *spread_key(const struct host_ranking *ranking)
{
    return ranking->spec ? ranking->spec->spread : NULL;
}

static void join_domain(struct host_ranking *ranking, struct candidate_host *host)
{
    const struct supervisor *record = host->supervisor->record;
    g_autofree char *value =
        spread_key(ranking) && record ? labels_value(record->labels, spread_key(ranking)) : NULL;
    g_autofree char *name = g_strconcat(value ? "=" : "", value, NULL);
    host->domain = g_hash_table_lookup(ranking->domains, name);
    if (!host->domain) {
        host->domain = g_new(struct host_domain, 1);
        *host->domain = (struct host_domain){ value != NULL, .hosts = g_tree_new(compare_hosts) };
        g_hash_table_insert(ranking->domains, g_steal_pointer(&name), host->domain);
    }
    remove_leader(ranking, host->domain);
    host->domain->workers += host->taken;
    host_ranking_end_change(ranking, host);
}

static void group_hosts(struct host_ranking *ranking, const struct spec *spec)
{
    if (ranking->leaders && spec == ranking->spec)
        return;
    ranking->spec = spec;
    g_clear_pointer(&ranking->leaders, g_tree_unref);
    ranking->leaders = g_tree_new(compare_hosts);
    g_hash_table_remove_all(ranking->domains);
    EACH_VALUE (struct candidate_host, host, ranking->hosts)
        join_domain(ranking, host);
}

struct host_ranking *host_ranking_new(const struct state *state, avoids_fn avoids,
                                      const void *context)
{
    struct host_ranking *ranking = g_new(struct host_ranking, 1);
    *ranking = (struct host_ranking){
        .state = state,
        .avoids = avoids,
        .context = context,
        .hosts = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .unseen = g_tree_node_first(state->hosts_with_room),
        .domains =
            g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)domain_free),
    };
    return ranking;
}

void host_ranking_free(struct host_ranking *ranking)
{
    g_clear_pointer(&ranking->leaders, g_tree_unref);
    g_hash_table_unref(ranking->domains);
    g_hash_table_unref(ranking->hosts);
    g_free(ranking);
}

static struct candidate_host *look_at(struct host_ranking *ranking,
                                      const struct supervisor_entry *supervisor)
{
    struct candidate_host *host = g_hash_table_lookup(ranking->hosts, supervisor);
    if (host)
        return host;
    g_assert(supervisor->indexed_slots == supervisor->free_slots);
    host = g_new(struct candidate_host, 1);
    *host = (struct candidate_host){
        .supervisor = supervisor,
        .number = g_hash_table_size(ranking->hosts),
        .takes_workers = host_fit_status(supervisor) == FIT_OK,
        .room = host_fit_room(supervisor),
    };
    g_hash_table_insert(ranking->hosts, (void *)supervisor, host);
    if (ranking->leaders)
        join_domain(ranking, host);
    return host;
}

struct candidate_host *host_ranking_find(struct host_ranking *ranking, const char *id)
{
    const struct supervisor_entry *supervisor = state_supervisor(ranking->state, id);
    return supervisor ? look_at(ranking, supervisor) : NULL;
}

/* At best, an unseen host is in a domain with no worker. The index has the rest of its rank. */
static bool unseen_may_precede(const struct host_ranking *ranking,
                               const struct candidate_host *host)
{
    if (!ranking->unseen || !host)
        return ranking->unseen != NULL;
    const struct supervisor_entry *supervisor = g_tree_node_key(ranking->unseen);
    struct host_domain empty = { .has_label = spread_key(ranking) != NULL };
    const struct candidate_host at_best = { supervisor, .room.slots = supervisor->free_slots,
                                            .domain = &empty };
    return compare_hosts(&at_best, host) < 0;
}

static struct candidate_host *first_host(struct host_ranking *ranking)
{
    while (unseen_may_precede(ranking, first_of(ranking->leaders))) {
        look_at(ranking, g_tree_node_key(ranking->unseen));
        ranking->unseen = g_tree_node_next(ranking->unseen);
    }
    return first_of(ranking->leaders);
}

static bool fits(struct candidate_host *host, const struct worker_needs *needs)
{
    enum host_fit fit = host_fit_check(host->supervisor, needs, host->room);
    if (fit >= FIT_LACKS_KEY)
        host->unfit_for = needs->spec;
    return fit == FIT_OK;
}

struct candidate_host *host_ranking_best(struct host_ranking *ranking,
                                         const struct worker_needs *needs, const char *failed_on)
{
    if (needs->only_on) {
        struct candidate_host *only = host_ranking_find(ranking, needs->only_on);
        return only && fits(only, needs) ? only : NULL;
    }
    group_hosts(ranking, needs->spec);
    g_autoptr(GPtrArray) passed_over = g_ptr_array_new();
    struct candidate_host *last_resort = NULL;
    struct candidate_host *host = NULL;
    while ((host = first_host(ranking))) {
        bool does_fit = fits(host, needs);
        if (does_fit && g_strcmp0(host->supervisor->id, failed_on) != 0)
            break;
        last_resort = does_fit ? host : last_resort;
        host_ranking_begin_change(ranking, host);
        add_leader(ranking, host->domain);
        g_ptr_array_add(passed_over, host);
    }
    EACH (struct candidate_host, other, passed_over) {
        remove_leader(ranking, other->domain);
        host_ranking_end_change(ranking, other);
    }
    return host ? host : last_resort;
}
