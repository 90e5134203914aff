#include "log_stream.h"

#include "../backend_call.h"
#include "../fs/node.h"

#include <errno.h>

/* Short, because `grep -r` waits this long for each worker on a host that is down. */
#define LONGEST_FETCH (5 * SECOND)
/* How long a host that the worker has left may hold up the next one's part. */
#define LONGEST_WAIT_FOR_END (2 * SECOND)
/* `cat` has ended by then, and so costs only one request. */
#define FOLLOW_DELAY ((msec)50)
#define IDLE_TIME (3 * SECOND)
/* After a failure, and between requests to a supervisor of release 1, which cannot wait. */
#define RETRY_DELAY (SECOND / 2)

struct log_stream {
    struct mount *mount;
    struct log_stream_listener listener;
    struct log_text text;
    int64_t log_size;
    bool is_of_job;
    msec created;
    msec last_use;

    GHashTable *sources; /* by supervisor, since a worker may come back to a host */
    GQueue route;        /* the source that is being read, and those that come after it */
    char *stopping_on;
    msec give_up_at; /* on a host that the worker has left, or NEVER */

    struct fetch_request request; /* the last one */
    struct backend_call call;
    msec next_request;
    struct timeout timeout;

    /* Numbers of refreshes. An answer is too old for a refresh that came after its request. */
    uint64_t last_refresh;
    uint64_t running_refresh;
    uint64_t ended_refresh;

    bool has_text; /* it has caught up once, so from now on a reader wants every byte */
    /* The bytes to read until it has caught up. What the worker writes meanwhile does not count. */
    int64_t backlog;
};

static struct log_source *current_source(const struct log_stream *stream)
{
    return stream->route.head->data;
}

/* Whether the log that is being read will grow no more, and another follows it. */
static bool is_at_old_host(const struct log_stream *stream)
{
    return stream->route.length > 1 &&
           g_strcmp0(current_source(stream)->supervisor, stream->stopping_on) != 0;
}

static bool is_lost(const struct log_stream *stream)
{
    const struct node *folder =
        node_child(stream->mount->supervisors, current_source(stream)->supervisor);
    return !folder || ((const struct model_supervisor *)folder->data)->status == SUPERVISOR_LOST;
}

static void wake(struct log_stream *stream)
{
    timeout_set(stream->mount->timeouts, &stream->timeout, 0);
}

static void start_catching_up(struct log_stream *stream, msec when)
{
    backend_call_abandon(&stream->call);
    stream->backlog = INT64_MAX;
    stream->next_request = when;
}

static bool is_refreshing(const struct log_stream *stream)
{
    return stream->ended_refresh < stream->last_refresh;
}

/* A failure ends the later refreshes too, so that none waits twice for a silent host. */
static void end_refresh(struct log_stream *stream, int error)
{
    if (!is_refreshing(stream))
        return;
    stream->ended_refresh = error ? stream->last_refresh : stream->running_refresh;
    stream->last_use = clock_steady();
    stream->listener.on_refresh(stream->listener.context, stream->ended_refresh, error);
    if (is_refreshing(stream))
        start_catching_up(stream, 0);
}

static void go_to_next_host(struct log_stream *stream, bool is_complete)
{
    struct log_source *old = g_queue_pop_head(&stream->route);
    const char *next = current_source(stream)->supervisor;
    old->is_complete = is_complete;
    if (!is_complete)
        log_text_mark(stream->text.kept, "some output may be missing here: %s does not answer",
                      old->supervisor);
    if (log_text_end(&stream->text) > 0)
        log_text_mark(stream->text.kept, "the worker moved from %s to %s", old->supervisor, next);
    stream->give_up_at = NEVER;
    start_catching_up(stream, 0);
    stream->listener.on_text(stream->listener.context);
}

/* FAULT_UNAVAILABLE means that our own connection is down, which is no reason to skip a host. */
static void on_failure(struct log_stream *stream, enum fault fault)
{
    msec now = clock_steady();
    start_catching_up(stream, now + RETRY_DELAY);
    if (!is_at_old_host(stream) || fault == FAULT_UNAVAILABLE) {
        stream->give_up_at = NEVER;
        end_refresh(stream, fault == FAULT_NO_ROOM ? fault_errno(fault) : EHOSTUNREACH);
    } else if (!stream->has_text || now >= stream->give_up_at || is_lost(stream)) {
        go_to_next_host(stream, false);
    }
}

static void on_caught_up(struct log_stream *stream, bool host_can_wait)
{
    if (is_at_old_host(stream)) {
        go_to_next_host(stream, true);
        return;
    }
    stream->has_text = true;
    stream->next_request =
        host_can_wait ? stream->created + FOLLOW_DELAY : clock_steady() + RETRY_DELAY;
    end_refresh(stream, 0);
}

static void on_answer(void *context, const struct update *done)
{
    struct log_stream *stream = context;
    wake(stream);
    if (!done || !done->log) {
        on_failure(stream, done ? done->fault : FAULT_UNREACHABLE);
        return;
    }
    int64_t end = log_text_end(&stream->text);
    log_text_add(&stream->text, current_source(stream), &stream->request, done->log);
    if (log_text_end(&stream->text) > end)
        stream->listener.on_text(stream->listener.context);

    int64_t length = (int64_t)g_bytes_get_size(done->log->text);
    stream->backlog = length > 0 ? CLAMP(stream->backlog - length, 0, done->log->remaining) : 0;
    stream->give_up_at = NEVER;
    if (stream->backlog == 0)
        on_caught_up(stream, done->log->start != LOG_START_UNKNOWN);
}

static int64_t size_to_request(const struct log_stream *stream)
{
    if (log_source_lacks_cursor(current_source(stream)))
        return LIMIT_LOG_BYTES;
    return stream->has_text ? LOG_SIZE_ALL : stream->log_size;
}

static void send_request(struct log_stream *stream)
{
    struct mount *mount = stream->mount;
    if (!mount->cluster.link.connected || is_lost(stream)) {
        on_failure(stream, mount->cluster.link.connected ? FAULT_UNREACHABLE : FAULT_UNAVAILABLE);
        return;
    }
    const struct log_source *source = current_source(stream);
    struct fetch_request *request = &stream->request;
    request->cursor = source->cursor;
    request->size = size_to_request(stream);
    request->waits = stream->backlog == 0;
    /* The host may have retired the log before the leader has seen the worker stop or end. */
    request->has_left = stream->is_of_job || is_at_old_host(stream) ||
                        (stream->route.length > 1 && source->recent->len == 0);
    if (stream->backlog == INT64_MAX)
        stream->running_refresh = stream->last_refresh;

    msec now = clock_steady();
    if (is_at_old_host(stream))
        stream->give_up_at = MIN(stream->give_up_at, now + LONGEST_WAIT_FOR_END);
    msec deadline = now + MIN(mount->settings->command_timeout, LONGEST_FETCH);
    backend_call_begin(&stream->call, request->waits ? NEVER : MIN(deadline, stream->give_up_at));
    mount->backend_kind->read_log(mount->backend, stream->call.id, source->supervisor, request);
}

/* The timeout stays set for as long as the stream is in use. */
static void advance(void *context)
{
    struct log_stream *stream = context;
    msec now = clock_steady();
    if (is_refreshing(stream) || stream->listener.has_sleeper(stream->listener.context))
        stream->last_use = now;
    if (now >= stream->last_use + IDLE_TIME) {
        stream->give_up_at = NEVER;
        start_catching_up(stream, 0);
        return;
    }
    if (!stream->call.id && now >= stream->next_request)
        send_request(stream);
    timeout_set(stream->mount->timeouts, &stream->timeout,
                stream->call.id ? stream->last_use + IDLE_TIME : stream->next_request);
}

void log_stream_note_use(struct log_stream *stream)
{
    stream->last_use = clock_steady();
    if (!timeout_is_set(&stream->timeout))
        wake(stream);
}

/* A request that waits proves nothing: a budget may be holding it up, or its host may be down. */
uint64_t log_stream_refresh(struct log_stream *stream)
{
    bool is_asking = stream->call.id && !stream->request.waits;
    if (!is_asking && !is_refreshing(stream))
        start_catching_up(stream, 0);
    wake(stream);
    return ++stream->last_refresh;
}

static void add_to_route(struct log_stream *stream, const char *supervisor)
{
    if (!supervisor)
        return;
    struct log_source *source = g_hash_table_lookup(stream->sources, supervisor);
    if (!source) {
        source = log_source_new(supervisor);
        g_hash_table_insert(stream->sources, source->supervisor, source);
    }
    if (source != g_queue_peek_tail(&stream->route))
        g_queue_push_tail(&stream->route, source);
}

void log_stream_update(struct log_stream *stream, const struct model_topology *topology,
                       const struct model_worker *worker)
{
    stream->log_size = topology->log_size == UNKNOWN ? LIMIT_LOG_BYTES : topology->log_size;
    bool was_at_old_host = is_at_old_host(stream);
    add_to_route(stream, worker->supervisor);
    g_free(stream->stopping_on);
    stream->stopping_on = g_strdup(worker->stopping_on);
    /* Only a request that is made from now on is sure to get the old host's last bytes. */
    if (is_at_old_host(stream) != was_at_old_host) {
        stream->give_up_at = NEVER;
        start_catching_up(stream, 0);
        wake(stream);
    }
}

struct log_stream *log_stream_new(struct mount *mount, const struct log_stream_listener *listener,
                                  const struct model_topology *topology,
                                  const struct model_worker *worker)
{
    struct log_stream *stream = g_new(struct log_stream, 1);
    *stream = (struct log_stream){
        .mount = mount,
        .listener = *listener,
        .text.kept = g_string_new(NULL),
        .is_of_job = topology->job != NULL,
        .created = clock_steady(),
        .sources =
            g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)log_source_free),
        .give_up_at = NEVER,
        .request = { .topology_id = g_strdup(topology->id), .worker = (int)worker->number },
        .call = { .mount = mount, .answer = on_answer, .context = stream },
        .timeout = { .callback = advance, .context = stream },
        .backlog = INT64_MAX,
    };
    add_to_route(stream, worker->previous_supervisor);
    add_to_route(stream, worker->stopping_on);
    log_stream_update(stream, topology, worker);
    return stream;
}

void log_stream_free(struct log_stream *stream)
{
    backend_call_abandon(&stream->call);
    timeout_cancel(&stream->timeout);
    g_queue_clear(&stream->route);
    g_hash_table_unref(stream->sources);
    g_string_free(stream->text.kept, true);
    g_free(stream->request.topology_id);
    g_free(stream->stopping_on);
    g_free(stream);
}

struct log_text *log_stream_text(struct log_stream *stream)
{
    return &stream->text;
}

int64_t log_stream_size(const struct log_stream *stream)
{
    return stream->log_size;
}
