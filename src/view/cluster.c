/*
 * Keeps the records that a mount shows, and renders the files of the cluster and its supervisors.
 */
#include "listing.h"

#include "topofs/base/each.h"
#include "topofs/base/text.h"

static void clear_shared(void *shared)
{
    model_topology_free(((struct shared_topology *)shared)->model);
}

struct shared_topology *shared_topology_new(struct model_topology *topology)
{
    static const struct view_cluster any_cluster;
    const struct view view = { .cluster = &any_cluster, .topology = topology };
    struct shared_topology *shared = g_rc_box_new(struct shared_topology);
    *shared = (struct shared_topology){
        .model = topology,
        .json_length =
            (uint32_t)(topology_json_length(&view) - topology_json_varying_length(&view)),
        .metrics_length = (uint32_t)topology_metrics_length(&view),
    };
    return shared;
}

void shared_topology_unref(void *shared)
{
    g_rc_box_release_full(shared, clear_shared);
}

void view_cluster_init(struct view_cluster *cluster, const char *source)
{
    *cluster = (struct view_cluster){
        .source = source,
        .seq = UNKNOWN,
        .format = UNKNOWN,
        .stale_since = UNKNOWN,
        .totals.first_expiry = NEVER,
        .topologies = g_tree_new_full(text_compare_keys, NULL, NULL, shared_topology_unref),
        .supervisors = g_hash_table_new_full(g_str_hash, g_str_equal, NULL,
                                             (GDestroyNotify)model_supervisor_free),
    };
}

void view_cluster_clear(struct view_cluster *cluster)
{
    g_tree_unref(cluster->topologies);
    g_hash_table_unref(cluster->supervisors);
    g_free(cluster->link.leader);
    g_free(cluster->stale_reason);
}

void view_put_topology(struct view_cluster *cluster, const char *name,
                       struct model_topology *topology)
{
    if (!topology) {
        g_tree_remove(cluster->topologies, name);
        return;
    }
    g_tree_replace(cluster->topologies, topology->name, shared_topology_new(topology));
}

static void tally(struct view_totals *totals, const struct model_supervisor *supervisor, int sign)
{
    if (!supervisor)
        return;
    totals->supervisors[supervisor->status] += sign;
    if (supervisor->status != SUPERVISOR_LOST) {
        totals->slots += sign * MAX(supervisor->slots, 0);
        totals->slots_free += sign * MAX(supervisor->slots_free, 0);
    }
}

static msec expiry_of(const struct model_supervisor *supervisor)
{
    bool counts = supervisor && supervisor->status != SUPERVISOR_LOST;
    return counts && supervisor->cert_expires != UNKNOWN ? supervisor->cert_expires : NEVER;
}

/* It looks at every supervisor only when the first certificate to expire has been renewed. */
static void update_first_expiry(struct view_cluster *cluster, msec before, msec after)
{
    msec *first = &cluster->totals.first_expiry;
    if (before != *first || after <= before) {
        *first = MIN(*first, after);
        return;
    }
    *first = NEVER;
    EACH_VALUE (const struct model_supervisor, supervisor, cluster->supervisors)
        *first = MIN(*first, expiry_of(supervisor));
}

void view_put_supervisor(struct view_cluster *cluster, const char *id,
                         struct model_supervisor *supervisor)
{
    const struct model_supervisor *old = g_hash_table_lookup(cluster->supervisors, id);
    msec old_expiry = expiry_of(old);
    tally(&cluster->totals, old, -1);
    tally(&cluster->totals, supervisor, 1);
    if (supervisor)
        g_hash_table_replace(cluster->supervisors, supervisor->id, supervisor);
    else
        g_hash_table_remove(cluster->supervisors, id);
    update_first_expiry(cluster, old_expiry, expiry_of(supervisor));
}

void view_cluster_info(GString *out, const struct view *view)
{
    const struct view_cluster *cluster = view->cluster;
    const struct view_totals *totals = &cluster->totals;
    bool connected = cluster->link.connected;
    msec stale = connected ? 0 : MAX(elapsed(cluster->stale_since, view->now.steady), 0);
    int64_t present =
        g_hash_table_size(cluster->supervisors) - totals->supervisors[SUPERVISOR_LOST];
    const struct view_field fields[] = {
        WORD("connection", connected ? "connected" : "stale"),
        NUMBER("stale-secs", stale / SECOND),
        WORD("role", role_names[cluster->link.role]),
        WORD("leader", cluster->link.leader),
        WORD("source", cluster->source),
        NUMBER("seq", cluster->seq),
        NUMBER("supervisors", present),
        NUMBER("slots", totals->slots),
        NUMBER("slots-free", totals->slots_free),
        PROSE("reason", connected ? cluster->link.limitation : cluster->stale_reason),
        NUMBER("format", cluster->format),
        WORD("tls", cluster->link.tls ? "on" : "off"),
        TIME("cert-expires", cluster->link.cert_expires ? cluster->link.cert_expires : UNKNOWN),
    };
    fields_lines(out, fields, G_N_ELEMENTS(fields));
}

void view_event(GString *out, const struct event *event)
{
    static const char *const prose_keys[] = { "reason", "message", "output" };
    const struct view_field head[] = {
        TIME("time", event->time),
        NUMBER("seq", event->seq),
        WORD("topology", event->topology),
        WORD("event", event->kind),
    };
    fields_append(out, head, G_N_ELEMENTS(head));
    for (unsigned i = 0; i + 1 < event->fields->len; i += 2) {
        struct view_field field = WORD(event->fields->pdata[i], event->fields->pdata[i + 1]);
        if (text_find(field.key, TEXT_TABLE(prose_keys)) >= 0)
            field.kind = FIELD_PROSE;
        fields_append(out, &field, 1);
    }
    g_string_append_c(out, '\n');
}

void view_supervisor_status(GString *out, const struct view *view)
{
    g_string_append(out, supervisor_status_names[view->supervisor->status]);
    g_string_append_c(out, '\n');
}

void view_supervisor_info(GString *out, const struct view *view)
{
    const struct model_supervisor *supervisor = view->supervisor;
    const struct view_field fields[] = {
        WORD("id", supervisor->id),
        WORD("status", supervisor_status_names[supervisor->status]),
        WORD("host", supervisor->host),
        NUMBER("slots", supervisor->slots),
        NUMBER("slots-free", supervisor->slots_free),
        NUMBER("workers", supervisor->used_slots->len),
        WORD("ports", supervisor->ports),
        WORD("blocked", supervisor->blocked),
        WORD("avoided", supervisor->avoided),
        PROSE("reason", supervisor->reason),
        WORD("release", supervisor->release),
        TENTHS("age", elapsed(supervisor->heard, view->now.steady)),
        NUMBER("format", supervisor->format),
        WORD("labels", supervisor->labels),
        NUMBER("memory", supervisor->memory),
        NUMBER("memory-free", supervisor->memory_free),
        THOUSANDTHS("cpu", supervisor->cpu),
        THOUSANDTHS("cpu-free", supervisor->cpu_free),
        WORD("limits", supervisor->limits),
        WORD("tls", supervisor->tls),
        TIME("cert-expires", supervisor->cert_expires),
    };
    fields_lines(out, fields, G_N_ELEMENTS(fields));
}

void view_supervisor_workers(GString *out, const struct view *view)
{
    EACH_STRUCT (const struct model_slot, slot, view->supervisor->used_slots) {
        const struct view_field fields[] = {
            NUMBER("port", slot->port),     WORD("topology", slot->topology),
            NUMBER("worker", slot->worker), WORD("state", worker_state_names[slot->state]),
            NUMBER("pid", slot->pid),
        };
        fields_logfmt(out, fields, G_N_ELEMENTS(fields));
    }
}

void view_supervisor_data(GString *out, const struct view *view)
{
    EACH (const struct model_folder, folder, view->supervisor->folders) {
        field_list_logfmt(out,
                          FIELD_LIST(WORD("topology", folder->topology),
                                     NUMBER("worker", folder->worker), WORD("state", folder->state),
                                     WORD("id", folder->id), WORD("path", folder->path)));
    }
}
