#include "config.h"

#include "../backend_call.h"
#include "../fs/attributes.h"

#include <errno.h>

static void on_answer(void *context, const struct update *done)
{
    struct handle *handle = context;
    enum fault fault = done ? done->fault : FAULT_UNREACHABLE;
    if (fault == FAULT_NONE) {
        g_string_assign(handle->text, done->details);
        handle_note_text(handle);
        handle->node->size = (uint32_t)handle->text->len;
        handle->mtime = handle->node->mtime;
    }
    bool has_own_errno = fault == FAULT_NONE || fault == FAULT_DENIED || fault == FAULT_NOT_FOUND;
    handle_set_result(handle, has_own_errno ? fault_errno(fault) : EHOSTUNREACH);
}

/* A topology's configuration seldom changes, so a handle keeps the text that it got. */
static void fetch_config(struct handle *handle)
{
    struct mount *mount = handle->mount;
    struct backend_call *call = handle->data;
    if (handle->result_pending || handle->text->len > 0)
        return;
    if (handle->node->gone) {
        handle_set_result(handle, ENOENT);
        return;
    }
    const struct model_topology *topology = handle->node->parent->data;
    msec deadline = clock_steady() + mount->settings->command_timeout;
    handle->result_pending = true;
    backend_call_begin(call, deadline);
    mount->backend_kind->read_config(mount->backend, call->id, topology->id, deadline);
}

static int open_config(struct handle *handle)
{
    struct backend_call call = { handle->mount, on_answer, .context = handle };
    handle->data = g_memdup2(&call, sizeof call);
    return 0;
}

static void read_config(struct handle *handle, fuse_req_t request, size_t size, off_t offset)
{
    fetch_config(handle);
    handle_note_read(handle, handle->text->len, size, offset);
    handle_read_result(handle, request, size, offset);
}

static void close_config(struct handle *handle)
{
    backend_call_abandon(handle->data);
    g_free(handle->data);
}

const struct node_ops config_file = {
    .stat = attributes_reply_fetched,
    .open = open_config,
    .fetch = fetch_config,
    .read = read_config,
    .close = close_config,
};
