#include "handle.h"

#include "../timeout.h"
#include "snapshot.h"

#include <errno.h>
#include <poll.h>

/* How long a text stays in use after its last read: tar checks the size again, and tail rereads. */
#define IN_USE_AFTER_END SECOND

struct blocked_request {
    struct deferred_request deferred;
    int error;
    struct timeout timeout;
};

struct handle *handle_open_dummy(struct mount *mount, struct node *node)
{
    struct handle *handle = g_new(struct handle, 1);
    *handle = (struct handle){ .mount = mount, .node = node_ref(node), .link.data = handle };
    g_queue_push_tail_link(&mount->handles, &handle->link);
    return handle;
}

bool handle_is_dummy(const struct handle *handle)
{
    return !handle->text;
}

int handle_open(struct mount *mount, struct node *node, const struct fuse_ctx *caller, int flags,
                struct handle **opened)
{
    struct handle *handle = handle_open_dummy(mount, node);
    handle->user = caller->uid;
    handle->thread = caller->pid;
    handle->flags = flags;
    handle->text = g_string_new(NULL);
    handle_note_text(handle);
    node->handles = g_list_prepend(node->handles, handle);

    int error = node->type->ops->open ? node->type->ops->open(handle) : 0;
    if (error)
        handle_close(handle);
    else
        *opened = handle;
    return error;
}

static void unblock(void *context)
{
    g_autofree struct blocked_request *blocked = context;
    struct handle *handle = blocked->deferred.handle;
    handle->blocked = g_slist_remove(handle->blocked, blocked);
    timeout_cancel(&blocked->timeout);
    blocked->deferred.answer(&blocked->deferred, blocked->error);
}

void handle_close(struct handle *handle)
{
    struct node *node = handle->node;
    /* Answering a blocked open below calls this function again. */
    if (handle->closing)
        return;
    handle->closing = true;
    if (!handle_is_dummy(handle)) {
        /*
         * Requests are still blocked if the daemon is stopping, or if another thread's stat() of
         * the path is waiting on this handle.
         */
        handle_set_result(handle, ENOTCONN);
        while (handle->blocked)
            unblock(handle->blocked->data);
        if (node->type->ops->close)
            node->type->ops->close(handle);
        node->handles = g_list_remove(node->handles, handle);
        snapshot_release(handle);
        g_string_free(handle->text, true);
    }
    g_queue_unlink(&handle->mount->handles, &handle->link);
    node_unref(handle->mount, node);
    g_free(handle);
}

size_t handle_length(const struct handle *handle)
{
    if (handle->grown_length > 0)
        return handle->grown_length;
    return handle->snapshot ? snapshot_length(handle->snapshot) : handle->text->len;
}

void handle_note_caller(struct handle *handle, const struct fuse_ctx *caller)
{
    if (handle->thread != caller->pid)
        handle->process = 0;
    handle->thread = caller->pid;
}

void handle_note_text(struct handle *handle)
{
    handle->mtime = handle->node->mtime;
    handle->changed = false;
    handle->reached_end = NEVER;
    handle->kept_rereads = 0;
}

bool handle_is_in_use(const struct handle *handle)
{
    return handle->reached_end == NEVER || clock_steady() - handle->reached_end < IN_USE_AFTER_END;
}

bool handle_starts_again(struct handle *handle, size_t length, size_t size, off_t offset)
{
    if (offset != 0 || !handle->was_read)
        return false;
    bool is_kept = handle->kept_rereads > 0 && size <= length && !handle->was_polled &&
                   handle_is_in_use(handle);
    handle->kept_rereads -= is_kept;
    return !is_kept;
}

/*
 * GNU tail reads exactly up to the size, goes back block by block, and then reads forward from 0.
 * All of those reads must see one text, so `kept_rereads` counts the reads at offset 0 that will
 * not get a new one. A reader that does want a new text has first asked for more bytes than there
 * were.
 */
void handle_note_read(struct handle *handle, size_t length, size_t size, off_t offset)
{
    size_t end = (size_t)offset + size;
    if (end > length)
        handle->kept_rereads = 0;
    else if (end == length && handle->reached_end == NEVER)
        handle->kept_rereads = offset == 0 ? 1 : 2;
    if (end >= length || handle->reached_end != NEVER)
        handle->reached_end = clock_steady();
    handle->was_read = true;
}

void handle_reply_text(fuse_req_t request, const GString *text, size_t size, off_t offset)
{
    size_t start = MIN((size_t)offset, text->len);
    fuse_reply_buf(request, text->str + start, MIN(size, text->len - start));
}

/* libfuse holds the request's lock while it calls this, so the loop has to send the answer. */
static void on_interrupt(G_GNUC_UNUSED fuse_req_t request, void *context)
{
    struct blocked_request *blocked = context;
    timeout_set(blocked->deferred.handle->mount->timeouts, &blocked->timeout, 0);
}

void handle_await_result(const struct deferred_request *deferred)
{
    struct handle *handle = deferred->handle;
    struct mount *mount = handle->mount;
    struct blocked_request *blocked = g_new(struct blocked_request, 1);
    *blocked = (struct blocked_request){
        .deferred = *deferred,
        .error = handle->result_pending ? EINTR : handle->error,
        .timeout = { .callback = unblock, .context = blocked },
    };
    handle->blocked = g_slist_prepend(handle->blocked, blocked);
    if (!handle->result_pending) {
        unblock(blocked);
        return;
    }
    if (mount->longest_request != NEVER)
        timeout_set(mount->timeouts, &blocked->timeout, clock_steady() + mount->longest_request);
    /* A blocked request that does not answer INTERRUPT makes its caller ignore even SIGKILL. */
    fuse_req_interrupt_func(deferred->request, on_interrupt, blocked);
}

static void answer_read(struct deferred_request *read, int error)
{
    struct handle *handle = read->handle;
    if (error) {
        fuse_reply_err(read->request, error);
        return;
    }
    handle_note_read(handle, handle->text->len, read->size, read->offset);
    handle_reply_text(read->request, handle->text, read->size, read->offset);
}

void handle_read_result(struct handle *handle, fuse_req_t request, size_t size, off_t offset)
{
    handle_await_result(
        &(struct deferred_request){ handle, request, answer_read, .size = size, .offset = offset });
}

static void wake_poll(struct handle *handle)
{
    if (handle->poll)
        fuse_lowlevel_notify_poll(handle->poll);
    g_clear_pointer(&handle->poll, fuse_pollhandle_destroy);
}

void handle_set_result(struct handle *handle, int error)
{
    handle->result_pending = false;
    handle->error = error;
    /* Let the loop send the answers, because an answer may close the handle. */
    for (const GSList *link = handle->blocked; link; link = link->next) {
        struct blocked_request *blocked = link->data;
        blocked->error = error;
        timeout_set(handle->mount->timeouts, &blocked->timeout, 0);
    }
    wake_poll(handle);
}

unsigned handle_poll(struct handle *handle, struct fuse_pollhandle *poll)
{
    handle->was_polled = true;
    if (poll) {
        g_clear_pointer(&handle->poll, fuse_pollhandle_destroy);
        handle->poll = poll;
    }
    /* A change is POLLPRI and POLLERR, as in sysfs, so that select() sees it too. */
    return (handle->result_pending ? 0 : POLLIN | POLLOUT) |
           (handle->changed ? POLLPRI | POLLERR : 0);
}

void handle_wake_all(const struct node *node)
{
    for (GList *link = node->handles; link; link = link->next) {
        struct handle *handle = link->data;
        handle->changed = true;
        wake_poll(handle);
    }
}
