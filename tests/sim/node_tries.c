/* The records of tries on a simulated host's disk. */
#include "world.h"

#include "topofs/keeper/failure.h"

bool tries_record(struct node *node, const struct process *process)
{
    if (sim.now < node->disk_full_until)
        return false;
    if (world.planted != PLANTED_NO_TRY_RECORD)
        g_hash_table_insert(node->tries, GINT_TO_POINTER(process->order.port),
                            worker_report_copy(process->report));
    return true;
}

void tries_recover(struct node *node, struct process *process)
{
    const struct worker_report *record =
        g_hash_table_lookup(node->tries, GINT_TO_POINTER(process->order.port));
    if (!record || record->generation != process->order.generation)
        return;
    bool is_done = record->state == WORKER_DONE || world.planted == PLANTED_FALSE_SUCCESS;
    if (!is_done)
        failure_record(process->report, sim.now, "lost", "");
    process->report->state = is_done ? WORKER_DONE : WORKER_FAILED;
    process->worker.phase = PHASE_ENDED;
    process->lacks_files = false;
    node->report_changed = true;
}
