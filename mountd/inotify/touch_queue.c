#include "touch_queue.h"

#include "../mountpoint.h"
#include "../timeout.h"

#include "topofs/base/files.h"
#include "topofs/base/log.h"
#include "topofs/base/process.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define RESTART_DELAY ((msec)200)
#define LONGEST_TOUCH (5 * SECOND)
/* A touch that has waited this long goes ahead of those with a higher priority. */
#define LONGEST_STARVATION ((msec)100)

enum {
    MOST_QUEUED = 200000
};

enum priority {
    PRIORITY_URGENT,
    PRIORITY_SUMMARY, /* the cluster-wide files, which nearly every update changes */
    PRIORITY_HEARTBEAT,
    PRIORITY_COUNT
};

/* The least time between two touches of the same priority. */
static const msec min_interval[PRIORITY_COUNT] = {
    [PRIORITY_SUMMARY] = 5, [PRIORITY_HEARTBEAT] = 50
};

struct touch {
    enum touch_action action;
    struct node *node;
    char *path; /* the node's path when the touch was queued */
    char *new_path;
    msec queued;
};

struct touch_queue {
    struct mount *mount;
    bool started;
    dev_t device;
    pid_t helper; /* or 0 */
    int socket;

    GQueue waiting[PRIORITY_COUNT];
    msec next_send[PRIORITY_COUNT];
    bool overflowed;
    struct touch *current;

    struct timeout restart;
    struct timeout overdue;
    struct timeout rate_limit;
};

static void touch_free(struct touch_queue *queue, struct touch *touch)
{
    if (touch->action == TOUCH_CREATE)
        touch->node->unannounced = false;
    node_unref(queue->mount, touch->node);
    g_free(touch->path);
    g_free(touch->new_path);
    g_free(touch);
}

static struct touch *enqueue(struct touch_queue *queue, enum priority priority,
                             enum touch_action action, struct node *node)
{
    if (action == TOUCH_MODIFY && (node->gone || node->queued_touches & (1U << priority)))
        return NULL;
    /* Nobody can be watching in a folder that was never looked up. */
    if (!queue->started || !node->parent->looked_up)
        return NULL;
    if (queue->waiting[priority].length >= MOST_QUEUED) {
        if (!queue->overflowed)
            log_warning("file watchers are missing changes, which come too fast");
        queue->overflowed = true;
        return NULL;
    }
    if (action == TOUCH_MODIFY)
        node->queued_touches |= (uint8_t)(1U << priority);
    if (action == TOUCH_CREATE)
        node->unannounced = true;

    struct touch *touch = g_new(struct touch, 1);
    *touch = (struct touch){ action, node_ref(node), node_path(node), .queued = clock_steady() };
    g_queue_push_tail(&queue->waiting[priority], touch);
    return touch;
}

void touch_queue_add(struct touch_queue *queue, enum touch_action action, struct node *node)
{
    bool summary =
        node->parent == queue->mount->root && (node->type->render || node->type->listing);
    enqueue(queue, summary ? PRIORITY_SUMMARY : PRIORITY_URGENT, action, node);
}

void touch_queue_add_heartbeat(struct touch_queue *queue, struct node *node)
{
    enqueue(queue, PRIORITY_HEARTBEAT, TOUCH_MODIFY, node);
}

void touch_queue_add_rename(struct touch_queue *queue, struct node *node, const char *name)
{
    struct touch *touch = enqueue(queue, PRIORITY_URGENT, TOUCH_RENAME, node);
    if (touch)
        touch->new_path = g_strdup_printf("%.*s%s", (int)(strlen(touch->path) - strlen(node->name)),
                                          touch->path, name);
}

size_t touch_queue_backlog(const struct touch_queue *queue)
{
    return queue->helper ? queue->waiting[PRIORITY_URGENT].length : 0;
}

/*
 * The priority to send from now, or PRIORITY_COUNT if none may. If touches are waiting only for
 * their rate limit, this sets a timeout.
 */
static enum priority choose_priority(struct touch_queue *queue, msec now)
{
    enum priority chosen = PRIORITY_COUNT;
    msec next_allowed = NEVER;
    for (enum priority priority = 0; priority < PRIORITY_COUNT; priority++) {
        const struct touch *first = g_queue_peek_head(&queue->waiting[priority]);
        if (first && queue->next_send[priority] > now)
            next_allowed = MIN(next_allowed, queue->next_send[priority]);
        else if (first && (chosen == PRIORITY_COUNT || now - first->queued > LONGEST_STARVATION))
            chosen = priority;
    }
    if (chosen == PRIORITY_COUNT && next_allowed != NEVER)
        timeout_set(queue->mount->timeouts, &queue->rate_limit, next_allowed);
    return chosen;
}

static bool send_to_helper(struct touch_queue *queue, const struct touch *touch)
{
    struct touch_message message = { touch->action, touch->node->mode, queue->device, "" };
    int length =
        g_snprintf(message.paths, sizeof message.paths, "%s%c%s%c%s", queue->mount->mountpoint, 0,
                   touch->path, 0, touch->new_path ? touch->new_path : "");
    if ((size_t)length >= sizeof message.paths)
        return false;
    /* If the helper has died, touch_queue_receive will notice, and queue this touch again. */
    send(queue->socket, &message, offsetof(struct touch_message, paths) + (size_t)length + 1,
         MSG_NOSIGNAL | MSG_DONTWAIT);
    return true;
}

void touch_queue_send(struct touch_queue *queue)
{
    msec now = clock_steady();
    for (enum priority priority; queue->helper && !queue->current &&
                                 (priority = choose_priority(queue, now)) != PRIORITY_COUNT;) {
        struct touch *touch = g_queue_pop_head(&queue->waiting[priority]);
        struct node *node = touch->node;
        if (touch->action == TOUCH_MODIFY)
            node->queued_touches &= (uint8_t) ~(1U << priority);
        if ((touch->action == TOUCH_MODIFY && node->gone) || !send_to_helper(queue, touch)) {
            touch_free(queue, touch);
            continue;
        }
        queue->current = touch;
        queue->next_send[priority] = now + min_interval[priority];
        timeout_set(queue->mount->timeouts, &queue->overdue, now + LONGEST_TOUCH);
    }
}

static bool spawn_helper(struct touch_queue *queue, GError **error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return fail_errno(error, "cannot make a socket");
    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    const char *path = queue->mount->mountpoint;
    AUTO_CLOSE int copy =
        mountpoint_device(AT_FDCWD, path) == queue->device ? mountpoint_copy(path) : -1;
    struct spawn spawn = {
        .program = "/proc/self/exe",
        .argv = (char *[]){ "topofs", INOTIFY_HELPER_ARGUMENT, NULL },
        .output = -1,
        .passed = { theirs, copy },
        .passed_count = copy < 0 ? 1 : 2,
        .dies_with_caller = true,
    };
    pid_t helper = process_spawn(&spawn, error);
    if (helper < 0)
        return false;
    queue->helper = helper;
    queue->socket = g_steal_fd(&ours);
    return true;
}

static void start_helper(void *context)
{
    struct touch_queue *queue = context;
    g_autoptr(GError) error = NULL;
    if (spawn_helper(queue, &error))
        return;
    log_error("file watchers hear nothing until the poker starts: %s", error->message);
    timeout_set(queue->mount->timeouts, &queue->restart, clock_steady() + LONGEST_TOUCH);
}

static void stop_helper(struct touch_queue *queue)
{
    kill(queue->helper, SIGKILL);
    waitpid(queue->helper, NULL, 0);
    close(queue->socket);
    queue->helper = 0;
    queue->socket = -1;
    if (queue->current)
        g_queue_push_head(&queue->waiting[PRIORITY_URGENT], g_steal_pointer(&queue->current));
}

void touch_queue_receive(struct touch_queue *queue)
{
    char answer = 0;
    timeout_cancel(&queue->overdue);
    if (recv(queue->socket, &answer, 1, MSG_DONTWAIT) == 1) {
        touch_free(queue, g_steal_pointer(&queue->current));
        queue->overflowed &= queue->waiting[PRIORITY_URGENT].length > 0;
        return;
    }
    log_warning("the poker, which wakes file watchers, has died: starting another");
    stop_helper(queue);
    timeout_set(queue->mount->timeouts, &queue->restart, clock_steady() + RESTART_DELAY);
}

/* The helper may be waiting for our answer, so it is reaped only after its socket has closed. */
static void kill_stuck_helper(void *queue)
{
    kill(((struct touch_queue *)queue)->helper, SIGKILL);
}

static void on_rate_limit_over(void *queue)
{
    touch_queue_send(queue);
}

int touch_queue_fd(const struct touch_queue *queue)
{
    return queue->socket;
}

bool touch_queue_is_helper(const struct touch_queue *queue, fuse_req_t request)
{
    return queue->helper && fuse_req_ctx(request)->pid == queue->helper;
}

struct node *touch_queue_lookup(const struct touch_queue *queue, const struct node *folder,
                                const char *name)
{
    const struct touch *touch = queue->current;
    if (!touch)
        return NULL;
    if (touch->node->parent == folder) {
        const char *slash = strrchr(touch->path, '/');
        bool named = strcmp(slash ? slash + 1 : touch->path, name) == 0;
        return named && touch->action != TOUCH_CREATE ? touch->node : NULL;
    }
    for (struct node *node = touch->node->parent; node; node = node->parent) {
        if (node->parent == folder)
            return node;
    }
    return NULL;
}

struct node *touch_queue_expected_node(const struct touch_queue *queue, enum touch_action action)
{
    return queue->current && queue->current->action == action ? queue->current->node : NULL;
}

struct touch_queue *touch_queue_new(struct mount *mount)
{
    struct touch_queue *queue = g_new(struct touch_queue, 1);
    *queue = (struct touch_queue){
        .mount = mount,
        .socket = -1,
        .restart = { .callback = start_helper, .context = queue },
        .overdue = { .callback = kill_stuck_helper, .context = queue },
        .rate_limit = { .callback = on_rate_limit_over, .context = queue },
    };
    return queue;
}

void touch_queue_start(struct touch_queue *queue, dev_t device)
{
    queue->started = true;
    queue->device = device;
    start_helper(queue);
}

void touch_queue_free(struct touch_queue *queue)
{
    if (queue->helper)
        stop_helper(queue);
    for (enum priority priority = 0; priority < PRIORITY_COUNT; priority++) {
        while (!g_queue_is_empty(&queue->waiting[priority]))
            touch_free(queue, g_queue_pop_head(&queue->waiting[priority]));
    }
    timeout_cancel(&queue->restart);
    timeout_cancel(&queue->overdue);
    timeout_cancel(&queue->rate_limit);
    g_free(queue);
}
