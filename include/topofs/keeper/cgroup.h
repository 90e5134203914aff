/*
 * Limits, through cgroup v2. Under the folder that the setting `cgroup` names, the keepers share
 * one cgroup and each worker has its own. So a worker that runs out of memory never takes its
 * keeper along.
 */
#pragma once

#include "topofs/keeper/worker_config.h"
#include "topofs/model/log_fetch.h"

/* Turns the controllers on, and makes the keepers' cgroup. It can be called again. */
bool cgroup_prepare_root(const char *root, GError **error);

/* The rest do nothing, and succeed, if the configuration has no cgroup. */
bool cgroup_enter_keepers(const struct worker_config *config, GError **error);
/* Makes the worker's cgroup if it is missing, and sets its limits. */
bool cgroup_prepare(const struct worker_config *config, GError **error);
/* Moves this process into the worker's cgroup. */
bool cgroup_enter(const struct worker_config *config, GError **error);
/* Also kills any process that is left in it. */
void cgroup_remove(const struct worker_config *config);

/* How many of the worker's processes the kernel has killed for lack of memory, or 0. */
int64_t cgroup_oom_kills(const struct worker_config *config);
/* Sets the usage's totals. Returns false if the worker has no cgroup. */
bool cgroup_measure(const struct worker_config *config, struct worker_usage *usage);
