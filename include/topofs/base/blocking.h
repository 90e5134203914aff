/* Gives a deadline to a library call that has none, such as getaddrinfo. */
#pragma once

#include "topofs/base/clock.h"

#include <glib.h>
#include <stdbool.h>

/*
 * Runs `work` on a thread, and returns true once it has ended. It returns false at the deadline, or
 * once `cancel_fd` is readable. The thread then owns `data`, and discards it when `work` ends.
 */
bool blocking_call(void (*work)(void *data), void *data, GDestroyNotify discard, int cancel_fd,
                   msec deadline);
