/* Finds and signals all of a worker's processes through /proc, and never any other process. */
#pragma once

#include "topofs/model/log_fetch.h"

/* A worker's processes inherit this environment variable. Its value is unique to the worker. */
#define PROCESS_TREE_VARIABLE "TOPOFS_RUN"

/* Signals all descendants of this process. The caller must be a subreaper, or orphans escape. */
void process_tree_signal(int number);

/* Writes the boot id, and this process's pid and start time, to the start of a file. */
bool process_tree_record_self(int fd);

/*
 * Kills the processes that a dead keeper left: the recorded process and its session, any process
 * whose PROCESS_TREE_VARIABLE is `token`, and their descendants. Returns whether any was alive.
 */
bool process_tree_kill_orphans(int record_fd, const char *token);

/* Signals the recorded process alone, if it lives and has that pid. Returns whether it did. */
bool process_tree_signal_recorded(int record_fd, int pid, int number);

/* A listing of this host's processes at one time. The caller frees it with g_array_unref. */
GArray *process_tree_list(void);
/* Adds up the recorded process, and all else that its keeper is an ancestor of. */
void process_tree_measure(GArray *listing, int record_fd, struct worker_usage *usage);

/* Sends SIGCONT to the keeper of a slot. */
void process_tree_continue_keeper(const char *slot_folder);
