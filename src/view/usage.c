/* Renders `usage`, from what the supervisors have answered. */
#include "fields.h"

#include "topofs/base/each.h"

/* `generation` is UNKNOWN for whichever worker has the port. */
static struct worker_usage find_usage(const GArray *answer, int64_t port, int64_t generation)
{
    for (guint i = 0; answer && i < answer->len; i++) {
        struct worker_usage usage = g_array_index(answer, struct worker_usage, i);
        if (usage.port == port && (generation == UNKNOWN || generation == usage.generation))
            return usage;
    }
    return (struct worker_usage){
        .cpu = UNKNOWN, .cpu_time = UNKNOWN, .memory = UNKNOWN, .processes = UNKNOWN
    };
}

static void append_line(GString *out, struct field_list worker, struct worker_usage usage)
{
    fields_append(out, worker.at, worker.count);
    field_list_logfmt(
        out, FIELD_LIST(THOUSANDTHS("cpu", usage.cpu), THOUSANDTHS("cpu-secs", usage.cpu_time),
                        NUMBER("memory", usage.memory), NUMBER("processes", usage.processes)));
}

void view_usage(GString *out, const struct view *view, GHashTable *answers)
{
    if (view->topology) {
        EACH (const struct model_worker, worker, view->topology->workers) {
            if (worker->has_no_slot)
                continue;
            append_line(out,
                        FIELD_LIST(NUMBER("worker", worker->number),
                                   WORD("supervisor", worker->supervisor)),
                        find_usage(g_hash_table_lookup(answers, worker->supervisor), worker->port,
                                   worker->generation));
        }
        return;
    }
    const GArray *answer = g_hash_table_lookup(answers, view->supervisor->id);
    EACH_STRUCT (const struct model_slot, slot, view->supervisor->used_slots)
        append_line(out,
                    FIELD_LIST(NUMBER("port", slot->port), WORD("topology", slot->topology),
                               NUMBER("worker", slot->worker)),
                    find_usage(answer, slot->port, UNKNOWN));
}
