#include "topofs/base/thread.h"

#include <glib.h>
#include <signal.h>

void thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *context)
{
    /* GLib's first error makes a lock, and publishes it in a way that ThreadSanitizer misses. */
    g_error_free(g_error_new_literal(G_FILE_ERROR, G_FILE_ERROR_FAILED, name));

    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    int failure = pthread_create(thread, NULL, run, context);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure)
        g_error("cannot start the %s thread: %s", name, g_strerror(failure));
    pthread_setname_np(*thread, name);
}
