/* Makes and frees the updates of backend.h. */
#include "topofs/model/backend.h"

struct update *update_new(enum update_kind kind)
{
    struct update *update = g_new(struct update, 1);
    *update = (struct update){
        .kind = kind,
        .format = UNKNOWN,
        .topologies = g_ptr_array_new_with_free_func((GDestroyNotify)model_topology_free),
        .supervisors = g_ptr_array_new_with_free_func((GDestroyNotify)model_supervisor_free),
        .gone_topologies = g_ptr_array_new_with_free_func(g_free),
        .gone_supervisors = g_ptr_array_new_with_free_func(g_free),
        .events = events_new(),
        .commit_micros = UNKNOWN,
        .beats = g_ptr_array_new_with_free_func(g_free),
    };
    return update;
}

struct update *update_new_done(uint64_t call_id, enum fault fault, const char *message)
{
    struct update *update = update_new(UPDATE_DONE);
    update->call_id = call_id;
    update->fault = fault;
    update->message = g_strdup(message);
    return update;
}

void update_free(struct update *update)
{
    if (!update)
        return;
    g_ptr_array_unref(update->topologies);
    g_ptr_array_unref(update->supervisors);
    g_ptr_array_unref(update->gone_topologies);
    g_ptr_array_unref(update->gone_supervisors);
    g_ptr_array_unref(update->events);
    g_ptr_array_unref(update->beats);
    g_free(update->link.leader);
    g_free(update->message);
    g_free(update->warning);
    g_free(update->details);
    fetch_answer_free(update->log);
    g_free(update);
}
