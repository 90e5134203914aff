/* An open file or folder. */
#pragma once

#include "node.h"

struct handle {
    struct mount *mount;
    struct node *node;
    uid_t user;
    pid_t thread;  /* that opened it */
    pid_t process; /* of that thread; 0 until it is needed */
    int flags;
    void *data; /* the behaviour's own */

    /* Reads are served from one of these. */
    GString *text;
    struct snapshot *snapshot; /* or NULL */
    msec mtime;                /* of that text */
    bool changed;              /* since it was taken */

    bool was_read;
    bool matched_by_fstat; /* by an fstat() that can have meant no other handle */
    bool was_polled;
    msec reached_end; /* when a read last reached the end of the text, or NEVER */
    int kept_rereads; /* see handle_note_read */
    struct fuse_pollhandle *poll;

    bool result_pending; /* requests wait for handle_decide */
    int error;
    GSList *blocked;
    bool closing;

    GList link;
};

/* Returns 0 or an errno. */
int handle_open(struct mount *mount, struct node *node, const struct fuse_ctx *caller, int flags,
                struct handle **opened);
/* A handle that does nothing, for the poker. */
struct handle *handle_open_dummy(struct mount *mount, struct node *node);
void handle_close(struct handle *handle);
bool handle_is_dummy(const struct handle *handle);

size_t handle_length(const struct handle *handle);
/* Call when the handle takes a new text. */
void handle_note_text(struct handle *handle);
/* Whether a read starts again on a text of this length, and so is to get a new one. */
bool handle_starts_again(struct handle *handle, size_t length, size_t size, off_t offset);
/* Call for each read, with the length of the text that serves it. */
void handle_note_read(struct handle *handle, size_t length, size_t size, off_t offset);
/* Whether its reader is still at work on the text, so that stat() should describe that. */
bool handle_is_in_use(const struct handle *handle);

/* Answers a read from `text`. */
void handle_reply_text(fuse_req_t request, const GString *text, size_t size, off_t offset);

/* A request that is answered once its handle is decided. */
struct deferred_request {
    struct handle *handle;
    fuse_req_t request;
    /* `error` is the handle's, or EINTR if a signal or the kernel's limit ended the wait. */
    void (*answer)(struct deferred_request *deferred, int error);
    size_t size; /* these two of a read */
    off_t offset;
    int flags; /* of an open */
};

void handle_await_result(const struct deferred_request *deferred);
/* Answers from the handle's text or error, once that is decided. */
void handle_read_result(struct handle *handle, fuse_req_t request, size_t size, off_t offset);
void handle_set_result(struct handle *handle, int error);

/* The events that poll() should report now. Takes `poll`, which may be NULL. */
unsigned handle_poll(struct handle *handle, struct fuse_pollhandle *poll);
/* Tells all who poll the node that it has changed. */
void handle_wake_all(const struct node *node);
