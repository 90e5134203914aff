/* Finding all of a worker's processes in /proc, and never a stranger's. */
#pragma once

#include <stdbool.h>

/* Every process gets this variable, with a value that only one worker's processes share. */
#define PROCESS_TREE_VARIABLE "TOPOFS_RUN"

/* Signals all descendants of this process. A subreaper loses none of them. */
void process_tree_signal(int number);

/* Writes who this process is to the start of a file: the boot, its pid and its start time. */
bool process_tree_record_self(int fd);

/*
 * Kills what a dead keeper left: the recorded process and its session, whatever carries `token`,
 * and the descendants of all those. Returns whether any was still alive.
 */
bool process_tree_kill_orphans(int record_fd, const char *token);

/* Sends SIGCONT to the keeper of a slot. */
void process_tree_continue_keeper(const char *slot_folder);
