/* Helpers for scripted tests, which run without random faults and look through the first mount. */
#pragma once

#include "world.h"

/* One mount, and `nodes` supervisors with `slots` each. */
void script_start(const char *settings, int nodes, int slots);
struct node *script_add_node(int slots);

/*
 * These run the world until the command is answered. That takes no simulated time unless something
 * is down.
 */
const struct outcome *try_on(struct mount *mount, const char *line, const char *spec);
void expect_ok(const char *line);
void expect_refusal(const char *line, enum fault fault, const char *words);
/* `spec` gets a `command` that runs well, unless it starts with one of its own. */
const struct outcome *try_files(const char *line, const char *spec);
void expect_files_ok(const char *line, const char *spec);
/* The reason of the topology web must match the pattern, in which * is any text. */
void expect_reason(const char *pattern);

/* NULL if there is none. What they return lasts until the world next runs. */
const struct model_topology *shown(const char *name);
const struct model_supervisor *shown_supervisor(const char *id);
const struct model_worker *shown_worker(const char *name, int number);
struct process *process_of(const char *name, int worker);

/* Each of these texts lasts until the next call. Each worker's supervisor: "node1 node2 node1". */
const char *hosts_of(const char *name);
/* Each worker's version: "2211". */
const char *versions_of(const char *name);
/* How many executors each worker has: "2 2 1". */
const char *executor_counts_of(const char *name);
/* The kinds of a topology's events, except `assign` and `health`. */
const char *event_kinds_of(const char *name);

int count_nodes_in(const char *folder);
int total_starts(void);
int total_stops(void);
struct node *node_at(guint index);
struct mount *mount_at(guint index);
