/* What /proc says about the thread that sent a request. Nothing here waits for that thread. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* The pid of the thread's process, or -1. */
pid_t caller_process(pid_t thread);

/*
 * Whether the caller is uutils' cat. Some of its releases, such as Debian 12's, treat a failed read
 * as the end of the file and exit with 0. They report an error only if open() fails.
 */
bool caller_hides_read_errors(pid_t thread);
