#include "logs.h"

#include "../backend_call.h"
#include "../fs/attributes.h"
#include "../inotify/notify.h"

#include "topofs/base/each.h"

#include <errno.h>
#include <inttypes.h>

/* Short, because `grep -r` waits this long for each worker on a host that is down. */
#define LONGEST_FETCH (5 * SECOND)

static const struct model_worker *find_worker(const struct model_topology *topology,
                                              const char *name)
{
    int64_t number = g_ascii_strtoll(name, NULL, 10);
    EACH (const struct model_worker, worker, topology->workers) {
        if (worker->number == number)
            return worker;
    }
    return NULL;
}

struct log_reader {
    struct backend_call call;
    bool is_fetched; /* the text for the next read is here, or has been requested */
};

static void on_log(void *context, const struct update *done)
{
    struct handle *handle = context;
    g_string_truncate(handle->text, 0);
    if (done && done->log) {
        size_t length = 0;
        const char *bytes = g_bytes_get_data(done->log, &length);
        g_string_append_len(handle->text, bytes, (gssize)length);
    }
    bool silent = !done || done->fault == FAULT_INTERRUPTED;
    handle_set_result(handle, silent ? EHOSTUNREACH : fault_errno(done->fault));
}

static void fetch(struct handle *handle)
{
    struct mount *mount = handle->mount;
    const struct node *node = handle->node;
    struct log_reader *reader = handle->data;
    if (reader->is_fetched)
        return;
    reader->is_fetched = true;
    handle_note_text(handle);
    if (node->gone) {
        handle_set_result(handle, ENOENT);
        return;
    }
    const struct model_topology *topology = node->parent->parent->data;
    const struct model_worker *worker = find_worker(topology, node->name);
    if (!mount->cluster.link.connected || !worker->supervisor) {
        handle_set_result(handle, EHOSTUNREACH);
        return;
    }
    struct log_request request = { topology->id, (int)worker->number, worker->supervisor };
    struct backend_call *call = &reader->call;
    msec deadline = clock_steady() + MIN(mount->settings->command_timeout, LONGEST_FETCH);
    handle->result_pending = true;
    backend_call_begin(call, deadline);
    mount->backend_kind->read_log(mount->backend, call->id, &request, deadline);
}

static int open_log(struct handle *handle)
{
    struct log_reader *reader = handle->data = g_new0(struct log_reader, 1);
    reader->call =
        (struct backend_call){ .mount = handle->mount, .answer = on_log, .context = handle };
    return 0;
}

static void read_log(struct handle *handle, fuse_req_t request, size_t size, off_t offset)
{
    struct log_reader *reader = handle->data;
    if (!handle->result_pending && handle_starts_again(handle, handle->text->len, size, offset))
        reader->is_fetched = false;
    fetch(handle);
    handle->was_read = true;
    handle_read_result(handle, request, size, offset);
}

/* If the log has not been fetched, the size is at least 1, so that tools read and see any error. */
static void reply_size(fuse_req_t request, struct node *node, const GString *log)
{
    size_t size = log ? log->len : MAX(node->size, 1);
    attributes_reply(request, node, &(struct stat_answer){ .size = size, .mtime = node->mtime });
}

static void answer_stat(struct deferred_request *stat, int error)
{
    reply_size(stat->request, stat->handle->node, error ? NULL : stat->handle->text);
}

/* Fetches the log only for a caller that has it open, as tail has. `ls -l` waits for no host. */
static void stat_log(fuse_req_t request, struct node *node, struct handle *open)
{
    if (!open) {
        reply_size(request, node, NULL);
        return;
    }
    fetch(open);
    handle_await_result(&(struct deferred_request){ open, request, .answer = answer_stat });
}

static void close_log(struct handle *handle)
{
    backend_call_abandon(&((struct log_reader *)handle->data)->call);
    g_free(handle->data);
}

static const struct node_ops log_file = {
    .stat = stat_log,
    .open = open_log,
    .fetch = fetch,
    .read = read_log,
    .close = close_log,
};

static const struct node_type log_type = {
    .mode = S_IFREG | 0440,
    .ops = &log_file,
    .may_be_empty = true,
};

void logs_update(struct mount *mount, const struct node *folder)
{
    const struct model_topology *topology = folder->data;
    struct node *logs = node_child(folder, "logs");
    if (!logs)
        return;
    EACH (const struct model_worker, worker, topology->workers) {
        g_autofree char *name = g_strdup_printf("%" PRId64, worker->number);
        if (!node_child(logs, name))
            notify_add_node(mount, logs, name, &log_type);
    }
    if ((unsigned)g_tree_nnodes(logs->children) == topology->workers->len)
        return;
    g_autoptr(GPtrArray) files = node_children(logs);
    EACH (struct node, file, files) {
        if (!find_worker(topology, file->name))
            notify_remove_node(mount, file);
    }
}
