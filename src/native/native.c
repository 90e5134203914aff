/* The scheduler as a back end: a thread each for the engine, the timer, the cleanup and logs. */
#include "cleanup.h"
#include "engine.h"
#include "log_fetches.h"
#include "object_cleanup.h"
#include "timer.h"

#include "topofs/base/limits.h"
#include "topofs/base/thread.h"
#include "topofs/store/layout.h"

#include <malloc.h>
#include <pthread.h>

/* This much new journal since the last trim counts as a burst. */
enum {
    BURST_BYTES = 256 * KIB
};

/* The mount knows this only as an opaque struct backend. */
struct native {
    struct engine_config config;
    struct mailbox *messages;
    struct log_fetches *log_fetches;
    pthread_t engine_thread;
    pthread_t timer_thread;
    pthread_t cleanup_thread;
};

/* The replica's counters when the engine's thread last asked for a trim. */
struct trim_mark {
    uint64_t loads;
    uint64_t bytes_advanced;
};

static void post_cleanup_request(const struct native *native, enum cleanup_request_kind kind)
{
    struct cleanup_request *request = g_new0(struct cleanup_request, 1);
    request->kind = kind;
    mailbox_post(native->config.cleanup_requests, request);
}

/* A load or a burst of commits leaves holes in the heap, which glibc would otherwise keep. */
static void request_trim_if_needed(const struct native *native, const struct replica *replica,
                                   struct trim_mark *mark)
{
    if (replica->loads == mark->loads &&
        replica->bytes_advanced - mark->bytes_advanced < BURST_BYTES)
        return;
    *mark = (struct trim_mark){ replica->loads, replica->bytes_advanced };
    post_cleanup_request(native, CLEANUP_TRIM_HEAP);
}

static void *run_engine(void *context)
{
    const struct native *native = context;
    struct engine *engine = engine_new(&native->config);
    struct trim_mark mark = { 0 };
    for (;;) {
        msec renewal = zk_maintain(native->config.zk);
        msec next = engine_work(engine);
        request_trim_if_needed(native, engine_replica(engine), &mark);
        mailbox_wait(native->messages, MIN(next, renewal));
        for (struct engine_message *message; (message = mailbox_take(native->messages));) {
            bool last = message->kind == MESSAGE_STOP;
            engine_receive(engine, message);
            if (last) {
                engine_free(engine);
                return NULL;
            }
        }
    }
}

/* A delayed event without a topology ends the thread. */
static void *run_timer(void *context)
{
    const struct native *native = context;
    struct timer *timer =
        timer_new(native->config.backend.settings->monitor_interval, native->messages);
    for (;;) {
        mailbox_wait(native->config.delayed_events, timer_fire(timer));
        for (struct delayed_event *delayed_event;
             (delayed_event = mailbox_take(native->config.delayed_events));) {
            if (!delayed_event->topology_id) {
                delayed_event_free(delayed_event);
                timer_free(timer);
                return NULL;
            }
            timer_arm(timer, delayed_event);
        }
    }
}

/* Empties the mailbox. Of several runs, only the newest is left in `*run`. False means stop. */
static bool take_cleanup_requests(struct mailbox *requests, struct cleanup_request **run,
                                  bool *wants_trim)
{
    for (;;) {
        g_autofree struct cleanup_request *request = mailbox_take(requests);
        if (!request || request->kind == CLEANUP_STOP)
            return !request;
        *wants_trim |= request->kind == CLEANUP_TRIM_HEAP;
        if (request->kind == CLEANUP_RUN) {
            g_free(*run);
            *run = g_steal_pointer(&request);
        }
    }
}

/*
 * This thread also trims the heap, which takes too long for the mount's loop. The loop frees its
 * share of a load later than the engine does. So we trim each cleanup-interval, until a trim has
 * come a whole interval after the last request for one.
 */
static void *run_cleanup(void *context)
{
    const struct native *native = context;
    msec interval = native->config.backend.settings->cleanup_interval;
    SCOPED(object_cleanup) *objects =
        object_cleanup_new(native->config.zk, native->config.backend.settings);
    for (msec next_trim = NEVER, trim_until = 0;;) {
        mailbox_wait(native->config.cleanup_requests, next_trim);
        g_autofree struct cleanup_request *run = NULL;
        bool wants_trim = false;
        if (!take_cleanup_requests(native->config.cleanup_requests, &run, &wants_trim))
            return NULL;

        msec now = clock_steady();
        if (wants_trim) {
            trim_until = now + interval;
            next_trim = MIN(next_trim, trim_until);
        }
        if (now >= next_trim) {
            malloc_trim(0);
            next_trim = now < trim_until ? now + interval : NEVER;
        }
        if (run) {
            cleanup_run(native->config.zk, run, native->messages);
            object_cleanup_run(objects, run);
        }
    }
}

static void post_notice(void *context, enum zk_notice notice, const char *path)
{
    const struct native *native = context;
    if (!log_fetches_notice(native->log_fetches, notice, path))
        engine_message_post_notice(native->messages, notice, path);
}

static void native_free(struct native *native)
{
    log_fetches_free(native->log_fetches);
    mailbox_free(native->messages);
    g_free(native);
}

static struct backend *start(const struct backend_config *config, GError **error)
{
    struct native *native = g_new0(struct native, 1);
    native->messages = mailbox_new((GDestroyNotify)engine_message_free);
    native->log_fetches = log_fetches_new(config->updates);
    struct zk *zk =
        zk_open(config->source, LAYOUT_DEFAULT_ROOT, config->settings, post_notice, native, error);
    if (!zk) {
        native_free(native);
        return NULL;
    }
    native->config = (struct engine_config){
        .backend = *config,
        .host = g_get_host_name(),
        .zk = zk,
        .delayed_events = mailbox_new((GDestroyNotify)delayed_event_free),
        .cleanup_requests = mailbox_new(g_free),
    };
    thread_start(&native->timer_thread, "timer", run_timer, native);
    thread_start(&native->cleanup_thread, "cleanup", run_cleanup, native);
    thread_start(&native->engine_thread, "engine", run_engine, native);
    log_fetches_start(native->log_fetches, zk);
    return (struct backend *)native;
}

/* Closing the session deletes `leader`, so a standby takes over at once. */
static void stop(struct backend *backend)
{
    struct native *native = (struct native *)backend;
    mailbox_post(native->messages, engine_message_new(MESSAGE_STOP));
    pthread_join(native->engine_thread, NULL);
    mailbox_post(native->config.delayed_events, g_new0(struct delayed_event, 1));
    post_cleanup_request(native, CLEANUP_STOP);
    pthread_join(native->timer_thread, NULL);
    pthread_join(native->cleanup_thread, NULL);
    log_fetches_stop(native->log_fetches);

    zk_close(native->config.zk);
    mailbox_free(native->config.delayed_events);
    mailbox_free(native->config.cleanup_requests);
    native_free(native);
}

static struct engine_message *message_for(enum engine_message_kind kind, uint64_t call_id,
                                          msec deadline)
{
    struct engine_message *message = engine_message_new(kind);
    message->call_id = call_id;
    message->deadline = deadline;
    return message;
}

static void post_command(struct backend *backend, uint64_t call_id, struct command *command,
                         msec deadline)
{
    struct native *native = (struct native *)backend;
    struct engine_message *message = message_for(MESSAGE_COMMAND, call_id, deadline);
    message->command = command;
    mailbox_post(native->messages, message);
}

static void post_upload_begin(struct backend *backend, uint64_t call_id, struct command *command,
                              bool may_reuse, msec deadline)
{
    struct native *native = (struct native *)backend;
    struct engine_message *message = message_for(MESSAGE_BEGIN_UPLOAD, call_id, deadline);
    message->command = command;
    message->may_reuse = may_reuse;
    mailbox_post(native->messages, message);
}

static void post_upload_end(struct backend *backend, const char *object)
{
    struct native *native = (struct native *)backend;
    struct engine_message *message = engine_message_new(MESSAGE_END_UPLOAD);
    message->object = g_strdup(object);
    mailbox_post(native->messages, message);
}

static void post_log_read(struct backend *backend, uint64_t call_id, const char *supervisor,
                          const struct fetch_request *request)
{
    log_fetches_add(((struct native *)backend)->log_fetches, call_id, supervisor, request);
}

static void post_cancel(struct backend *backend, uint64_t call_id)
{
    struct native *native = (struct native *)backend;
    mailbox_post(native->messages, message_for(MESSAGE_CANCEL, call_id, NEVER));
    log_fetches_cancel(native->log_fetches, call_id);
}

static const char *const no_presets[] = { NULL };

const struct backend_kind native_backend = {
    .default_root = LAYOUT_DEFAULT_ROOT,
    .presets = no_presets,
    .verbs = NATIVE_VERBS,
    .features = FEATURE_SPECS | FEATURE_VERSIONS | FEATURE_USAGE | FEATURE_DRAIN | FEATURE_AUDIT |
                FEATURE_ENDPOINTS | FEATURE_DATA | FEATURE_JOBS,
    .start = start,
    .stop = stop,
    .command = post_command,
    .begin_upload = post_upload_begin,
    .end_upload = post_upload_end,
    .read_log = post_log_read,
    .cancel = post_cancel,
};
