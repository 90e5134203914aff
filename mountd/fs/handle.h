/* An open file or folder: the text that its reader sees, and the requests that wait for it. */
#pragma once

#include "node.h"

struct handle {
    struct mount *mount;
    struct node *node;
    uid_t user;
    pid_t thread;  /* that opened it, or that of handle_note_caller */
    pid_t process; /* of that thread; 0 until it is needed */
    int flags;
    void *data; /* belongs to the node's ops */

    /* Reads are served from `snapshot` if there is one, and otherwise from `text`. */
    GString *text;
    struct snapshot *snapshot; /* or NULL */
    size_t grown_length;       /* of a file that grows past its snapshot, or 0 */
    msec mtime;                /* of that text */
    bool changed;              /* the node has changed since the handle took that text */

    bool was_read;
    bool matched_by_fstat; /* an fstat() came that could mean no other handle */
    bool was_polled;
    msec reached_end; /* when a read last reached the end of the text, or NEVER */
    int kept_rereads; /* see handle_note_read */
    struct fuse_pollhandle *poll;

    bool result_pending; /* requests block until handle_set_result */
    int error;
    GSList *blocked;
    bool closing;

    GList link;
};

/* Returns 0 or an errno. */
int handle_open(struct mount *mount, struct node *node, const struct fuse_ctx *caller, int flags,
                struct handle **opened);
/* A handle that can be neither read nor written, for the inotify helper. */
struct handle *handle_open_dummy(struct mount *mount, struct node *node);
void handle_close(struct handle *handle);
bool handle_is_dummy(const struct handle *handle);

size_t handle_length(const struct handle *handle);
/* Makes the handle the caller's for stat(), since a descriptor may have been inherited. */
void handle_note_caller(struct handle *handle, const struct fuse_ctx *caller);
/* Call this whenever the handle gets a new text. */
void handle_note_text(struct handle *handle);
/* Whether this read starts over, and so should get a new text. `length` is the current text's. */
bool handle_starts_again(struct handle *handle, size_t length, size_t size, off_t offset);
/* Call this for each read, with the length of the text that serves it. */
void handle_note_read(struct handle *handle, size_t length, size_t size, off_t offset);
/* Whether the reader is still using its text, in which case stat() should describe that text. */
bool handle_is_in_use(const struct handle *handle);

/* Answers a read from `text`. */
void handle_reply_text(fuse_req_t request, const GString *text, size_t size, off_t offset);

/* A request that cannot be answered until its handle has a result. */
struct deferred_request {
    struct handle *handle;
    fuse_req_t request;
    /* `error` is the handle's, or EINTR if a signal or the kernel's time limit ended the wait. */
    void (*answer)(struct deferred_request *deferred, int error);
    size_t size; /* `size` and `offset` are for a read */
    off_t offset;
    int flags; /* for an open */
};

/* Copies `deferred`, and calls its `answer` when the handle has a result, which may be at once. */
void handle_await_result(const struct deferred_request *deferred);
/* Answers a read with the handle's text or error, as soon as the handle has a result. */
void handle_read_result(struct handle *handle, fuse_req_t request, size_t size, off_t offset);
/* Ends the wait. With an `error` of 0, the result is the handle's text. */
void handle_set_result(struct handle *handle, int error);

/* Returns the events that poll() should report now. The handle keeps `poll`, which may be NULL. */
unsigned handle_poll(struct handle *handle, struct fuse_pollhandle *poll);
/* Marks every handle of the node as changed, and wakes those that are in poll(). */
void handle_wake_all(const struct node *node);
