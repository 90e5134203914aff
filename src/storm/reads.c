#include "reads.h"

#include "topofs/base/files.h"
#include "topofs/base/log.h"
#include "topofs/transfer/transfer.h"
#include "wire/conf.h"

#include <sys/mman.h>

/* Under the time for which the mount waits, so that the log can name the cause. */
#define LOGVIEWER_TIMEOUT (4 * SECOND)

enum {
    MOST_RUNNING_READS = 16,
    /* The logviewer may cut a character at the start of the page, and then replaces its bytes. */
    CUT_CHARACTER_BYTES = 3,
};

struct storm_read {
    struct storm_call call;
    struct storm_reads *reads;
    char *subject; /* what a warning calls it */
    char *target;  /* a topology's id, or a log's URL */
    struct update *done;
};

void storm_reads_init(struct storm_reads *reads, const struct storm_access *access,
                      struct storm_follower *follower)
{
    reads->follower = follower;
    reads->logged_failures = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    storm_calls_init(&reads->calls, access, MOST_RUNNING_READS);
}

void storm_reads_clear(struct storm_reads *reads)
{
    storm_calls_clear(&reads->calls);
    g_hash_table_unref(reads->logged_failures);
}

static void fetch_config(struct storm_call *call)
{
    struct storm_read *read = (struct storm_read *)call;
    SCOPED(nimbus_reply) *reply =
        nimbus_get(&call->session, nimbus_request_new(NIMBUS_GET_CONF, read->target), &call->error);
    if (reply)
        read->done->details = storm_conf_describe(reply->text, &call->error);
}

static GBytes *read_tail(int file, GError **error)
{
    g_autoptr(GMappedFile) mapped = g_mapped_file_new_from_fd(file, false, error);
    if (!mapped)
        return NULL;
    size_t length = g_mapped_file_get_length(mapped);
    size_t kept = MIN(length, LIMIT_LOG_BYTES);
    return g_bytes_new(kept ? g_mapped_file_get_contents(mapped) + length - kept : NULL, kept);
}

static void fetch_log(struct storm_call *call)
{
    struct storm_read *read = (struct storm_read *)call;
    AUTO_CLOSE int file = memfd_create("log", MFD_CLOEXEC);
    const struct transfer_job job = { .kind = TRANSFER_READ_LOG_PAGE,
                                      .settings = call->session.access->settings,
                                      .stall_timeout = LOGVIEWER_TIMEOUT,
                                      .url = read->target,
                                      .file = file };
    if (file < 0)
        fail_errno(&call->error, "cannot make a file for it");
    else
        transfer_run(&job, mailbox_fd(call->session.cancel), &call->error);
    /* A worker that has yet to start has no log. */
    if (fault_of(call->error) == FAULT_NOT_FOUND)
        g_clear_error(&call->error);
    GBytes *text = call->error ? NULL : read_tail(file, &call->error);
    if (text)
        read->done->log = g_memdup2(&(struct fetch_answer){ LOG_START_UNKNOWN, .text = text },
                                    sizeof(struct fetch_answer));
}

/* A reader gets only an errno, so the cause goes to the log. */
static void finish(struct storm_call *call)
{
    struct storm_read *read = (struct storm_read *)call;
    GHashTable *logged = read->reads->logged_failures;
    enum fault fault = fault_of(call->error);
    if (!call->error)
        g_hash_table_remove(logged, read->subject);
    else if (fault != FAULT_INTERRUPTED && g_hash_table_add(logged, g_strdup(read->subject)))
        log_warning("cannot read %s: %s", read->subject, call->error->message);
    /* To the mount, FAULT_UNAVAILABLE would mean that its own connection is down. */
    read->done->fault = fault == FAULT_UNAVAILABLE ? FAULT_UNREACHABLE : fault;
    mailbox_post(read->reads->follower->updates, read->done);
    g_clear_error(&call->error);
    g_free(read->subject);
    g_free(read->target);
    g_free(read);
}

static void start(struct storm_reads *reads, struct storm_read read, msec deadline)
{
    read.call.finish = finish;
    read.reads = reads;
    read.done = update_new_done(read.call.id, FAULT_NONE, NULL);
    storm_calls_start(&reads->calls, g_memdup2(&read, sizeof read), deadline);
}

void storm_reads_start_config(struct storm_reads *reads, uint64_t call_id, const char *topology_id,
                              msec deadline)
{
    start(reads,
          (struct storm_read){ .call = { fetch_config, .id = call_id },
                               .subject = g_strdup("a topology's config"),
                               .target = g_strdup(topology_id) },
          deadline);
}

static char *log_url(const struct storm_worker *worker, int port)
{
    g_autofree char *file =
        g_strdup_printf("%s/%d/worker.log", worker->topology->id, worker->placement->port);
    /* The logviewer decodes the name again, after its web server has. */
    g_autofree char *once = g_uri_escape_string(file, "/", false);
    g_autofree char *twice = g_uri_escape_string(once, "/", false);
    g_autofree char *query =
        g_strdup_printf("file=%s&length=%d", twice, LIMIT_LOG_BYTES + CUT_CHARACTER_BYTES);
    return g_uri_join(G_URI_FLAGS_ENCODED, "http", NULL, worker->placement->host, port,
                      "/api/v1/log", query, NULL);
}

void storm_reads_start_log(struct storm_reads *reads, uint64_t call_id, const char *supervisor,
                           const struct fetch_request *request)
{
    const struct storm_mirror *mirror = reads->follower->mirror;
    const struct storm_topology *topology =
        g_hash_table_lookup(mirror->topologies, request->topology_id);
    const struct storm_worker *worker = topology && (guint)request->worker < topology->workers->len
                                            ? topology->workers->pdata[request->worker]
                                            : NULL;
    /* A log belongs to a slot, and we do not keep those that a worker has left. */
    if (!worker || !worker->placement->host || !host_is_valid(worker->placement->host) ||
        !g_str_equal(storm_mirror_supervisor_of(mirror, worker)->name, supervisor)) {
        mailbox_post(reads->follower->updates, update_new_done(call_id, FAULT_UNREACHABLE, NULL));
        return;
    }
    start(reads,
          (struct storm_read){ .call = { fetch_log, .id = call_id },
                               .subject = g_strdup_printf(
                                   "logs on %s, which need Storm's logviewer at logviewer-port",
                                   worker->placement->host),
                               .target = log_url(worker, mirror->settings->logviewer_port) },
          NEVER);
}
