/*
 * Whether orders continue those that the workers were started by. A wiped or restored ZooKeeper
 * gives orders that do not, and to follow them would stop workers that nobody asked to stop.
 */
#pragma once

#include "topofs/records/records.h"

/* Both are orders without their workers, or NULL. */
struct lineage {
    struct orders *followed; /* the latest that were followed */
    struct orders *refused;  /* the latest that were not, while the supervisor holds */
};

/* Says whether to follow the orders, and notes them. Pure. */
enum hold lineage_judge(struct lineage *lineage, const struct orders *orders, bool has_workers);

/* So that a hold outlasts a restart. A file that cannot be read counts as absent. */
void lineage_load(struct lineage *lineage, const char *folder);
bool lineage_save(const struct lineage *lineage, const char *folder, GError **error);
void lineage_clear(struct lineage *lineage);
