/* The scheduler as a back end: a thread each for the engine, the timer and the cleanup. */
#include "cleanup.h"
#include "timer.h"

#include "topofs/store/layout.h"

#include <malloc.h>
#include <pthread.h>
#include <signal.h>

struct backend {
    struct engine_config config;
    struct mailbox *messages;
    pthread_t engine_thread;
    pthread_t timer_thread;
    pthread_t cleanup_thread;
};

static void *run_engine(void *context)
{
    const struct backend *backend = context;
    struct engine *engine = engine_new(&backend->config);
    for (;;) {
        msec renewal = zk_maintain(backend->config.zk);
        msec next = engine_work(engine);
        mailbox_wait(backend->messages, MIN(next, renewal));
        for (struct engine_message *message; (message = mailbox_take(backend->messages));) {
            bool last = message->kind == MESSAGE_STOP;
            engine_receive(engine, message);
            if (last) {
                engine_free(engine);
                return NULL;
            }
        }
    }
}

/* An alarm for no topology ends it. */
static void *run_timer(void *context)
{
    const struct backend *backend = context;
    struct timer *timer =
        timer_new(backend->config.backend.settings->monitor_interval, backend->messages);
    for (;;) {
        mailbox_wait(backend->config.delayed_events, timer_fire(timer));
        for (struct delayed_event *delayed_event;
             (delayed_event = mailbox_take(backend->config.delayed_events));) {
            if (!delayed_event->topology_id) {
                delayed_event_free(delayed_event);
                timer_free(timer);
                return NULL;
            }
            timer_arm(timer, delayed_event);
        }
    }
}

/* Only the newest chore counts, and one that keeps no journal entry ends it. */
static void *run_cleanup(void *context)
{
    const struct backend *backend = context;
    msec interval = backend->config.backend.settings->cleanup_interval;
    for (msec next_trim = 0;;) {
        /* A load leaves holes that glibc would keep. Here, since it takes too long for the loop. */
        if (clock_steady() >= next_trim) {
            malloc_trim(0);
            next_trim = clock_steady() + interval;
        }
        mailbox_wait(backend->config.cleanup_requests, next_trim);
        g_autofree struct cleanup_request *newest = NULL;
        for (struct cleanup_request *request;
             (request = mailbox_take(backend->config.cleanup_requests)); newest = request)
            g_free(newest);
        if (newest && newest->first_kept == 0)
            return NULL;
        if (newest)
            cleanup_run(backend->config.zk, newest, backend->messages);
    }
}

static void start_thread(pthread_t *thread, const char *name, void *(*run)(void *), void *context)
{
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

static struct backend *start(const struct backend_config *config, GError **error)
{
    struct mailbox *messages = mailbox_new((GDestroyNotify)engine_message_free);
    struct zk *zk = zk_open(config->source, LAYOUT_DEFAULT_ROOT, config->settings,
                            engine_message_post_notice, messages, error);
    if (!zk) {
        mailbox_free(messages);
        return NULL;
    }
    struct backend *backend = g_new0(struct backend, 1);
    backend->messages = messages;
    backend->config = (struct engine_config){
        .backend = *config,
        .host = g_get_host_name(),
        .zk = zk,
        .delayed_events = mailbox_new((GDestroyNotify)delayed_event_free),
        .cleanup_requests = mailbox_new(g_free),
    };
    start_thread(&backend->timer_thread, "timer", run_timer, backend);
    start_thread(&backend->cleanup_thread, "cleanup", run_cleanup, backend);
    start_thread(&backend->engine_thread, "engine", run_engine, backend);
    return backend;
}

/* Closing the session deletes `leader`, so a standby takes over at once. */
static void stop(struct backend *backend)
{
    mailbox_post(backend->messages, engine_message_new(MESSAGE_STOP));
    pthread_join(backend->engine_thread, NULL);
    mailbox_post(backend->config.delayed_events, g_new0(struct delayed_event, 1));
    mailbox_post(backend->config.cleanup_requests, g_new0(struct cleanup_request, 1));
    pthread_join(backend->timer_thread, NULL);
    pthread_join(backend->cleanup_thread, NULL);

    zk_close(backend->config.zk);
    mailbox_free(backend->config.delayed_events);
    mailbox_free(backend->config.cleanup_requests);
    mailbox_free(backend->messages);
    g_free(backend);
}

static struct engine_message *message_for(enum engine_message_kind kind, uint64_t ticket,
                                          msec deadline)
{
    struct engine_message *message = engine_message_new(kind);
    message->ticket = ticket;
    message->deadline = deadline;
    return message;
}

static void post_command(struct backend *backend, uint64_t ticket, struct command *command,
                         msec deadline)
{
    struct engine_message *message = message_for(MESSAGE_COMMAND, ticket, deadline);
    message->command = command;
    mailbox_post(backend->messages, message);
}

static void post_log_read(struct backend *backend, uint64_t ticket,
                          const struct log_request *request, msec deadline)
{
    struct engine_message *message = message_for(MESSAGE_READ_LOG, ticket, deadline);
    message->topology_id = g_strdup(request->topology_id);
    message->supervisor = g_strdup(request->supervisor);
    message->worker = request->worker;
    mailbox_post(backend->messages, message);
}

static void post_cancel(struct backend *backend, uint64_t ticket)
{
    mailbox_post(backend->messages, message_for(MESSAGE_CANCEL, ticket, NEVER));
}

static const char *const no_presets[] = { NULL };

const struct backend_kind native_backend = {
    .default_root = LAYOUT_DEFAULT_ROOT,
    .presets = no_presets,
    .verbs = ALL_VERBS,
    .features = FEATURE_SUBMIT | FEATURE_VERSIONS | FEATURE_LOGS | FEATURE_DRAIN | FEATURE_AUDIT,
    .start = start,
    .stop = stop,
    .command = post_command,
    .read_log = post_log_read,
    .cancel = post_cancel,
};
