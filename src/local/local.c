#include "topofs/local/local.h"

#include "ports.h"
#include "relay.h"
#include "server.h"
#include "subprocess.h"

#include "topofs/base/files.h"
#include "topofs/base/log.h"
#include "topofs/base/mailbox.h"
#include "topofs/base/process.h"
#include "topofs/base/thread.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#define SUPERVISOR_PROGRAM "topofs-supervisor"
/*
 * Our supervisor's state-dir, within ours. A real cluster's supervisor has the same default as we
 * do, and each would adopt the other's workers. Not within "private", which workers cannot enter.
 */
#define SUPERVISOR_FOLDER "private-supervisor"
/* umount returns a moment before the old daemon learns of it. */
#define UNMOUNT_PATIENCE (2 * SECOND)
#define START_PATIENCE MINUTE
/* Neither a lock's release nor a port's opening can be waited for with a deadline. */
#define LOOK_EVERY (SECOND / 100)
/* The fewest that ZooKeeper allows. */
#define SNAPSHOTS_KEPT 3

enum {
    ZOOKEEPER,
    SUPERVISOR,
    SERVICE_COUNT
};

struct local_cluster {
    char *source;
    char *folder;
    msec cleanup_interval;
    msec session_timeout;
    struct relay *relay;
    int mounted; /* a lock, held while the mount is there */
    int running; /* a lock, held until we and our services have ended */

    /* The thread's alone while it runs: the services die with the thread that started them. */
    struct service services[SERVICE_COUNT];
    int port; /* of this run of ZooKeeper */
    int reservation;
    bool serving; /* the relay leads there */
    struct service purger;
    int snapshots_left; /* by its last run */
    pthread_t thread;
    struct mailbox *started; /* one message, after which `failure` can be read */
    GError *failure;
    struct mailbox *stop;
};

static bool take_locks(struct local_cluster *cluster, const char *folder, const char *state_dir,
                       GError **error)
{
    g_autofree char *mounted = g_build_filename(folder, "mounted", NULL);
    g_autofree char *running = g_build_filename(folder, "running", NULL);
    for (msec deadline = clock_steady() + UNMOUNT_PATIENCE;; poll(NULL, 0, LOOK_EVERY)) {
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

static bool adapt_settings(struct settings *settings, const char *folder, GError **error)
{
    if (settings->secret_file)
        return fail(error, FAULT_INVALID,
                    "a private cluster makes its own secret: drop secret-file, or name a SOURCE");
    g_autofree char *secret = server_secret_file(folder, error);
    if (!secret)
        return false;
    /* As if given, so that the supervisor gets them whatever its own defaults are. */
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

    struct service *services = cluster->services;
    service_init(&cluster->purger, "ZooKeeper's purge",
                 server_purge_command(server->pdata[0], folder), cluster->running);
    cluster->purger.quiet = true;
    service_init(&services[ZOOKEEPER], "ZooKeeper", g_steal_pointer(&server), cluster->running);
    service_init(&services[SUPERVISOR], "supervisor", supervisor, cluster->running);
    return true;
}

/* On a new port each time, since the last is closed to every listener. */
static bool start_server(struct local_cluster *cluster, GError **error)
{
    struct service *server = &cluster->services[ZOOKEEPER];
    cluster->serving = false;
    relay_set_server(cluster->relay, 0);
    files_close(&cluster->reservation);
    cluster->reservation = port_reserve(&cluster->port, error);
    if (cluster->reservation >= 0 &&
        server_prepare(cluster->folder, cluster->port, cluster->session_timeout, error))
        return service_start(server, error);
    service_postpone(server);
    return false;
}

/* Returns when to look again. */
static msec look_for_server(struct local_cluster *cluster)
{
    if (cluster->serving || !cluster->services[ZOOKEEPER].pid)
        return NEVER;
    cluster->serving =
        server_answers(cluster->port) && port_secure(cluster->reservation, cluster->port);
    if (!cluster->serving)
        return clock_steady() + LOOK_EVERY;
    relay_set_server(cluster->relay, cluster->port);
    return 0;
}

/* Starts the services that are due, and relays their output once. Fails if one has failed. */
static bool tend(struct local_cluster *cluster, msec deadline, GError **error)
{
    struct pollfd polled[SERVICE_COUNT + 1];
    for (int i = 0; i < SERVICE_COUNT; i++) {
        struct service *service = &cluster->services[i];
        if (!service->pid && clock_steady() >= service->start_due &&
            !(i == ZOOKEEPER ? start_server(cluster, error) : service_start(service, error)))
            return false;
        if (!service->pid)
            deadline = MIN(deadline, service->start_due);
        polled[i] = (struct pollfd){ .fd = service->output, .events = POLLIN };
    }
    polled[SERVICE_COUNT] = (struct pollfd){ .fd = mailbox_fd(cluster->stop), .events = POLLIN };
    msec look_due = look_for_server(cluster);
    poll(polled, G_N_ELEMENTS(polled), clock_poll_timeout(MIN(deadline, look_due)));
    for (int i = 0; i < SERVICE_COUNT; i++) {
        if (polled[i].revents && !service_read(&cluster->services[i], error))
            return false;
    }
    return true;
}

static bool await_server(struct local_cluster *cluster, GError **error)
{
    /* It starts only once ZooKeeper serves, which is too late for it to fail our start. */
    struct service *supervisor = &cluster->services[SUPERVISOR];
    if (!service_run(supervisor, "--check", error))
        return false;
    supervisor->start_due = NEVER;
    for (msec deadline = clock_steady() + START_PATIENCE; !cluster->serving;) {
        if (clock_steady() >= deadline)
            return fail(error, FAULT_UNAVAILABLE,
                        "the private ZooKeeper did not start in a minute");
        if (!tend(cluster, deadline, error))
            return false;
    }
    supervisor->start_due = 0;
    return true;
}

static void stop_workers(struct service *supervisor)
{
    /* The second is for one that was down, or died on the way. */
    if (!service_stop(supervisor, SIGUSR1) && !service_run(supervisor, "--stop-workers", NULL))
        log_warning("workers may still run: mount and unmount again to stop them");
}

/* The server's own purge runs once an hour at most, in which a busy cluster writes gigabytes. */
static void purge_if_grown(struct local_cluster *cluster)
{
    if (server_count_snapshots(cluster->folder) <= MAX(cluster->snapshots_left, SNAPSHOTS_KEPT))
        return;
    g_autoptr(GError) error = NULL;
    if (!service_run(&cluster->purger, G_STRINGIFY(SNAPSHOTS_KEPT), &error))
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
        if (!tend(cluster, purge_due, &error))
            log_warning("%s; starting it again", error->message);
    }
    if (started)
        stop_workers(&cluster->services[SUPERVISOR]);
    /* ZooKeeper syncs before it acknowledges, so a gentler end would save nothing. */
    service_clear(&cluster->services[SUPERVISOR]);
    service_clear(&cluster->services[ZOOKEEPER]);
    service_clear(&cluster->purger);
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
