#include "log_file.h"

#include "../fs/attributes.h"
#include "../fs/operations.h"
#include "../fs/snapshot.h"
#include "log_stream.h"

#include "topofs/base/each.h"

#include <errno.h>
#include <fcntl.h>

/* A reader such as `cat` asks for the size just before it reads. That must not move its end. */
#define FIRST_READ_DELAY (SECOND / 2)

enum {
    /* How far a reader may fall behind the stream: what a host can send between two looks by tail.
     */
    LONGEST_LAG = 2 * MIB,
    READERS_PER_MSEC = 2,
};

/* All but `shift` are offsets in the handle's file. */
struct log_view {
    uint64_t refresh; /* the number of the one that it last asked for */
    bool has_begun;
    off_t snapshot_start;
    off_t snapshot_end;
    int64_t shift; /* past the snapshot, an offset plus this is a position in the stream */
    off_t next;    /* where the last read ended */
    bool is_in_mid_line;
    /*
     * Reads stop here. It moves on only when the reader asks for the size, or reads again after it
     * has been told of the end. So `cat` ends, however fast the worker writes.
     */
    off_t end;
    bool saw_end;
    /*
     * The kernel splits a long read(), and asks on after each full part. An empty answer to that
     * does not reach the reader, which gets the parts before it.
     */
    bool may_be_in_mid_read;
    msec last_read;  /* that gave any bytes */
    msec first_stat; /* or 0 */
};

const struct model_worker *log_file_worker(const struct node *file,
                                           const struct model_topology *topology)
{
    int64_t number = g_ascii_strtoll(file->name, NULL, 10);
    EACH (const struct model_worker, worker, topology->workers) {
        if (worker->number == number)
            return worker;
    }
    return NULL;
}

static void extend(struct handle *handle)
{
    struct log_view *view = handle->data;
    view->end = log_text_end(log_stream_text(handle->node->data)) - view->shift;
    handle->grown_length = MAX(handle->grown_length, (size_t)view->end);
    view->saw_end = false;
    handle->changed = false;
    handle->mtime = handle->node->mtime;
}

/*
 * tail sleeps only when it finds nothing new. In a crowd it would always find something, and the
 * crowd would keep the mount busy for ever. So the more readers, the longer each pauses.
 */
static void extend_after_pause(struct handle *handle)
{
    const struct log_view *view = handle->data;
    msec pause = (msec)g_list_length(handle->node->handles) / READERS_PER_MSEC;
    if (clock_steady() - view->last_read >= pause)
        extend(handle);
}

/* Puts the stream's last `log-size` bytes at `offset`. Unless that is 0, a marker comes first. */
static int take_snapshot(struct handle *handle, off_t offset)
{
    struct log_view *view = handle->data;
    struct log_stream *stream = handle->node->data;
    const struct log_text *text = log_stream_text(stream);
    size_t length = MIN(text->kept->len, (size_t)log_stream_size(stream));
    const char *bytes = text->kept->str + text->kept->len - length;

    GString *snapshot = g_string_new(offset > 0 && view->is_in_mid_line ? "\n" : "");
    if (offset > 0) {
        log_text_mark(snapshot, "some output is missing here: this reader fell behind");
        log_text_append_lines(snapshot, bytes, length);
    } else {
        g_string_append_len(snapshot, bytes, (gssize)length);
    }
    off_t end = offset + (off_t)snapshot->len;
    int error = snapshot_of_text(handle, snapshot);
    if (error)
        return error;
    *view = (struct log_view){ .has_begun = true,
                               .snapshot_start = offset,
                               .snapshot_end = end,
                               .shift = log_text_end(text) - end,
                               .next = offset };
    if (offset == 0)
        handle->grown_length = 0;
    extend(handle);
    handle->node->size = (uint32_t)length;
    return 0;
}

static bool has_offset(const struct handle *handle, off_t offset)
{
    const struct log_view *view = handle->data;
    if (offset < view->snapshot_end)
        return handle->snapshot && offset >= view->snapshot_start;
    return offset + view->shift >= log_stream_text(handle->node->data)->start;
}

static int begin(struct handle *handle)
{
    const struct log_view *view = handle->data;
    handle_note_text(handle);
    if (!view->has_begun || !has_offset(handle, 0))
        return take_snapshot(handle, 0);
    extend(handle);
    return 0;
}

static void on_refresh(void *context, uint64_t number, int error)
{
    const struct node *node = context;
    for (const GList *link = node->handles; link; link = link->next) {
        struct handle *handle = link->data;
        const struct log_view *view = handle->data;
        if (handle->result_pending && view->refresh <= number)
            handle_set_result(handle, error ? error : begin(handle));
    }
}

/* The stream keeps what a new reader would start with, and what the others have yet to read. */
static void on_text(void *context)
{
    struct node *node = context;
    struct log_text *text = log_stream_text(node->data);
    int64_t end = log_text_end(text);
    int64_t needed = end - log_stream_size(node->data);
    bool is_followed = false;
    for (const GList *link = node->handles; link; link = link->next) {
        const struct handle *handle = link->data;
        const struct log_view *view = handle->data;
        int64_t position = (handle->snapshot ? view->snapshot_end : view->next) + view->shift;
        is_followed |= view->has_begun;
        if (view->has_begun && position >= text->start)
            needed = MIN(needed, MAX(position, end - LONGEST_LAG));
    }
    log_text_trim(text, needed);
    if (is_followed) {
        node->mtime = clock_wall();
        handle_wake_all(node);
    }
}

static bool has_sleeper(void *context)
{
    const struct node *node = context;
    for (const GList *link = node->handles; link; link = link->next) {
        if (((const struct handle *)link->data)->poll)
            return true;
    }
    return false;
}

static void refresh(struct handle *handle)
{
    struct node *node = handle->node;
    struct log_view *view = handle->data;
    if (node->gone) {
        handle_set_result(handle, ENOENT);
        return;
    }
    const struct model_topology *topology = node->parent->parent->data;
    const struct model_worker *worker = node->data ? NULL : log_file_worker(node, topology);
    const struct log_stream_listener listener = { node, on_text, on_refresh, has_sleeper };
    if (worker)
        node->data = log_stream_new(handle->mount, &listener, topology, worker);
    handle->result_pending = true;
    if (node->data)
        view->refresh = log_stream_refresh(node->data);
    else
        handle_set_result(handle, EHOSTUNREACH);
}

/* `tail -F` keeps opening the log that it follows, only to see that it is still the same file. */
static bool is_check_by_follower(const struct handle *handle)
{
    for (const GList *link = handle->node->handles; link; link = link->next) {
        const struct handle *other = link->data;
        const struct log_view *view = other->data;
        if (other->thread == handle->thread && view->has_begun && other->was_read)
            return handle->flags & O_NONBLOCK;
    }
    return false;
}

static void fetch_log(struct handle *handle)
{
    if (is_check_by_follower(handle))
        handle_set_result(handle, begin(handle));
    else
        refresh(handle);
}

static int open_log(struct handle *handle)
{
    handle->data = g_new0(struct log_view, 1);
    return 0;
}

static void append_range(GString *out, const GString *from, int64_t start, int64_t end)
{
    g_string_append_len(out, from->str + start, end - start);
}

/* Stops short where the stream no longer has what follows the snapshot. */
static GString *read_range(struct handle *handle, off_t offset, off_t end)
{
    const struct log_view *view = handle->data;
    const struct log_text *text = log_stream_text(handle->node->data);
    GString *out = g_string_new(NULL);
    if (offset < MIN(end, view->snapshot_end))
        append_range(out, snapshot_text(handle->snapshot, 0), offset - view->snapshot_start,
                     MIN(end, view->snapshot_end) - view->snapshot_start);
    offset += (off_t)out->len;
    if (offset < end && has_offset(handle, offset))
        append_range(out, text->kept, offset + view->shift - text->start,
                     end + view->shift - text->start);
    return out;
}

static int prepare_read(struct handle *handle, off_t offset)
{
    const struct log_view *view = handle->data;
    if (view->saw_end)
        extend_after_pause(handle);
    if (offset >= view->end || has_offset(handle, offset))
        return 0;
    return offset == 0 || offset >= view->next ? take_snapshot(handle, offset) : ESTALE;
}

static void answer_read(struct deferred_request *read, int error)
{
    struct handle *handle = read->handle;
    struct log_view *view = handle->data;
    if (error || (error = prepare_read(handle, read->offset))) {
        fuse_reply_err(read->request, error);
        return;
    }
    g_autoptr(GString) bytes =
        read_range(handle, read->offset, MIN(read->offset + (off_t)read->size, view->end));
    handle_note_read(handle, (size_t)view->end, read->size, read->offset);
    view->saw_end = bytes->len == 0 && !view->may_be_in_mid_read;
    view->may_be_in_mid_read = bytes->len == LARGEST_READ;
    if (bytes->len > 0) {
        view->next = read->offset + (off_t)bytes->len;
        view->last_read = clock_steady();
        view->is_in_mid_line = bytes->str[bytes->len - 1] != '\n';
    }
    if (view->next - view->snapshot_end > LIMIT_LOG_SIZE)
        snapshot_release(handle);
    fuse_reply_buf(read->request, bytes->str, bytes->len);
}

/* Once a handle has begun, only a read that starts over can wait or fail: a follower's never do. */
static void read_log(struct handle *handle, fuse_req_t request, size_t size, off_t offset)
{
    const struct log_view *view = handle->data;
    struct deferred_request read = { handle, request, answer_read, .size = size, .offset = offset };
    bool starts_again = (!view->has_begun || view->end > 0) &&
                        handle_starts_again(handle, (size_t)view->end, size, offset);
    if (starts_again && !handle->result_pending)
        refresh(handle);
    handle->was_read = true;
    handle_note_caller(handle, fuse_req_ctx(request));
    if (handle->node->data)
        log_stream_note_use(handle->node->data);
    if (view->has_begun && !starts_again)
        answer_read(&read, 0);
    else
        handle_await_result(&read);
}

/*
 * A caller that has not opened the log gets the length with which the last reader started. That is
 * at least 1, so that tools read and see any error.
 */
static void stat_log(fuse_req_t request, struct node *node, struct handle *open)
{
    uint32_t first_length = node->size;
    struct stat_answer answer = { .size = MAX(first_length, 1), .mtime = node->mtime };
    struct log_view *view = open ? open->data : NULL;
    if (view && view->has_begun) {
        log_stream_note_use(node->data);
        handle_note_caller(open, fuse_req_ctx(request));
        if (view->first_stat == 0)
            view->first_stat = clock_steady();
        if (open->was_read || clock_steady() - view->first_stat >= FIRST_READ_DELAY)
            extend_after_pause(open);
        answer.mtime = open->mtime;
        answer.size = handle_length(open);
    }
    attributes_reply(request, node, &answer);
    node->size = first_length;
}

static void close_log(struct handle *handle)
{
    struct node *node = handle->node;
    g_free(handle->data);
    if (node->data && !node->handles->next)
        log_stream_free(g_steal_pointer(&node->data));
}

void log_file_update(struct node *file, const struct model_topology *topology,
                     const struct model_worker *worker)
{
    if (file->data)
        log_stream_update(file->data, topology, worker);
}

static const struct node_ops log_file = {
    .stat = stat_log,
    .open = open_log,
    .fetch = fetch_log,
    .read = read_log,
    .close = close_log,
};

const struct node_type log_file_type = {
    .mode = S_IFREG | 0440,
    .ops = &log_file,
    .may_be_empty = true,
};
