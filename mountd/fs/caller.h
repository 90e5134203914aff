/* What /proc says of the thread that has sent a request. Nothing here waits for that thread. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* The id of its process, or -1. */
pid_t caller_process(pid_t thread);

/*
 * Whether it is uutils' cat. Some of its releases, such as Debian 12's, take a read that fails for
 * the end of the file and exit with 0. Only a failure of open() reaches their caller.
 */
bool caller_hides_read_errors(pid_t thread);
