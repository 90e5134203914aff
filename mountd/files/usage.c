#include "usage.h"

#include "../backend_call.h"
#include "../fs/attributes.h"

#include "topofs/base/each.h"

#define PATIENCE SECOND
/* The back end asks one host after another. */
#define PATIENCE_FOR_HOST ((msec)10)

struct usage_call {
    struct backend_call call;
    struct handle *handle;
    char supervisor[];
};

struct usage_reader {
    GHashTable *calls;   /* by supervisor */
    GHashTable *answers; /* for view_usage */
    guint unanswered;
};

static void render(struct handle *handle)
{
    const struct usage_reader *reader = handle->data;
    struct node *node = handle->node;
    if (node->gone) {
        handle_set_result(handle, ENOENT);
        return;
    }
    struct view view = node_view(handle->mount, node->parent);
    view_usage(g_string_truncate(handle->text, 0), &view, reader->answers);
    handle_note_text(handle);
    node->size = (uint32_t)handle->text->len;
    node->mtime = handle->mtime = clock_wall();
    handle_set_result(handle, 0);
}

static void on_answer(void *context, const struct update *done)
{
    struct usage_call *call = context;
    struct usage_reader *reader = call->handle->data;
    if (done && done->log)
        g_hash_table_insert(reader->answers, call->supervisor, g_array_ref(done->log->usage));
    if (--reader->unanswered == 0)
        render(call->handle);
}

static void add_call(struct handle *handle, const char *supervisor)
{
    struct usage_reader *reader = handle->data;
    if (g_hash_table_contains(reader->calls, supervisor))
        return;
    size_t size = strlen(supervisor) + 1;
    struct usage_call *call = g_malloc(sizeof *call + size);
    call->call = (struct backend_call){ handle->mount, on_answer, .context = call };
    call->handle = handle;
    memcpy(call->supervisor, supervisor, size);
    g_hash_table_insert(reader->calls, call->supervisor, call);
}

static void add_calls(struct handle *handle)
{
    struct view view = node_view(handle->mount, handle->node->parent);
    if (view.topology) {
        EACH (const struct model_worker, worker, view.topology->workers) {
            if (!worker->has_no_slot)
                add_call(handle, worker->supervisor);
        }
    } else if (view.supervisor->used_slots->len > 0) {
        add_call(handle, view.supervisor->id);
    }
}

static void fetch_usage(struct handle *handle)
{
    struct mount *mount = handle->mount;
    struct usage_reader *reader = handle->data;
    g_hash_table_remove_all(reader->answers);
    g_hash_table_remove_all(reader->calls);
    if (!handle->node->gone && mount->cluster.link.connected)
        add_calls(handle);

    handle->result_pending = true;
    reader->unanswered = g_hash_table_size(reader->calls);
    msec deadline = clock_steady() + PATIENCE + PATIENCE_FOR_HOST * reader->unanswered;
    EACH_VALUE (struct usage_call, call, reader->calls) {
        backend_call_begin(&call->call, deadline);
        mount->backend_kind->read_log(mount->backend, call->call.id, call->supervisor,
                                      &(struct fetch_request){ .is_usage = true });
    }
    if (reader->unanswered == 0)
        render(handle);
}

static void free_call(void *item)
{
    struct usage_call *call = item;
    backend_call_abandon(&call->call);
    g_free(call);
}

static int open_usage(struct handle *handle)
{
    struct usage_reader *reader = handle->data = g_new0(struct usage_reader, 1);
    reader->calls = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_call);
    reader->answers =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_array_unref);
    return 0;
}

static void read_usage(struct handle *handle, fuse_req_t request, size_t size, off_t offset)
{
    if (handle_starts_again(handle, handle->text->len, size, offset) && !handle->result_pending)
        fetch_usage(handle);
    else
        handle_note_read(handle, handle->text->len, size, offset);
    handle_read_result(handle, request, size, offset);
}

static void close_usage(struct handle *handle)
{
    struct usage_reader *reader = handle->data;
    g_hash_table_unref(reader->answers);
    g_hash_table_unref(reader->calls);
    g_free(reader);
}

const struct node_ops usage_file = {
    .stat = attributes_reply_fetched,
    .open = open_usage,
    .fetch = fetch_usage,
    .read = read_usage,
    .close = close_usage,
};
