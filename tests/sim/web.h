/* For scripted tests of a checked service named web. The first mount is an observer. */
#pragma once

#include "script.h"

/* With the program "slow", a surge replaces one worker in a little over 3 s. */
#define WEB(program, keys)                                                                  \
    "command = " program "\nheartbeat = http /ready\ncheck-interval = 0.5\nwatchdog = 10\n" \
    "stable-after = 3\nstop-delay = 2\n" keys
#define SURGE "workers = 3\nmax-surge = 1\nmax-unavailable = 0\n"

/* A supervisor is lost after 3 s, and launch-timeout is 20 s. */
void web_start_cluster(int nodes, int slots);
/* The same, and it submits `file` and lets it become stable. */
void web_start(int nodes, int slots, const char *file);
void web_apply(const char *file);
/* The standby takes over about 2 s later. */
void web_kill_leader(void);

struct extremes {
    int fewest_serving; /* workers that are in `endpoints`, and would answer a request */
    int most_processes;
};

/* Runs the world for that long. */
struct extremes web_watch(msec duration);
int web_count_processes(void);
/* The workers in `endpoints`: "012". */
const char *web_listed(void);
/* The sum of the workers' pids, which rises whenever any of them gets a new process. */
int64_t web_pids(void);
/* NULL if that worker has none. */
struct process *web_replacement(int worker);
/* A field of the newest event of that kind. */
const char *web_event_field(const char *kind, const char *key);
/* It must have these versions and be deployed. This ends the world. */
void web_finish(const char *versions);
