/* Starts the private cluster's ZooKeeper and supervisor, and keeps them running. */
#include "topofs/local/local.h"

#include "relay.h"
#include "server.h"
#include "subprocess.h"

#include "topofs/base/files.h"
#include "topofs/base/log.h"
#include "topofs/base/mailbox.h"
#include "topofs/base/ports.h"
#include "topofs/base/process.h"
#include "topofs/base/thread.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#define SUPERVISOR_PROGRAM "topofs-supervisor"
/*
 * Our supervisor's state-dir, inside ours. It needs its own, because a real cluster's supervisor
 * has the same default as we do, and each would adopt the other's workers. It is not inside
 * "private", which workers cannot enter.
 */
#define SUPERVISOR_FOLDER "private-supervisor"
/* umount returns a moment before the old daemon learns of it. */
#define UNMOUNT_TIMEOUT (2 * SECOND)
#define START_TIMEOUT MINUTE
/* We poll for a lock's release and a port's opening, as neither can be awaited with a deadline. */
#define POLL_INTERVAL (SECOND / 100)
/* This is the fewest that ZooKeeper allows. */
#define SNAPSHOTS_KEPT 3

enum {
    ZOOKEEPER,
    SUPERVISOR,
    SUBPROCESS_COUNT
};

struct local_cluster {
    char *source;
    char *folder;
    msec cleanup_interval;
    msec session_timeout;
    struct relay *relay;
    int mounted; /* a lock, held while the mount is there */
    int running; /* a lock, held until we and our subprocesses have ended */

    /*
     * Only the thread uses these while it runs. A subprocess dies with the thread that started it.
     */
    struct subprocess subprocesses[SUBPROCESS_COUNT];
    int port; /* on which this run of ZooKeeper listens */
    int reservation;
    bool serving; /* the relay passes connections to that port */
    struct subprocess purger;
    int snapshots_left; /* by the purger's last run */
    pthread_t thread;
    struct mailbox *started; /* the thread posts once, and then `failure` can be read */
    GError *failure;
    struct mailbox *stop;
};

static bool take_locks(struct local_cluster *cluster, const char *folder, const char *state_dir,
                       GError **error)
{
    g_autofree char *mounted = g_build_filename(folder, "mounted", NULL);
    g_autofree char *running = g_build_filename(folder, "running", NULL);
    for (msec deadline = clock_steady() + UNMOUNT_TIMEOUT;; poll(NULL, 0, POLL_INTERVAL)) {
        g_autoptr(GError) refusal = NULL;
        cluster->mounted = files_lock(mounted, false, &refusal);
        if (cluster->mounted >= 0)
            break;
        if (fault_of(refusal) != FAULT_BUSY)
            return fail(error, fault_of(refusal), "%s", refusal->message);
        if (clock_steady() >= deadline)
            return fail(error, FAULT_BUSY,
                        "the private cluster in %s is already mounted: unmount it, or start "
                        "another with -o state-dir=FOLDER,slots=PORTS",
                        state_dir);
    }
    cluster->running = files_lock(running, false, NULL);
    if (cluster->running < 0) {
        log_info("waiting for the last mount's workers to stop");
        cluster->running = files_lock(running, true, error);
    }
    return cluster->running >= 0;
}

static char *find_supervisor(GError **error)
{
    g_autofree char *folder = NULL;
    char *path = process_find_program(SUPERVISOR_PROGRAM, &folder);
    if (!path)
        fail(error, FAULT_NOT_FOUND,
             "a private cluster needs " SUPERVISOR_PROGRAM
             " in %s or on PATH: install both programs",
             folder);
    return path;
}

/* A backup of a private cluster includes this store, so its objects need not wait for a restore. */
static bool add_own_store(struct settings *settings, const char *folder, GError **error)
{
    if (settings->store)
        return true;
    g_autofree char *store = g_build_filename(folder, "store", NULL);
    g_autofree char *option = g_strconcat("store=", store, NULL);
    settings_preset(settings, "store-retention=1m");
    return files_make_folder(store, 0700, error) &&
           settings_apply(settings, SCOPE_BOTH, option, error);
}

static bool adapt_settings(struct settings *settings, const char *folder, GError **error)
{
    if (settings->secret_file)
        return fail(error, FAULT_INVALID,
                    "a private cluster makes its own secret: drop secret-file, or name a SOURCE");
    if (settings_use_tls(settings))
        return fail(error, FAULT_INVALID,
                    "a private cluster stays on loopback, and has no TLS: drop zk-tls-ca, "
                    "zk-tls-cert and zk-tls-key, or name a SOURCE");
    g_autofree char *secret = server_secret_file(folder, error);
    if (!secret || !add_own_store(settings, folder, error))
        return false;
    /* Apply these as if the user gave them, so that they override the supervisor's defaults. */
    g_autofree char *secret_option = g_strconcat("secret-file=", secret, NULL);
    g_autofree char *state_option =
        g_strconcat("state-dir=", settings->state_dir, "/" SUPERVISOR_FOLDER, NULL);
    return settings_apply(settings, SCOPE_BOTH, secret_option, error) &&
           settings_apply(settings, SCOPE_BOTH, state_option, error) &&
           (g_hash_table_contains(settings->given, "host") ||
            settings_apply(settings, SCOPE_BOTH, "host=127.0.0.1", error));
}

static bool prepare(struct local_cluster *cluster, struct settings *settings, GError **error)
{
    const char *folder = cluster->folder = g_build_filename(settings->state_dir, "private", NULL);
    cluster->cleanup_interval = settings->cleanup_interval;
    cluster->session_timeout = settings->session_timeout;
    if (!files_make_state_dir(settings->state_dir, error) ||
        !files_make_folder(folder, 0700, error) ||
        !take_locks(cluster, folder, settings->state_dir, error) ||
        !adapt_settings(settings, folder, error))
        return false;
    cluster->relay = relay_start(error);
    if (!cluster->relay)
        return false;
    cluster->source = g_strdup_printf("127.0.0.1:%d", relay_port(cluster->relay));

    g_autoptr(GPtrArray) server = server_command(folder, error);
    char *program = server ? find_supervisor(error) : NULL;
    if (!program)
        return false;
    GPtrArray *supervisor = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(supervisor, program);
    g_ptr_array_add(supervisor, g_strdup(cluster->source));
    settings_to_arguments(settings, SCOPE_SUPERVISOR, supervisor);

    struct subprocess *subprocesses = cluster->subprocesses;
    subprocess_init(&cluster->purger, "ZooKeeper's purge",
                    server_purge_command(server->pdata[0], folder), cluster->running);
    cluster->purger.quiet = true;
    subprocess_init(&subprocesses[ZOOKEEPER], "ZooKeeper", g_steal_pointer(&server),
                    cluster->running);
    subprocess_init(&subprocesses[SUPERVISOR], "supervisor", supervisor, cluster->running);
    return true;
}

/* Each start takes a new port, since port_secure has closed the last one to every listener. */
static bool start_server(struct local_cluster *cluster, GError **error)
{
    struct subprocess *server = &cluster->subprocesses[ZOOKEEPER];
    cluster->serving = false;
    relay_set_server(cluster->relay, 0);
    files_close(&cluster->reservation);
    cluster->reservation = port_reserve(&cluster->port, error);
    if (cluster->reservation >= 0 &&
        server_prepare(cluster->folder, cluster->port, cluster->session_timeout, error))
        return subprocess_start(server, error);
    subprocess_postpone(server);
    return false;
}

/* Points the relay at ZooKeeper once that serves. Returns when to check again. */
static msec check_server(struct local_cluster *cluster)
{
    if (cluster->serving || !cluster->subprocesses[ZOOKEEPER].pid)
        return NEVER;
    cluster->serving =
        server_answers(cluster->port) && port_secure(cluster->reservation, cluster->port);
    if (!cluster->serving)
        return clock_steady() + POLL_INTERVAL;
    relay_set_server(cluster->relay, cluster->port);
    return 0;
}

/* Starts the subprocesses that are due, then waits once for output. Fails if one has failed. */
static bool supervise(struct local_cluster *cluster, msec deadline, GError **error)
{
    struct pollfd polled[SUBPROCESS_COUNT + 1];
    for (int i = 0; i < SUBPROCESS_COUNT; i++) {
        struct subprocess *subprocess = &cluster->subprocesses[i];
        if (!subprocess->pid && clock_steady() >= subprocess->start_due &&
            !(i == ZOOKEEPER ? start_server(cluster, error) : subprocess_start(subprocess, error)))
            return false;
        if (!subprocess->pid)
            deadline = MIN(deadline, subprocess->start_due);
        polled[i] = (struct pollfd){ .fd = subprocess->output, .events = POLLIN };
    }
    polled[SUBPROCESS_COUNT] = (struct pollfd){ .fd = mailbox_fd(cluster->stop), .events = POLLIN };
    msec check_due = check_server(cluster);
    poll(polled, G_N_ELEMENTS(polled), clock_poll_timeout(MIN(deadline, check_due)));
    for (int i = 0; i < SUBPROCESS_COUNT; i++) {
        if (polled[i].revents && !subprocess_read(&cluster->subprocesses[i], error))
            return false;
    }
    return true;
}

static bool await_server(struct local_cluster *cluster, GError **error)
{
    /*
     * Check the supervisor's settings now. It starts after ZooKeeper, too late to fail the mount.
     */
    struct subprocess *supervisor = &cluster->subprocesses[SUPERVISOR];
    if (!subprocess_run(supervisor, "--check", error))
        return false;
    supervisor->start_due = NEVER;
    for (msec deadline = clock_steady() + START_TIMEOUT; !cluster->serving;) {
        if (clock_steady() >= deadline)
            return fail(error, FAULT_UNAVAILABLE,
                        "the private ZooKeeper did not start in a minute");
        if (!supervise(cluster, deadline, error))
            return false;
    }
    supervisor->start_due = 0;
    return true;
}

static void stop_workers(struct subprocess *supervisor)
{
    /* If the supervisor was down, or died while stopping, we run it again to stop the workers. */
    if (!subprocess_stop(supervisor, SIGUSR1) &&
        !subprocess_run(supervisor, "--stop-workers", NULL))
        log_warning("workers may still run: mount and unmount again to stop them");
}

/* ZooKeeper's own purge runs at most once an hour, in which a busy cluster writes gigabytes. */
static void purge_if_grown(struct local_cluster *cluster)
{
    if (server_count_snapshots(cluster->folder) <= MAX(cluster->snapshots_left, SNAPSHOTS_KEPT))
        return;
    g_autoptr(GError) error = NULL;
    if (!subprocess_run(&cluster->purger, G_STRINGIFY(SNAPSHOTS_KEPT), &error))
        log_warning("%s", error->message);
    cluster->snapshots_left = server_count_snapshots(cluster->folder);
}

static void *run(void *context)
{
    struct local_cluster *cluster = context;
    bool started = await_server(cluster, &cluster->failure);
    mailbox_post(cluster->started, cluster);
    for (msec purge_due = clock_steady() + cluster->cleanup_interval;
         started && !mailbox_take(cluster->stop);) {
        if (clock_steady() >= purge_due) {
            purge_if_grown(cluster);
            purge_due = clock_steady() + cluster->cleanup_interval;
        }
        g_autoptr(GError) error = NULL;
        if (!supervise(cluster, purge_due, &error))
            log_warning("%s; starting it again", error->message);
    }
    if (started)
        stop_workers(&cluster->subprocesses[SUPERVISOR]);
    /* SIGKILL loses nothing, since ZooKeeper syncs each write before it acknowledges it. */
    subprocess_clear(&cluster->subprocesses[SUPERVISOR]);
    subprocess_clear(&cluster->subprocesses[ZOOKEEPER]);
    subprocess_clear(&cluster->purger);
    return NULL;
}

static void cluster_free(struct local_cluster *cluster)
{
    g_clear_pointer(&cluster->relay, relay_stop);
    files_close(&cluster->reservation);
    files_close(&cluster->mounted);
    files_close(&cluster->running);
    mailbox_free(cluster->started);
    mailbox_free(cluster->stop);
    g_free(cluster->source);
    g_free(cluster->folder);
    g_free(cluster);
}

static bool start_thread(struct local_cluster *cluster, GError **error)
{
    thread_start(&cluster->thread, "local-cluster", run, cluster);
    while (!mailbox_take(cluster->started))
        mailbox_wait(cluster->started, NEVER);
    if (!cluster->failure)
        return true;
    pthread_join(cluster->thread, NULL);
    g_autofree char *disk = files_describe_full_disk(cluster->folder);
    if (disk)
        g_prefix_error(&cluster->failure, "%s; ", disk);
    g_propagate_error(error, g_steal_pointer(&cluster->failure));
    return false;
}

struct local_cluster *local_start(struct settings *settings, GError **error)
{
    struct local_cluster *cluster = g_new(struct local_cluster, 1);
    *cluster = (struct local_cluster){
        .reservation = -1,
        .mounted = -1,
        .running = -1,
        .started = mailbox_new(NULL),
        .stop = mailbox_new(NULL),
    };
    if (!prepare(cluster, settings, error) || !start_thread(cluster, error))
        g_clear_pointer(&cluster, cluster_free);
    return cluster;
}

const char *local_source(const struct local_cluster *cluster)
{
    return cluster->source;
}

void local_unmounted(struct local_cluster *cluster)
{
    files_close(&cluster->mounted);
}

void local_stop(struct local_cluster *cluster)
{
    mailbox_post(cluster->stop, cluster);
    pthread_join(cluster->thread, NULL);
    cluster_free(cluster);
}
