/* Starts a daemon's threads. They are pthreads, whose synchronisation ThreadSanitizer can see. */
#pragma once

#include <pthread.h>

/*
 * The new thread has every signal blocked, so signals go to the main thread. `name` is for ps and
 * debuggers, and has at most 15 bytes. Aborts if the thread cannot be started.
 */
void thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *context);
