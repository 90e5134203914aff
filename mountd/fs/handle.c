#include "handle.h"

#include "../timeout.h"
#include "snapshot.h"

#include <errno.h>
#include <poll.h>

/* tar checks the size once more after its last read, and tail reads again. */
#define IN_USE_AFTER_END SECOND

struct parked {
    struct pending pending;
    int error;
    struct alarm alarm;
};

struct handle *handle_open_idle(struct mount *mount, struct node *node)
{
    struct handle *handle = g_new(struct handle, 1);
    *handle = (struct handle){ .mount = mount, .node = node_ref(node), .link.data = handle };
    g_queue_push_tail_link(&mount->handles, &handle->link);
    return handle;
}

bool handle_is_idle(const struct handle *handle)
{
    return !handle->text;
}

int handle_open(struct mount *mount, struct node *node, const struct fuse_ctx *caller, int flags,
                struct handle **opened)
{
    struct handle *handle = handle_open_idle(mount, node);
    handle->user = caller->uid;
    handle->thread = caller->pid;
    handle->flags = flags;
    handle->text = g_string_new(NULL);
    handle_note_text(handle);
    node->handles = g_list_prepend(node->handles, handle);

    int error = node->type->behaviour->open ? node->type->behaviour->open(handle) : 0;
    if (error)
        handle_close(handle);
    else
        *opened = handle;
    return error;
}

static void unpark(void *context)
{
    g_autofree struct parked *parked = context;
    struct handle *handle = parked->pending.handle;
    handle->parked = g_slist_remove(handle->parked, parked);
    alarm_cancel(&parked->alarm);
    parked->pending.answer(&parked->pending, parked->error);
}

void handle_close(struct handle *handle)
{
    struct node *node = handle->node;
    /* The answer to a parked open closes its handle too. */
    if (handle->closing)
        return;
    handle->closing = true;
    if (!handle_is_idle(handle)) {
        /* When the daemon is stopping, or another thread's stat() of its path is waiting. */
        handle_decide(handle, ENOTCONN);
        while (handle->parked)
            unpark(handle->parked->data);
        if (node->type->behaviour->close)
            node->type->behaviour->close(handle);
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
    return handle->snapshot ? snapshot_length(handle->snapshot) : handle->text->len;
}

void handle_note_text(struct handle *handle)
{
    handle->mtime = handle->node->mtime;
    handle->changed = false;
    handle->finished = NEVER;
    handle->kept_rereads = 0;
}

bool handle_is_in_use(const struct handle *handle)
{
    return handle->finished == NEVER || clock_steady() - handle->finished < IN_USE_AFTER_END;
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
 * All that must be one text. A reader that wants a new one has asked for more than there was.
 */
void handle_note_read(struct handle *handle, size_t length, size_t size, off_t offset)
{
    size_t end = (size_t)offset + size;
    if (end > length)
        handle->kept_rereads = 0;
    else if (end == length && handle->finished == NEVER)
        handle->kept_rereads = offset == 0 ? 1 : 2;
    if (end >= length || handle->finished != NEVER)
        handle->finished = clock_steady();
    handle->was_read = true;
}

void handle_reply_text(fuse_req_t request, const GString *text, size_t size, off_t offset)
{
    size_t start = MIN((size_t)offset, text->len);
    fuse_reply_buf(request, text->str + start, MIN(size, text->len - start));
}

/* libfuse calls this holding the request's lock, so the answer has to come from the loop. */
static void on_interrupt(G_GNUC_UNUSED fuse_req_t request, void *context)
{
    struct parked *parked = context;
    alarm_set(parked->pending.handle->mount->alarms, &parked->alarm, 0);
}

void handle_await(const struct pending *pending)
{
    struct handle *handle = pending->handle;
    struct mount *mount = handle->mount;
    struct parked *parked = g_new(struct parked, 1);
    *parked = (struct parked){
        .pending = *pending,
        .error = handle->undecided ? EINTR : handle->error,
        .alarm = { .ring = unpark, .context = parked },
    };
    handle->parked = g_slist_prepend(handle->parked, parked);
    if (!handle->undecided) {
        unpark(parked);
        return;
    }
    if (mount->longest_request != NEVER)
        alarm_set(mount->alarms, &parked->alarm, clock_steady() + mount->longest_request);
    /* A parked request that does not answer INTERRUPT ignores even SIGKILL. */
    fuse_req_interrupt_func(pending->request, on_interrupt, parked);
}

static void answer_read(struct pending *read, int error)
{
    struct handle *handle = read->handle;
    if (error) {
        fuse_reply_err(read->request, error);
        return;
    }
    handle_note_read(handle, handle->text->len, read->size, read->offset);
    handle_reply_text(read->request, handle->text, read->size, read->offset);
}

void handle_read_decided(struct handle *handle, fuse_req_t request, size_t size, off_t offset)
{
    handle_await(&(struct pending){ handle, request, answer_read, .size = size, .offset = offset });
}

static void wake(struct handle *handle)
{
    if (handle->poll)
        fuse_lowlevel_notify_poll(handle->poll);
    g_clear_pointer(&handle->poll, fuse_pollhandle_destroy);
}

void handle_decide(struct handle *handle, int error)
{
    handle->undecided = false;
    handle->error = error;
    /* From the loop, since an answer may close the handle. */
    for (const GSList *link = handle->parked; link; link = link->next) {
        struct parked *parked = link->data;
        parked->error = error;
        alarm_set(handle->mount->alarms, &parked->alarm, 0);
    }
    wake(handle);
}

unsigned handle_poll(struct handle *handle, struct fuse_pollhandle *poll)
{
    handle->was_polled = true;
    if (poll) {
        g_clear_pointer(&handle->poll, fuse_pollhandle_destroy);
        handle->poll = poll;
    }
    /* As in sysfs, where select() hears of a change through POLLERR and POLLPRI. */
    return (handle->undecided ? 0 : POLLIN | POLLOUT) | (handle->changed ? POLLPRI | POLLERR : 0);
}

void handles_wake(const struct node *node)
{
    for (GList *link = node->handles; link; link = link->next) {
        struct handle *handle = link->data;
        handle->changed = true;
        wake(handle);
    }
}
