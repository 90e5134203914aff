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
#define LONGEST_POKE (5 * SECOND)
/* After this long, a slow lane goes before a storm of urgent pokes. */
#define LONGEST_YIELD ((msec)100)

enum {
    MOST_QUEUED = 200000
};

enum lane {
    LANE_URGENT,
    LANE_SUMMARY, /* the files about the whole cluster, which nearly every change touches */
    LANE_BEAT,
    LANE_COUNT
};

/* The least time between two pokes of a lane. */
static const msec spacing[LANE_COUNT] = { [LANE_SUMMARY] = 5, [LANE_BEAT] = 50 };

struct poke {
    enum poke_action action;
    struct node *node;
    char *path; /* as it was when the poke was queued */
    char *new_path;
    msec queued;
};

struct pokes {
    struct mount *mount;
    bool started;
    dev_t device;
    pid_t poker; /* or 0 */
    int socket;

    GQueue lanes[LANE_COUNT];
    msec lane_opens[LANE_COUNT];
    bool overflowed;
    struct poke *current;

    struct alarm restart;
    struct alarm overdue;
    struct alarm lane_wait;
};

static void poke_free(struct pokes *pokes, struct poke *poke)
{
    if (poke->action == POKE_CREATE)
        poke->node->unannounced = false;
    node_unref(pokes->mount, poke->node);
    g_free(poke->path);
    g_free(poke->new_path);
    g_free(poke);
}

static struct poke *enqueue(struct pokes *pokes, enum lane lane, enum poke_action action,
                            struct node *node)
{
    if (action == POKE_MODIFY && (node->gone || node->queued & (1U << lane)))
        return NULL;
    /* Nobody can be watching in a folder that was never looked up. */
    if (!pokes->started || !node->parent->known)
        return NULL;
    if (pokes->lanes[lane].length >= MOST_QUEUED) {
        if (!pokes->overflowed)
            log_warning("file watchers are missing changes, which come too fast");
        pokes->overflowed = true;
        return NULL;
    }
    if (action == POKE_MODIFY)
        node->queued |= (uint8_t)(1U << lane);
    if (action == POKE_CREATE)
        node->unannounced = true;

    struct poke *poke = g_new(struct poke, 1);
    *poke = (struct poke){ action, node_ref(node), node_path(node), .queued = clock_steady() };
    g_queue_push_tail(&pokes->lanes[lane], poke);
    return poke;
}

void pokes_add(struct pokes *pokes, enum poke_action action, struct node *node)
{
    bool summary =
        node->parent == pokes->mount->root && (node->type->render || node->type->listing);
    enqueue(pokes, summary ? LANE_SUMMARY : LANE_URGENT, action, node);
}

void pokes_add_beat(struct pokes *pokes, struct node *node)
{
    enqueue(pokes, LANE_BEAT, POKE_MODIFY, node);
}

void pokes_add_rename(struct pokes *pokes, struct node *node, const char *name)
{
    struct poke *poke = enqueue(pokes, LANE_URGENT, POKE_RENAME, node);
    if (poke)
        poke->new_path = g_strdup_printf("%.*s%s", (int)(strlen(poke->path) - strlen(node->name)),
                                         poke->path, name);
}

/* The lane to serve now, or LANE_COUNT. Sets an alarm for one that must wait. */
static enum lane choose_lane(struct pokes *pokes, msec now)
{
    enum lane chosen = LANE_COUNT;
    msec next_opening = NEVER;
    for (enum lane lane = 0; lane < LANE_COUNT; lane++) {
        const struct poke *first = g_queue_peek_head(&pokes->lanes[lane]);
        if (first && pokes->lane_opens[lane] > now)
            next_opening = MIN(next_opening, pokes->lane_opens[lane]);
        else if (first && (chosen == LANE_COUNT || now - first->queued > LONGEST_YIELD))
            chosen = lane;
    }
    if (chosen == LANE_COUNT && next_opening != NEVER)
        alarm_set(pokes->mount->alarms, &pokes->lane_wait, next_opening);
    return chosen;
}

static bool transmit(struct pokes *pokes, const struct poke *poke)
{
    struct poke_message message = { poke->action, poke->node->mode, pokes->device, "" };
    int length =
        g_snprintf(message.paths, sizeof message.paths, "%s%c%s%c%s", pokes->mount->mountpoint, 0,
                   poke->path, 0, poke->new_path ? poke->new_path : "");
    if ((size_t)length >= sizeof message.paths)
        return false;
    /* If the poker has died, its socket is about to say so, and the poke is queued again. */
    send(pokes->socket, &message, offsetof(struct poke_message, paths) + (size_t)length + 1,
         MSG_NOSIGNAL | MSG_DONTWAIT);
    return true;
}

void pokes_send(struct pokes *pokes)
{
    msec now = clock_steady();
    for (enum lane lane;
         pokes->poker && !pokes->current && (lane = choose_lane(pokes, now)) != LANE_COUNT;) {
        struct poke *poke = g_queue_pop_head(&pokes->lanes[lane]);
        struct node *node = poke->node;
        if (poke->action == POKE_MODIFY)
            node->queued &= (uint8_t) ~(1U << lane);
        if ((poke->action == POKE_MODIFY && node->gone) || !transmit(pokes, poke)) {
            poke_free(pokes, poke);
            continue;
        }
        pokes->current = poke;
        pokes->lane_opens[lane] = now + spacing[lane];
        alarm_set(pokes->mount->alarms, &pokes->overdue, now + LONGEST_POKE);
    }
}

static bool spawn_poker(struct pokes *pokes, GError **error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return fail_errno(error, "cannot make a socket");
    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    const char *path = pokes->mount->mountpoint;
    AUTO_CLOSE int copy =
        mountpoint_device(AT_FDCWD, path) == pokes->device ? mountpoint_copy(path) : -1;
    struct spawn spawn = {
        .program = "/proc/self/exe",
        .argv = (char *[]){ "topofs", POKER_ARGUMENT, NULL },
        .output = -1,
        .passed = { theirs, copy },
        .passed_count = copy < 0 ? 1 : 2,
        .dies_with_caller = true,
    };
    pid_t poker = process_spawn(&spawn, error);
    if (poker < 0)
        return false;
    pokes->poker = poker;
    pokes->socket = g_steal_fd(&ours);
    return true;
}

static void start_poker(void *context)
{
    struct pokes *pokes = context;
    g_autoptr(GError) error = NULL;
    if (spawn_poker(pokes, &error))
        return;
    log_error("file watchers hear nothing until the poker starts: %s", error->message);
    alarm_set(pokes->mount->alarms, &pokes->restart, clock_steady() + LONGEST_POKE);
}

static void end_poker(struct pokes *pokes)
{
    kill(pokes->poker, SIGKILL);
    waitpid(pokes->poker, NULL, 0);
    close(pokes->socket);
    pokes->poker = 0;
    pokes->socket = -1;
    if (pokes->current)
        g_queue_push_head(&pokes->lanes[LANE_URGENT], g_steal_pointer(&pokes->current));
}

void pokes_receive(struct pokes *pokes)
{
    char answer = 0;
    alarm_cancel(&pokes->overdue);
    if (recv(pokes->socket, &answer, 1, MSG_DONTWAIT) == 1) {
        poke_free(pokes, g_steal_pointer(&pokes->current));
        pokes->overflowed &= pokes->lanes[LANE_URGENT].length > 0;
        return;
    }
    log_warning("the poker, which wakes file watchers, has died: starting another");
    end_poker(pokes);
    alarm_set(pokes->mount->alarms, &pokes->restart, clock_steady() + RESTART_DELAY);
}

/* It may be waiting for us, so it is reaped only once its socket has closed. */
static void kill_stuck_poker(void *pokes)
{
    kill(((struct pokes *)pokes)->poker, SIGKILL);
}

static void send_when_open(void *pokes)
{
    pokes_send(pokes);
}

int pokes_fd(const struct pokes *pokes)
{
    return pokes->socket;
}

bool pokes_is_poker(const struct pokes *pokes, fuse_req_t request)
{
    return pokes->poker && fuse_req_ctx(request)->pid == pokes->poker;
}

struct node *pokes_find(const struct pokes *pokes, const struct node *folder, const char *name)
{
    const struct poke *poke = pokes->current;
    if (!poke)
        return NULL;
    if (poke->node->parent == folder) {
        const char *slash = strrchr(poke->path, '/');
        bool named = strcmp(slash ? slash + 1 : poke->path, name) == 0;
        return named && poke->action != POKE_CREATE ? poke->node : NULL;
    }
    for (struct node *node = poke->node->parent; node; node = node->parent) {
        if (node->parent == folder)
            return node;
    }
    return NULL;
}

struct node *pokes_expect(const struct pokes *pokes, enum poke_action action)
{
    return pokes->current && pokes->current->action == action ? pokes->current->node : NULL;
}

struct pokes *pokes_new(struct mount *mount)
{
    struct pokes *pokes = g_new(struct pokes, 1);
    *pokes = (struct pokes){
        .mount = mount,
        .socket = -1,
        .restart = { .ring = start_poker, .context = pokes },
        .overdue = { .ring = kill_stuck_poker, .context = pokes },
        .lane_wait = { .ring = send_when_open, .context = pokes },
    };
    return pokes;
}

void pokes_start(struct pokes *pokes, dev_t device)
{
    pokes->started = true;
    pokes->device = device;
    start_poker(pokes);
}

void pokes_free(struct pokes *pokes)
{
    if (pokes->poker)
        end_poker(pokes);
    for (enum lane lane = 0; lane < LANE_COUNT; lane++) {
        while (!g_queue_is_empty(&pokes->lanes[lane]))
            poke_free(pokes, g_queue_pop_head(&pokes->lanes[lane]));
    }
    alarm_cancel(&pokes->restart);
    alarm_cancel(&pokes->overdue);
    alarm_cancel(&pokes->lane_wait);
    g_free(pokes);
}
