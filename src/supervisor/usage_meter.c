#include "usage_meter.h"

#include "slot.h"

#include "topofs/base/files.h"
#include "topofs/keeper/cgroup.h"
#include "topofs/keeper/process_tree.h"

#include <fcntl.h>

#define LEAST_SPAN (SECOND / 4)
#define MOST_SPAN MINUTE

static GArray *measure(const struct state_dir *state_dir)
{
    GArray *all = g_array_new(false, false, sizeof(struct worker_usage));
    g_autoptr(GArray) processes = NULL;
    g_autoptr(GArray) ports = state_dir_list_slots(state_dir);
    for (guint i = 0; i < ports->len; i++) {
        g_autofree char *folder = state_dir_slot_folder(state_dir, g_array_index(ports, int, i));
        SCOPED(worker_config) *config = worker_config_read(folder, NULL);
        if (!config)
            continue;
        struct worker_usage usage = { config->report->port, config->report->generation,
                                      .cpu = UNKNOWN };
        if (!cgroup_measure(config, &usage)) {
            g_autofree char *path = g_build_filename(folder, SLOT_LOCK, NULL);
            AUTO_CLOSE int record = open(path, O_RDONLY | O_CLOEXEC);
            processes = processes ? processes : process_tree_list();
            process_tree_measure(processes, record, &usage);
        }
        g_array_append_val(all, usage);
    }
    return all;
}

static void add_rate(struct worker_usage *usage, const GArray *earlier, msec span)
{
    for (guint i = 0; i < earlier->len; i++) {
        const struct worker_usage *was = &g_array_index(earlier, struct worker_usage, i);
        /* Without cgroups, the total starts again with each run. */
        if (was->port == usage->port && was->generation == usage->generation &&
            was->cpu_time <= usage->cpu_time)
            usage->cpu = (usage->cpu_time - was->cpu_time) * CORE / span;
    }
}

const GArray *usage_meter_read(struct usage_meter *meter, msec *again_at)
{
    msec span = clock_steady() - meter->measured;
    if (!meter->usage || span >= LEAST_SPAN) {
        g_autoptr(GArray) earlier = meter->usage;
        meter->measured += span;
        meter->usage = measure(meter->state_dir);
        meter->has_rates = earlier && span <= MOST_SPAN;
        for (guint i = 0; meter->has_rates && i < meter->usage->len; i++)
            add_rate(&g_array_index(meter->usage, struct worker_usage, i), earlier, span);
    }
    *again_at = meter->measured + LEAST_SPAN;
    return meter->has_rates ? meter->usage : NULL;
}

void usage_meter_clear(struct usage_meter *meter)
{
    g_clear_pointer(&meter->usage, g_array_unref);
}
