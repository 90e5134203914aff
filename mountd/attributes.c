#include "attributes.h"

#include "access.h"
#include "caller.h"
#include "inbox.h"

#define CACHE_SECONDS 86400.0

enum {
    STAT_BLOCK = 512
};

/* The poker must find an unannounced name missing, and users must find a gone one so. */
static bool may_cache(const struct node *node)
{
    return !node->type->behaviour->uncached && !node->gone && !node->unannounced;
}

/* Returns how long the kernel may keep them. */
static double fill(const struct mount *mount, struct node *node,
                   const struct description *description, struct stat *attributes)
{
    struct timespec time = { description->mtime / SECOND,
                             description->mtime % SECOND * NANOS_PER_MSEC };
    *attributes = (struct stat){
        .st_ino = node->inode,
        .st_nlink = !node->gone, /* for a folder, 1 tells `find` that links are not counted */
        .st_size = (off_t)description->size,
        .st_blocks = (blkcnt_t)((description->size + STAT_BLOCK - 1) / STAT_BLOCK),
        .st_atim = time,
        .st_mtim = time,
        .st_ctim = time,
    };
    access_describe(mount, node, attributes);
    if (inbox_holds(node))
        inbox_describe(node, attributes);

    if (!description->lasts || !may_cache(node))
        return 0;
    node->attributes_cached = true;
    return CACHE_SECONDS;
}

/*
 * With a `stat` of its own, the last size serves: the kernel asks again before it shows one. It is
 * never 0, at which sendfile() would end without asking us.
 */
static struct description describe_quickly(struct mount *mount, struct node *node)
{
    const struct behaviour *behaviour = node->type->behaviour;
    if (behaviour->stat)
        return (struct description){ MAX(node->size, 1), node->mtime, false };
    return (struct description){ behaviour->size ? behaviour->size(mount, node) : 0, node->mtime,
                                 true };
}

static void reply(fuse_req_t request, struct node *node, const struct description *description)
{
    struct stat attributes;
    double seconds = fill(fuse_req_userdata(request), node, description, &attributes);
    fuse_reply_attr(request, &attributes, seconds);
}

void attributes_reply(fuse_req_t request, struct node *node, const struct description *description)
{
    node->size = (uint32_t)MIN(description->size, UINT32_MAX);
    reply(request, node, description);
}

void attributes_reply_change(fuse_req_t request, struct node *node)
{
    struct description description = describe_quickly(fuse_req_userdata(request), node);
    reply(request, node, &description);
}

void attributes_reply_entry(fuse_req_t request, struct node *node)
{
    struct mount *mount = fuse_req_userdata(request);
    struct description description = describe_quickly(mount, node);
    struct fuse_entry_param entry = { .ino = node->inode };
    entry.attr_timeout = fill(mount, node, &description, &entry.attr);
    entry.entry_timeout = may_cache(node) && !node->type->may_be_empty ? CACHE_SECONDS : 0;
    fuse_reply_entry(request, &entry);
}

static bool is_of_process(struct handle *handle, pid_t process)
{
    if (handle->process == 0)
        handle->process = caller_process(handle->thread);
    return handle->process == process;
}

/* fstat() names no handle. Node opens a file in one thread, and asks for its size in another. */
static struct handle *newest_handle_of(const struct fuse_ctx *caller, const struct node *node)
{
    for (const GList *link = node->handles; link; link = link->next) {
        struct handle *handle = link->data;
        if (handle->thread == caller->pid && handle->user == caller->uid)
            return handle;
    }
    pid_t process = node->handles ? caller_process(caller->pid) : -1;
    for (const GList *link = node->handles; link && process > 0; link = link->next) {
        if (is_of_process(link->data, process))
            return link->data;
    }
    return NULL;
}

void attributes_reply_stat(fuse_req_t request, struct node *node, struct handle *open)
{
    if (!node->type->behaviour->stat) {
        attributes_reply_change(request, node);
        return;
    }
    if (!open || handle_is_idle(open))
        open = newest_handle_of(fuse_req_ctx(request), node);
    node->type->behaviour->stat(request, node, open);
}
