#include "attributes.h"

#include "../files/inbox.h"
#include "access.h"
#include "caller.h"

#define CACHE_SECONDS 86400.0

enum {
    STAT_BLOCK = 512
};

/*
 * The kernel must not cache an unannounced name, because the inotify helper has to find it missing
 * before it can create it. Nor may it cache a name that is gone, which users must find missing.
 */
static bool may_cache(const struct node *node)
{
    return !node->type->ops->always_revalidate && !node->gone && !node->unannounced;
}

/* Returns the number of seconds for which the kernel may cache the attributes. */
static double fill(const struct mount *mount, struct node *node, const struct stat_answer *answer,
                   struct stat *attributes)
{
    struct timespec time = { answer->mtime / SECOND, answer->mtime % SECOND * NANOS_PER_MSEC };
    *attributes = (struct stat){
        .st_ino = node->inode,
        .st_nlink = !node->gone, /* for a folder, 1 tells `find` that links are not counted */
        .st_size = (off_t)answer->size,
        .st_blocks = (blkcnt_t)((answer->size + STAT_BLOCK - 1) / STAT_BLOCK),
        .st_atim = time,
        .st_mtim = time,
        .st_ctim = time,
    };
    access_describe(mount, node, attributes);
    if (inbox_contains(node))
        inbox_describe(node, attributes);

    if (!answer->cacheable || !may_cache(node))
        return 0;
    node->attributes_cached = true;
    return CACHE_SECONDS;
}

/*
 * For a node with a `stat` function, the last size is good enough, because the kernel asks again
 * before it shows one. That size is never 0, or sendfile() would finish without sending us a read.
 * A file that may be mapped needs its current size, which bounds what the page cache takes.
 */
static struct stat_answer describe_quickly(struct mount *mount, struct node *node)
{
    const struct node_ops *ops = node->type->ops;
    if (ops->page_cache == PAGE_CACHE_IF_CURRENT)
        node->size = (uint32_t)ops->size(mount, node);
    if (ops->stat)
        return (struct stat_answer){ MAX(node->size, 1), node->mtime, false };
    return (struct stat_answer){ ops->size ? ops->size(mount, node) : 0, node->mtime, true };
}

static void reply(fuse_req_t request, struct node *node, const struct stat_answer *answer)
{
    struct stat attributes;
    double seconds = fill(fuse_req_userdata(request), node, answer, &attributes);
    fuse_reply_attr(request, &attributes, seconds);
}

void attributes_reply(fuse_req_t request, struct node *node, const struct stat_answer *answer)
{
    node->size = (uint32_t)MIN(answer->size, UINT32_MAX);
    reply(request, node, answer);
}

void attributes_reply_change(fuse_req_t request, struct node *node)
{
    struct stat_answer answer = describe_quickly(fuse_req_userdata(request), node);
    reply(request, node, &answer);
}

void attributes_reply_entry(fuse_req_t request, struct node *node)
{
    struct mount *mount = fuse_req_userdata(request);
    struct stat_answer answer = describe_quickly(mount, node);
    struct fuse_entry_param entry = { .ino = node->inode };
    entry.attr_timeout = fill(mount, node, &answer, &entry.attr);
    entry.entry_timeout = may_cache(node) && !node->type->may_be_empty ? CACHE_SECONDS : 0;
    fuse_reply_entry(request, &entry);
}

/* Whether the caller's process opened the handle. `process` caches its pid, and starts as 0. */
static bool is_callers(struct handle *handle, const struct fuse_ctx *caller, pid_t *process)
{
    if (handle->user != caller->uid || handle->thread == caller->pid)
        return handle->user == caller->uid;
    if (*process == 0)
        *process = caller_process(caller->pid);
    if (handle->process == 0)
        handle->process = caller_process(handle->thread);
    return *process > 0 && handle->process == *process;
}

/* The caller's process if its thread has a handle, or 0. It saves a read of /proc for each stat().
 */
static pid_t known_process(const struct fuse_ctx *caller, const struct node *node)
{
    for (const GList *link = node->handles; link; link = link->next) {
        const struct handle *handle = link->data;
        if (handle->thread == caller->pid && handle->process > 0)
            return handle->process;
    }
    return 0;
}

static bool is_likelier(const struct handle *older, const struct handle *chosen,
                        const struct fuse_ctx *caller)
{
    /* `tail -F` opens a log twice, and would take a smaller size for a truncation. */
    if (older->grown_length != chosen->grown_length)
        return older->grown_length > chosen->grown_length;
    return chosen->thread != caller->pid && older->thread == caller->pid;
}

/*
 * Guesses which handle an fstat() is about. The kernel does not say, and the thread is no guide:
 * Node opens a file in one thread and asks for its size in another. So this picks a handle of the
 * caller's process that has been neither read nor matched before. Of several, it picks the longest,
 * so that a reader that trusts the size still gets all of its own text. With none, it picks the
 * newest handle, unless an older one is likelier.
 */
static struct handle *handle_of_caller(const struct fuse_ctx *caller, const struct node *node)
{
    struct handle *newest = NULL;
    struct handle *longest = NULL;
    int fresh = 0;
    pid_t process = known_process(caller, node);
    for (const GList *link = node->handles; link; link = link->next) {
        struct handle *handle = link->data;
        if (!is_callers(handle, caller, &process))
            continue;
        if (!newest || is_likelier(handle, newest, caller))
            newest = handle;
        if (handle->was_read || handle->matched_by_fstat)
            continue;
        if (fresh++ == 0 || handle_length(handle) > handle_length(longest))
            longest = handle;
    }
    if (fresh == 1)
        longest->matched_by_fstat = true;
    return longest ? longest : newest;
}

void attributes_reply_stat(fuse_req_t request, struct node *node, struct handle *open)
{
    if (!node->type->ops->stat) {
        attributes_reply_change(request, node);
        return;
    }
    if (!open || handle_is_dummy(open))
        open = handle_of_caller(fuse_req_ctx(request), node);
    node->type->ops->stat(request, node, open);
}

void attributes_reply_fetched(fuse_req_t request, struct node *node, struct handle *open)
{
    size_t size = open ? handle_length(open) : MAX(node->size, 1);
    attributes_reply(request, node, &(struct stat_answer){ .size = size, .mtime = node->mtime });
}
