#include "command_queue.h"

#include "topofs/base/each.h"
#include "topofs/base/log.h"
#include "topofs/base/text.h"

enum {
    ERRANDS_AT_ONCE = 8
};

struct job {
    uint64_t ticket;
    struct storm_sender sender;
    msec deadline;
    bool canceled;
    struct storm_errand *errand; /* NULL while it waits its turn */
    bool returned;
};

static void job_free(struct job *job)
{
    g_clear_pointer(&job->errand, storm_errand_free);
    command_free(job->sender.command);
    g_free(job);
}

void storm_desk_init(struct storm_desk *desk, struct storm_follower *follower,
                     struct mailbox *updates)
{
    *desk = (struct storm_desk){
        .follower = follower, .updates = updates, .returns = mailbox_new(NULL), .hopeless = NEVER
    };
}

void storm_desk_clear(struct storm_desk *desk)
{
    for (GList *link = desk->jobs.head; link; link = link->next)
        storm_desk_cancel(desk, ((struct job *)link->data)->ticket);
    if (desk->inquiry)
        storm_errand_recall(desk->inquiry);
    while (desk->errands > 0 || desk->inquiry) {
        mailbox_wait(desk->returns, NEVER);
        storm_desk_collect(desk);
    }
    g_queue_clear_full(&desk->jobs, (GDestroyNotify)job_free);
    mailbox_free(desk->returns);
    g_free(desk->inquiry_failure);
}

void storm_desk_add(struct storm_desk *desk, uint64_t ticket, struct command *command,
                    msec deadline)
{
    struct job *job = g_new(struct job, 1);
    *job = (struct job){ .ticket = ticket, .sender.command = command, .deadline = deadline };
    g_queue_push_tail(&desk->jobs, job);
}

void storm_desk_cancel(struct storm_desk *desk, uint64_t ticket)
{
    for (GList *link = desk->jobs.head; link; link = link->next) {
        struct job *job = link->data;
        if (job->ticket != ticket)
            continue;
        job->canceled = true;
        if (job->errand)
            storm_errand_recall(job->errand);
    }
}

void storm_desk_publish(struct storm_desk *desk)
{
    struct storm_mirror *mirror = desk->follower->mirror;
    EACH (const char, complaint, mirror->complaints)
        log_warning("%s", complaint);
    g_ptr_array_set_size(mirror->complaints, 0);

    struct update *update = storm_take_update(mirror);
    if (update)
        mailbox_post(desk->updates, update);
}

static struct storm_topology *topology_with_id(const struct storm_desk *desk, const char *id)
{
    return g_hash_table_lookup(desk->follower->mirror->topologies, id);
}

static void answer(struct storm_desk *desk, struct job *job, enum fault fault, const char *message)
{
    struct storm_topology *topology = job->errand ? topology_with_id(desk, job->errand->id) : NULL;
    if (topology)
        topology->sender = NULL;
    if (fault == FAULT_UNAVAILABLE && job->canceled)
        fault = FAULT_INTERRUPTED;
    g_autofree char *explained = NULL;
    if (fault == FAULT_UNAVAILABLE || fault == FAULT_INTERRUPTED)
        explained = g_strdup_printf("%s: nothing was done", message);
    else if (fault == FAULT_IN_DOUBT)
        explained = g_strdup_printf("%s: it was sent, and may still run: see events", message);

    storm_desk_publish(desk);
    mailbox_post(desk->updates,
                 update_new_done(job->ticket, fault, explained ? explained : message));
    g_queue_remove(&desk->jobs, job);
    job_free(job);
}

/* "removal in 30s", or NULL if the topology waits for nothing. */
static char *describe_wait(const struct storm_desk *desk, const struct storm_topology *topology)
{
    if (!topology || topology->due == UNKNOWN)
        return NULL;
    const char *what = topology->status == STATUS_KILLED ? "removal" : "placement";
    msec left = topology->due - desk->follower->mirror->now.steady;
    if (left <= 0)
        return g_strdup_printf("%s is due", what);
    return g_strdup_printf("%s in %s", what,
                           text_duration((left + SECOND - 1) / SECOND * SECOND).text);
}

static char *describe_success(const struct storm_desk *desk, const struct job *job)
{
    const struct storm_topology *topology = topology_with_id(desk, job->errand->id);
    char *wait = describe_wait(desk, topology);
    if (wait || !topology)
        return wait ? wait : g_strdup("removed");
    bool unchanged =
        job->errand->from == topology->status && job->sender.command->verb != VERB_REBALANCE;
    return g_strdup_printf("%s %s", unchanged ? "already" : "now", status_names[topology->status]);
}

/* `current` says whether the mirror has been read since the errand returned. */
static void conclude(struct storm_desk *desk, struct job *job, bool current)
{
    const GError *error = job->errand->error;
    g_autofree char *message = NULL;
    if (!error && current) {
        storm_record_command(desk->follower->mirror, &job->sender, job->errand->from);
        message = describe_success(desk, job);
    } else if (!error) {
        storm_assume_command(desk->follower->mirror, &job->sender, job->errand->from);
        message = g_strdup("Nimbus has accepted it, but this mount is stale");
    } else if (fault_of(error) == FAULT_BUSY) {
        g_autofree char *wait = describe_wait(desk, topology_with_id(desk, job->errand->id));
        g_autofree char *aside = wait ? g_strdup_printf(" (%s)", wait) : g_strdup("");
        message = g_strdup_printf("%s%s: only \"kill\" is accepted now", error->message, aside);
    } else {
        message = g_strdup(error->message);
    }
    answer(desk, job, fault_of(error), message);
}

static void take_inquiry(struct storm_desk *desk)
{
    SCOPED(storm_errand) *inquiry = g_steal_pointer(&desk->inquiry);
    struct storm_topology *topology = topology_with_id(desk, inquiry->id);
    if (topology && inquiry->task_runs)
        storm_put_components(desk->follower->mirror, topology, inquiry->task_runs);
    if (!inquiry->error)
        return;
    /* Nimbus may fail the others too. They keep their places, in case it fails only this one. */
    desk->follower->naming_paused = true;
    if (inquiry->recalled || g_strcmp0(inquiry->error->message, desk->inquiry_failure) == 0)
        return;
    g_free(desk->inquiry_failure);
    desk->inquiry_failure = g_strdup(inquiry->error->message);
    log_warning("some components have no names: %s", desk->inquiry_failure);
}

void storm_desk_collect(struct storm_desk *desk)
{
    for (struct storm_errand *errand; (errand = mailbox_take(desk->returns));) {
        storm_errand_join(errand);
        for (GList *link = desk->jobs.head; link; link = link->next) {
            struct job *job = link->data;
            job->returned |= job->errand == errand;
        }
        if (errand == desk->inquiry)
            take_inquiry(desk);
        else
            desk->errands--;
    }
}

static void inquire(struct storm_desk *desk)
{
    const struct storm_mirror *mirror = desk->follower->mirror;
    if (!mirror->leader || desk->follower->naming_paused)
        return;
    while (!desk->inquiry && !worklist_is_empty(&desk->follower->unnamed)) {
        g_autofree char *id = worklist_take(&desk->follower->unnamed);
        const struct storm_topology *topology = topology_with_id(desk, id);
        if (topology && storm_lacks_components(topology))
            desk->inquiry = storm_errand_start(desk->follower->zk, id, NULL,
                                               clock_steady() + mirror->settings->command_timeout,
                                               desk->returns);
    }
}

static void refuse_unknown(struct storm_desk *desk, struct job *job, bool name_is_taken)
{
    const struct command *command = job->sender.command;
    g_autofree char *message =
        command->id
            ? g_strdup_printf("this %s has been removed%s", command->name,
                              name_is_taken ? ", and its name is now another topology's" : "")
            : g_strdup_printf("no topology is named %s: see index", command->name);
    answer(desk, job, FAULT_NOT_FOUND, message);
}

/* Nimbus takes a name, so of two that share one it may pick either. */
static bool has_namesake(const struct storm_mirror *mirror, const struct storm_topology *topology)
{
    EACH_VALUE (const struct storm_topology, other, mirror->topologies) {
        if (other != topology && g_str_equal(other->storm_name, topology->storm_name))
            return true;
    }
    return false;
}

/* Binds the command to an id, and sends it once its topology has no earlier one under way. */
static bool dispatch(struct storm_desk *desk, struct job *job, GError **error)
{
    struct command *command = job->sender.command;
    const struct storm_mirror *mirror = desk->follower->mirror;
    /* It may have been submitted a moment ago. */
    if (!g_hash_table_contains(mirror->by_name, command->name) &&
        !storm_follower_catch_up(desk->follower, NULL, error))
        return false;
    struct storm_topology *topology = g_hash_table_lookup(mirror->by_name, command->name);
    if (!topology || (command->id && !g_str_equal(command->id, topology->id))) {
        refuse_unknown(desk, job, topology);
        return true;
    }
    if (has_namesake(mirror, topology)) {
        answer(desk, job, FAULT_SYSTEM,
               "two topologies have this name, and Nimbus may take either: see index, and use the "
               "storm command if that does not matter");
        return true;
    }
    if (!command->id)
        command->id = g_strdup(topology->id);

    if (!topology->sender && desk->errands < ERRANDS_AT_ONCE) {
        topology->sender = &job->sender;
        desk->errands++;
        /* `hopeless` is a turn behind, and the leader may have come back in this one. */
        bool may_wait = mirror->leader || clock_steady() < desk->hopeless;
        msec deadline = may_wait ? job->deadline : desk->hopeless;
        job->errand = storm_errand_start(desk->follower->zk, topology->id, &job->sender, deadline,
                                         desk->returns);
    }
    return true;
}

static bool serve_job(struct storm_desk *desk, struct job *job, GError **error)
{
    if (!job->errand)
        return job->canceled || dispatch(desk, job, error);
    if (!job->returned)
        return true;
    if (!storm_follower_catch_up(desk->follower, job->errand->id, error))
        return false;
    conclude(desk, job, true);
    return true;
}

bool storm_desk_serve(struct storm_desk *desk, GError **error)
{
    for (GList *link = desk->jobs.head, *next; link; link = next) {
        next = link->next;
        if (!serve_job(desk, link->data, error))
            return false;
    }
    inquire(desk);
    return true;
}

msec storm_desk_expire(struct storm_desk *desk, const char *outage)
{
    msec now = clock_steady();
    const msec timeout = desk->follower->mirror->settings->command_timeout;
    desk->hopeless = outage ? MIN(desk->hopeless, now + timeout) : NEVER;

    msec next_deadline = NEVER;
    for (GList *link = desk->jobs.head, *next; link; link = next) {
        next = link->next;
        struct job *job = link->data;
        if (job->errand && !job->returned)
            continue; /* the errand keeps the deadline */
        msec deadline = MIN(job->deadline, desk->hopeless);
        bool waits = !job->canceled && now < deadline;
        if (waits && !(job->errand && job->errand->error))
            next_deadline = MIN(next_deadline, deadline);
        else if (job->errand)
            conclude(desk, job, false);
        else
            answer(desk, job, FAULT_UNAVAILABLE,
                   outage ? outage : "Nimbus has not answered the commands before it");
    }
    return next_deadline;
}
