#include "loop.h"

#include "files/inbox.h"
#include "files/tree.h"
#include "files/wait.h"
#include "fs/access.h"
#include "fs/handle.h"
#include "fs/operations.h"
#include "inotify/touch_queue.h"
#include "timeout.h"
#include "transfer_call.h"
#include "updater.h"

#include "topofs/base/each.h"
#include "topofs/base/files.h"
#include "topofs/base/log.h"
#include "topofs/base/process.h"
#include "topofs/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

enum {
    REQUESTS_BETWEEN_SLICES = 64
};

struct loop {
    struct loop_config config;
    struct mount mount;
    char *source; /* including its ZooKeeper root */
    char *mount_identity;
    struct backend_config backend_config;
    int kernel; /* the FUSE descriptor, or -1 */
    struct fuse_buf request;
    bool stopping;
};

static void serve_requests(struct loop *loop, int most)
{
    struct fuse_session *session = loop->mount.session;
    for (int served = 0; served < most; served++) {
        int length = fuse_session_receive_buf(session, &loop->request);
        if (length <= 0) {
            loop->stopping |= length != -EAGAIN && length != -EINTR;
            return;
        }
        fuse_session_process_buf(session, &loop->request);
    }
}

static bool run_once(struct loop *loop, msec deadline, GError **error)
{
    enum {
        KERNEL,
        UPDATES,
        INOTIFY_HELPER,
        TRANSFERS,
        SIGNALS
    };
    struct mount *mount = &loop->mount;
    struct pollfd sources[] = {
        [KERNEL] = { .fd = loop->kernel, .events = POLLIN },
        [UPDATES] = { .fd = mailbox_fd(mount->updates), .events = POLLIN },
        [INOTIFY_HELPER] = { .fd = touch_queue_fd(mount->touch_queue), .events = POLLIN },
        [TRANSFERS] = { .fd = mount->transfer_calls, .events = POLLIN },
        [SIGNALS] = { .fd = loop->config.signals, .events = POLLIN },
    };
    bool busy = updater_is_busy(mount->updater);
    deadline = busy ? 0 : MIN(deadline, timeout_next_due(mount->timeouts));
    if (poll(sources, G_N_ELEMENTS(sources), clock_poll_timeout(deadline)) < 0 && errno != EINTR)
        return fail_errno(error, "cannot poll");

    busy |= sources[UPDATES].revents != 0;
    if (busy && !updater_work(mount->updater, error))
        return false;
    if (sources[KERNEL].revents)
        serve_requests(loop, busy ? REQUESTS_BETWEEN_SLICES : 1);
    if (sources[INOTIFY_HELPER].revents)
        touch_queue_receive(mount->touch_queue);
    if (sources[TRANSFERS].revents)
        transfer_call_receive(mount);
    loop->stopping |= sources[SIGNALS].revents && process_take_signal(loop->config.signals);
    timeout_run_due(mount->timeouts);
    touch_queue_send(mount->touch_queue);
    return true;
}

/* Says what the mount is still waiting for, or returns NULL if it is ready. */
static const char *why_not_ready(const struct loop *loop)
{
    const struct mount *mount = &loop->mount;
    const char *stale_reason = mount->cluster.stale_reason;
    if (!mount->loaded || !mount->cluster.link.connected || updater_is_busy(mount->updater))
        return stale_reason ? stale_reason
                            : "ZooKeeper does not answer: check SOURCE, and that it runs";
    if (!loop->config.private_cluster)
        return NULL;
    if (mount->cluster.link.role != ROLE_LEADER)
        return "another mount leads the private cluster";
    EACH_VALUE (const struct model_supervisor, supervisor, mount->cluster.supervisors) {
        if (supervisor->heard != UNKNOWN && supervisor->status != SUPERVISOR_LOST)
            return NULL;
    }
    return "the private cluster's supervisor has not come up: see the messages above";
}

static bool wait_until_ready(struct loop *loop, GError **error)
{
    msec timeout = loop->mount.settings->command_timeout;
    msec deadline = clock_steady() + timeout;
    for (const char *reason; (reason = why_not_ready(loop));) {
        if (loop->stopping)
            return fail(error, FAULT_INTERRUPTED, "stopped by a signal while starting");
        /*
         * A large cluster takes long to load, so loading has no limit. Each of its reads has a
         * deadline of its own.
         */
        msec limit = loop->mount.cluster.link.loading ? NEVER : deadline;
        if (clock_steady() >= limit && !updater_is_busy(loop->mount.updater))
            return fail(error, FAULT_UNAVAILABLE, "cannot mount %s within %s: %s", loop->source,
                        text_duration(timeout).text, reason);
        if (!run_once(loop, limit, error))
            return false;
    }
    return true;
}

G_GNUC_PRINTF(2, 0)
static void log_for_libfuse(G_GNUC_UNUSED enum fuse_log_level level, const char *format,
                            va_list arguments)
{
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    log_warning("%s", g_strchomp(message));
}

/* `mount -a` recognises a mount by its source, so spell the source as fstab does. */
static char *source_option(const struct loop *loop)
{
    /* From 3.19 on, libfuse mounts with fsconfig(2), which refuses a longer value. */
    const int longest = 255;
    const char *source =
        loop->config.private_cluster || !loop->config.source ? loop->source : loop->config.source;
    bool is_cut = fuse_version() >= FUSE_MAKE_VERSION(3, 19);
    return g_strdup_printf("fsname=%.*s", is_cut ? longest : INT_MAX, source);
}

/* `ro` is not passed to the kernel: fs/access.h says why. */
static struct fuse_session *new_session(struct loop *loop)
{
    g_autofree char *name = source_option(loop);
    g_autofree char *flags = NULL;
    fuse_opt_add_opt_escaped(&flags, name);
    fuse_opt_add_opt(&flags, "subtype=topofs,max_read=" G_STRINGIFY(LARGEST_READ));
    if (loop->config.settings->allow_other)
        fuse_opt_add_opt(&flags, "allow_other");
    if (loop->config.flags.no_exec)
        fuse_opt_add_opt(&flags, "noexec");

    char *argv[] = { "topofs", "-o", flags };
    struct fuse_args arguments = FUSE_ARGS_INIT(G_N_ELEMENTS(argv), argv);
    fuse_set_log_func(log_for_libfuse);
    struct fuse_session *session =
        fuse_session_new(&arguments, &mount_operations, sizeof mount_operations, &loop->mount);
    fuse_opt_free_args(&arguments);
    return session;
}

static bool mount_filesystem(struct loop *loop, GError **error)
{
    struct mount *mount = &loop->mount;
    /* Check again, because another daemon may have mounted here while this one was loading. */
    if (!mountpoint_prepare(mount->mountpoint, error))
        return false;
    mount->session = new_session(loop);
    if (!mount->session || fuse_session_mount(mount->session, mount->mountpoint) != 0)
        return mountpoint_fail(mount->mountpoint, error);
    loop->kernel = fuse_session_fd(mount->session);
    mount->device = mountpoint_device(AT_FDCWD, mount->mountpoint);
    /*
     * The kernel withdraws a request if its caller is killed, so a read after poll() could block.
     */
    fcntl(loop->kernel, F_SETFL, O_NONBLOCK);
    /* Older releases of libfuse do not know `nosymfollow`, so set it with a remount. */
    if (loop->config.flags.no_symfollow &&
        !mountpoint_set_flags(mount->mountpoint, loop->config.flags, error))
        return false;
    mount->root->looked_up = true;
    touch_queue_start(mount->touch_queue, mount->device);

    while (!mount->initialized && !loop->stopping) {
        if (!run_once(loop, NEVER, error))
            return false;
    }
    return true;
}

/*
 * After `umount -l`, another daemon may have mounted on our mountpoint, and libfuse would unmount
 * that. It skips the unmount only if its descriptor has no connection, so this swaps one such in.
 */
static bool disconnect(const struct loop *loop)
{
    AUTO_CLOSE int blank = open(FUSE_DEVICE, O_RDWR | O_CLOEXEC);
    return dup3(blank, loop->kernel, O_CLOEXEC) >= 0;
}

static void unmount_filesystem(struct loop *loop)
{
    struct mount *mount = &loop->mount;
    while (!g_queue_is_empty(&mount->handles))
        handle_close(g_queue_peek_head(&mount->handles));
    if (mountpoint_device(AT_FDCWD, mount->mountpoint) == mount->device || disconnect(loop))
        fuse_session_unmount(mount->session);
    g_clear_pointer(&mount->session, fuse_session_destroy);
}

static msec longest_request(void)
{
    msec timeout = mountpoint_request_timeout();
    if (timeout == NEVER)
        return NEVER;
    log_warning("the kernel ends a FUSE request after %s (sysctl fs.fuse), so a longer wait gives "
                "EINTR, on which cat reads again",
                text_duration(timeout).text);
    return timeout * 3 / 4;
}

static void build_mount(struct loop *loop, struct access *access)
{
    struct mount *mount = &loop->mount;
    *mount = (struct mount){
        .settings = loop->config.settings,
        .mountpoint = loop->config.mountpoint,
        .is_private = loop->config.private_cluster,
        .backend_kind = loop->config.kind,
        .updates = mailbox_new((GDestroyNotify)update_free),
        .timeouts = g_sequence_new(NULL),
        .backend_calls = g_hash_table_new(g_int64_hash, g_int64_equal),
        .transfer_calls = epoll_create1(EPOLL_CLOEXEC),
        .snapshot_bytes = g_hash_table_new(NULL, NULL),
        .longest_request = longest_request(),
        .access = access,
    };
    view_cluster_init(&mount->cluster, loop->source);
    tree_build(mount);
    mount->updater = updater_new(mount);
    mount->inbox = inbox_new(mount);
    mount->touch_queue = touch_queue_new(mount);
    mount->waits = waits_new(mount);
}

static char *describe_source(const struct loop_config *config)
{
    const char *source = config->source;
    if (!source)
        return g_strdelimit(g_strdup(config->settings->nimbus), " ", ',');
    return g_strconcat(source, strchr(source, '/') ? NULL : config->kind->default_root, NULL);
}

struct loop *loop_start(const struct loop_config *config, GError **error)
{
    struct access *access = access_new(config->settings, error);
    if (!access)
        return NULL;
    struct loop *loop = g_new(struct loop, 1);
    *loop = (struct loop){
        .config = *config,
        .source = describe_source(config),
        .mount_identity = mountpoint_identity(config->mountpoint),
        .kernel = -1,
    };
    build_mount(loop, access);
    loop->backend_config = (struct backend_config){
        .source = config->source,
        .settings = config->settings,
        .mount_identity = loop->mount_identity,
        .owns_server = config->private_cluster,
        .updates = loop->mount.updates,
    };
    loop->mount.backend = config->kind->start(&loop->backend_config, error);
    if (!loop->mount.backend || !wait_until_ready(loop, error) || !mount_filesystem(loop, error))
        g_clear_pointer(&loop, loop_free);
    return loop;
}

bool loop_run(struct loop *loop, GError **error)
{
    log_info("mounted %s on %s", loop->source, loop->mount.mountpoint);
    process_notify_ready();

    bool ok = true;
    while (ok && !loop->stopping)
        ok = run_once(loop, NEVER, error);
    unmount_filesystem(loop);
    log_info("unmounted %s", loop->mount.mountpoint);
    return ok;
}

void loop_free(struct loop *loop)
{
    struct mount *mount = &loop->mount;
    if (mount->session)
        unmount_filesystem(loop);
    if (mount->backend)
        mount->backend_kind->stop(mount->backend);
    touch_queue_free(mount->touch_queue);
    waits_free(mount->waits);
    updater_free(mount->updater);
    tree_destroy(mount);
    inbox_free(mount->inbox);
    view_cluster_clear(&mount->cluster);
    access_free(mount->access);
    g_hash_table_unref(mount->backend_calls);
    files_close(&mount->transfer_calls);
    g_hash_table_unref(mount->snapshot_bytes);
    g_assert(g_sequence_is_empty(mount->timeouts));
    g_sequence_free(mount->timeouts);
    mailbox_free(mount->updates);
    free(loop->request.mem);
    g_free(loop->source);
    g_free(loop->mount_identity);
    g_free(loop);
}
