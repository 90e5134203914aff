/* A simulated mount: the engine, timer and cleanup as native.c wires them, but without FUSE. */
#include "world.h"

#include "../../src/native/cleanup.h"

#include "topofs/spec/bundle.h"
#include "topofs/spec/package.h"

#include <inttypes.h>

/* Runs in the middle of a step of the engine or the cleanup, and may inject a fault there. */
static void interleave(void *owner)
{
    struct mount *mount = owner;
    if (!one_in(world.calls_per_fault / 8))
        return;
    switch (pick(32)) {
    case 0:
        mount_crash(mount, pick_time(4 * SECOND));
        break;
    case 1:
        mount_freeze(mount, pick_time(5 * SECOND));
        break;
    case 2:
        trace("%s loses its connection in mid-step", mount->name);
        client_cut(mount->config.zk, pick_time(3 * SECOND));
        break;
    default:
        world_run(pick(4) ? 0 : pick_time(50));
    }
}

static void start_daemon(struct mount *mount)
{
    trace("%s starts", mount->name);
    mount->messages = mailbox_new((GDestroyNotify)engine_message_free);
    struct zk *zk =
        client_new(mount->settings.session_timeout, engine_message_post_notice, mount->messages);
    zk->interleave = interleave;
    zk->owner = mount;
    zk->refusals = &world.refusals;
    zk->commits_per_loss = world.calls_per_fault / 4;
    mount->config = (struct engine_config){
        .backend = { .settings = &mount->settings,
                     .mount_identity = mount->name,
                     .least_chained_workers = least_chained_workers(),
                     .updates = mailbox_new((GDestroyNotify)update_free) },
        .host = mount->name,
        .zk = zk,
        .delayed_events = mailbox_new((GDestroyNotify)delayed_event_free),
        .cleanup_requests = mailbox_new(g_free),
    };
    mount->engine = engine_new(&mount->config);
    mount->timer = timer_new(mount->settings.monitor_interval, mount->messages);
    mount->next_round = 0;
    mount->last_seq = UNKNOWN;
    mount->dead = false;
}

static void free_daemon(struct mount *mount)
{
    g_clear_pointer(&mount->engine, engine_free);
    timer_free(mount->timer);
    client_free(mount->config.zk);
    mailbox_free(mount->config.backend.updates);
    mailbox_free(mount->config.delayed_events);
    mailbox_free(mount->config.cleanup_requests);
    mailbox_free(mount->messages);
    g_hash_table_remove_all(mount->topologies);
    g_hash_table_remove_all(mount->supervisors);
    g_ptr_array_set_size(mount->events, 0);
    mount->connected = false;
    mount->role = ROLE_STANDBY;
}

struct mount *mount_add(bool observer)
{
    struct mount *mount = g_new(struct mount, 1);
    *mount = (struct mount){
        .name = g_strdup_printf("mount%u", world.mounts->len + 1),
        .skew = pick_time(200 * SECOND) - 100 * SECOND,
        .topologies = g_hash_table_new_full(g_str_hash, g_str_equal, NULL,
                                            (GDestroyNotify)model_topology_free),
        .supervisors = g_hash_table_new_full(g_str_hash, g_str_equal, NULL,
                                             (GDestroyNotify)model_supervisor_free),
        .events = events_new(),
    };
    settings_init(&mount->settings);
    g_autoptr(GPtrArray) options = g_ptr_array_new_with_free_func(g_free);
    settings_split(world.settings, options);
    EACH (const char, option, options)
        MUST(settings_apply(&mount->settings, SCOPE_MOUNT, option, NULL), "bad option %s", option);
    mount->settings.observer = observer;
    g_ptr_array_add(world.mounts, mount);
    return mount;
}

void mount_free(struct mount *mount)
{
    if (mount->engine)
        free_daemon(mount);
    g_hash_table_unref(mount->topologies);
    g_hash_table_unref(mount->supervisors);
    g_ptr_array_unref(mount->events);
    settings_clear(&mount->settings);
    g_free(mount->name);
    g_free(mount);
}

static void show_records(struct mount *mount, struct update *update)
{
    MUST(update->seq >= mount->seq, "%s goes back in time", mount->name);
    if (update->kind == UPDATE_RESET) {
        g_hash_table_remove_all(mount->topologies);
        g_hash_table_remove_all(mount->supervisors);
    }
    EACH (const char, name, update->gone_topologies)
        MUST(g_hash_table_remove(mount->topologies, name), "%s is gone, but never came", name);
    EACH (const char, id, update->gone_supervisors)
        MUST(g_hash_table_remove(mount->supervisors, id), "%s is gone, but never came", id);
    while (update->topologies->len > 0) {
        struct model_topology *topology = g_ptr_array_steal_index(update->topologies, 0);
        if (world.planted == PLANTED_NO_REASON)
            g_clear_pointer(&topology->reason, g_free);
        g_hash_table_replace(mount->topologies, topology->name, topology);
    }
    while (update->supervisors->len > 0) {
        struct model_supervisor *supervisor = g_ptr_array_steal_index(update->supervisors, 0);
        g_hash_table_replace(mount->supervisors, supervisor->id, supervisor);
    }
    /* The audit's older events have gaps between them. */
    EACH (const struct event, event, update->events) {
        if (update->kind == UPDATE_DELTA)
            check_shown_event(mount, event);
    }
    g_ptr_array_extend_and_steal(mount->events, update->events);
    update->events = events_new();
    mount->seq = mount->last_seq = update->seq;
}

static void set_answer(struct outcome *outcome, enum fault fault, const char *message)
{
    trace("%s answers %" PRIu64 ": %s %s", outcome->mount->name, outcome->call_id,
          fault_name(fault), message);
    MUST(!outcome->answered, "command %" PRIu64 " has two answers", outcome->call_id);
    outcome->answered = true;
    outcome->fault = fault;
    g_free(outcome->message);
    outcome->message = g_strdup(message);
    check_answer(outcome);
}

/* A real mount would send again the followers that have not run. */
static void show_answer(const struct update *update)
{
    struct outcome **outcomes = (struct outcome **)world.outcomes->pdata + update->call_id;
    MUST(update->followers <= outcomes[0]->followers, "more commands have run than were sent");
    for (int i = 0; i <= outcomes[0]->followers; i++) {
        if (i <= update->followers || update->fault == FAULT_IN_DOUBT)
            set_answer(outcomes[i], update->fault, update->message);
        else
            set_answer(outcomes[i], FAULT_INTERRUPTED, "its turn has not come");
    }
}

static void show_updates(struct mount *mount)
{
    for (struct update *update; (update = mailbox_take(mount->config.backend.updates));
         update_free(update)) {
        if (update->kind == UPDATE_FATAL) {
            MUST(world.refusals.code != 0, "%s gave up: %s", mount->name, update->message);
            mount_crash(mount, SECOND);
        }
        if (update->kind == UPDATE_RESET || update->kind == UPDATE_DELTA)
            show_records(mount, update);
        if (update->kind == UPDATE_DONE)
            show_answer(update);
        if (update->kind == UPDATE_LINK) {
            mount->connected = update->link.connected;
            mount->role = update->link.role;
        }
    }
}

void mount_crash(struct mount *mount, msec downtime)
{
    if (!mount->engine || mount->dead)
        return;
    trace("%s is killed", mount->name);
    show_updates(mount);
    mount->dead = true;
    mount->restart_at = sim.now + downtime;
    client_cut(mount->config.zk, DAY);
    EACH (struct outcome, outcome, world.outcomes)
        outcome->orphaned |= outcome->mount == mount && !outcome->answered;
}

void mount_freeze(struct mount *mount, msec duration)
{
    if (!mount->engine || mount->dead || mount->frozen)
        return;
    trace("%s stands still for %" PRId64 " ms", mount->name, duration);
    mount->frozen = true;
    client_freeze(mount->config.zk);
    world_run(duration);
    client_thaw(mount->config.zk);
    mount->frozen = false;
}

static void step_engine(struct mount *mount)
{
    for (struct engine_message *message; (message = mailbox_take(mount->messages));) {
        engine_receive(mount->engine, message);
        mount->next_round = 0;
    }
    if (clock_steady() < mount->next_round)
        return;
    mount->in_engine = true;
    mount->next_round = engine_work(mount->engine);
    mount->in_engine = false;
}

static bool step_cleanup(struct mount *mount)
{
    g_autofree struct cleanup_request *request = mailbox_take(mount->config.cleanup_requests);
    mount->in_cleanup = true;
    if (request)
        cleanup_run(mount->config.zk, request, mount->messages);
    mount->in_cleanup = false;
    return request != NULL;
}

static msec step_timer(struct mount *mount)
{
    for (struct delayed_event *delayed_event;
         (delayed_event = mailbox_take(mount->config.delayed_events));)
        timer_arm(mount->timer, delayed_event);
    return timer_fire(mount->timer);
}

static msec step_daemon(struct mount *mount)
{
    client_step(mount->config.zk);
    step_timer(mount);
    int64_t zxid = ensemble_zxid();
    if (!mount->in_engine && !mount->dead)
        step_engine(mount);
    bool cleaned = !mount->in_cleanup && !mount->dead && step_cleanup(mount);
    if (mount->dead)
        return sim.now;
    show_updates(mount);

    /* The engine hears of its own writes only in the next round. */
    struct zk *zk = mount->config.zk;
    msec next = MIN(step_timer(mount), mount->in_engine ? NEVER : mount->next_round);
    next = next == NEVER ? NEVER : next - mount->skew;
    msec network = zk->connected ? MAX(zk->lag_until, sim.now) : zk->reconnect_at;
    if (!zk->connected || zk->seen < ensemble_zxid())
        next = MIN(next, network);
    struct engine_message *waiting = mount->in_engine ? NULL : mailbox_take(mount->messages);
    if (waiting) {
        engine_receive(mount->engine, waiting);
        mount->next_round = 0;
    }
    bool busy = waiting || cleaned || ensemble_zxid() != zxid;
    return busy ? sim.now : MIN(next, zk->in_flight ? zk->arrives_at : NEVER);
}

msec mount_step(struct mount *mount)
{
    if (mount->frozen || (mount->dead && (mount->in_engine || mount->in_cleanup)))
        return NEVER;
    sim.skew = mount->skew;
    if (mount->engine && mount->dead)
        free_daemon(mount);
    if (!mount->engine && sim.now < mount->restart_at)
        return mount->restart_at;
    if (!mount->engine)
        start_daemon(mount);
    return step_daemon(mount);
}

/* A package stands for the same files as the empty bundle, with modes that a bundle drops. */
static GBytes *pack_files(const char *spec)
{
    g_autoptr(GPtrArray) none = bundle_new();
    g_autoptr(GBytes) bundle = bundle_pack(none, NULL);
    const char *archive = strstr(spec, PACKAGE) ? "an archive" : world.archive;
    if (!archive)
        return g_steal_pointer(&bundle);

    SCOPED(command) *old = command_parse("apply a", 7, CONTROL_ROOT, NULL, NATIVE_VERBS, NULL);
    command_attach_files(old, spec, bundle, NULL);
    g_autoptr(GBytes) bytes = g_bytes_new(archive, strlen(archive));
    g_autofree char *sha256 = g_compute_checksum_for_bytes(G_CHECKSUM_SHA256, bytes);
    return package_encode(&(struct package){ .sha256 = sha256,
                                             .size = (int64_t)strlen(archive),
                                             .archive = bytes,
                                             .format_1_digest = old->digest });
}

/* Adds an outcome, which has its answer already if this returns NULL. */
static struct command *take_line(struct mount *mount, const char *line, const char *spec)
{
    struct outcome *outcome = g_new(struct outcome, 1);
    *outcome = (struct outcome){ .call_id = world.outcomes->len, .mount = mount };
    g_ptr_array_add(world.outcomes, outcome);
    trace("%s is told %" PRIu64 ": %s", mount->name, outcome->call_id, line);

    g_autoptr(GError) error = NULL;
    g_autofree char *tagged = g_strdup_printf("%s --reason %" PRIu64, line, outcome->call_id);
    SCOPED(command) *command =
        command_parse(tagged, strlen(tagged), CONTROL_ROOT, NULL, NATIVE_VERBS, &error);
    if (!command || !mount->engine || mount->dead) {
        outcome->answered = true;
        outcome->fault = command ? FAULT_UNAVAILABLE : fault_of(error);
        outcome->message = g_strdup(command ? "nothing is mounted" : error->message);
        return NULL;
    }
    command->user = g_strdup("operator");
    command->host = g_strdup(mount->name);
    if (verb_takes_files(command->verb)) {
        g_autoptr(GBytes) files = pack_files(spec);
        command_attach_files(command, spec, files, NULL);
    }
    return g_steal_pointer(&command);
}

struct outcome *mount_send_lines(struct mount *mount, char *const *lines, char *const *specs)
{
    guint call_id = world.outcomes->len;
    struct command *command = take_line(mount, lines[0], specs[0]);
    struct outcome *outcome = world.outcomes->pdata[call_id];
    if (!command)
        return outcome;
    struct command *follower = NULL;
    for (guint i = 1; lines[i] && (follower = take_line(mount, lines[i], specs[i])); i++) {
        command_add_follower(command, follower);
        ((struct outcome *)world.outcomes->pdata[call_id + i])->previous =
            world.outcomes->pdata[call_id + i - 1];
        outcome->followers++;
    }
    struct engine_message *message = engine_message_new(MESSAGE_COMMAND);
    message->call_id = call_id;
    message->deadline = sim.now + mount->skew + mount->settings.command_timeout;
    message->command = command;
    mailbox_post(mount->messages, message);
    return outcome;
}

struct outcome *mount_send(struct mount *mount, const char *line, const char *spec)
{
    return mount_send_lines(mount, (char *[]){ (char *)line, NULL }, (char *[]){ (char *)spec });
}

void mount_cancel(const struct outcome *outcome)
{
    if (outcome->answered || outcome->orphaned)
        return;
    trace("command %" PRIu64 " is interrupted", outcome->call_id);
    struct engine_message *message = engine_message_new(MESSAGE_CANCEL);
    message->call_id = outcome->call_id;
    mailbox_post(outcome->mount->messages, message);
}
