/*
 * `fleet SOURCE FIRST COUNT SLOTS` simulates the supervisors sFIRST and up, until it is killed.
 *
 * Each has a ZooKeeper session of its own, the default settings and the real supervisor's zk_link:
 * it follows its orders and reports as a real one does. But it fetches no files, serves no log and
 * starts no process, and so a worker is running and stable as soon as it is ordered.
 */
#include "../../src/supervisor/zk_link.h"

#include "topofs/base/each.h"
#include "topofs/base/labels.h"
#include "topofs/base/log.h"
#include "topofs/base/mailbox.h"

#include <err.h>
#include <unistd.h>

#define FIRST_PORT 7700
#define ZONES 10
#define JOIN_AGAIN_AFTER SECOND

struct simulated {
    struct settings settings;
    struct state_dir state_dir;
    struct zk_link *link;
    struct report *report;
    msec beat_due;
};

static void follow_orders(struct report *report, const struct orders *orders)
{
    SCOPED(report) *before = report_new();
    g_ptr_array_extend_and_steal(before->workers, g_steal_pointer(&report->workers));
    report->workers = g_ptr_array_new_with_free_func((GDestroyNotify)worker_report_free);
    report->orders_seq = orders->seq;

    EACH (const struct order, order, orders->workers) {
        if (order->deferred)
            continue;
        const struct worker_report *old = report_find(before, order->port);
        bool runs_on = old && old->generation == order->generation;
        struct worker_report *worker = report_add(report);
        worker->port = order->port;
        worker->topology_id =
            runs_on ? shared_text_ref(old->topology_id) : shared_text_of(order->topology_id);
        worker->worker = order->worker;
        worker->generation = order->generation;
        worker->state = WORKER_RUNNING;
        worker->stable = true;
        worker->pid = runs_on ? old->pid : g_random_int_range(2, 1 << 22);
        worker->started = runs_on ? old->started : clock_steady();
    }
}

static void run_pass(struct simulated *self)
{
    struct zk_link *link = self->link;
    if (!link->joined && !zk_link_check_root(link, NULL))
        return;
    bool has_changed = !link->joined || link->orders_changed;
    if (has_changed) {
        g_autoptr(GError) error = NULL;
        SCOPED(orders) *orders = zk_link_read_orders(link, &error);
        if (error)
            return;
        if (orders)
            follow_orders(self->report, orders);
    }

    msec now = self->report->clock = clock_steady();
    bool beats = now >= self->beat_due;
    if (beats)
        self->beat_due = zk_link_next_beat(link);
    if (has_changed || beats)
        zk_link_report(link, self->report, NULL);
}

G_GNUC_NORETURN static void *serve(void *context)
{
    struct simulated *self = context;
    struct zk_link *link = self->link;
    for (;;) {
        zk_link_take_notices(link);
        msec renewal = zk_maintain(link->zk);
        run_pass(self);
        msec due = link->joined ? self->beat_due : clock_steady() + JOIN_AGAIN_AFTER;
        mailbox_wait(link->notices, MIN(due, renewal));
    }
}

static struct report *first_report(const struct state_dir *state_dir, int number)
{
    const GArray *slots = state_dir->settings->slots;
    struct report *report = report_new();
    report->instance = g_strdup(state_dir->instance);
    report->release = g_strdup(TOPOFS_VERSION);
    report->host = g_strconcat(state_dir->id, ".invalid", NULL);
    g_array_append_vals(report->slots, slots->data, slots->len);
    g_autofree char *labels =
        g_strdup_printf("%s zone=z%d", number % 3 ? "ssd" : "hdd", number % ZONES);
    report->labels = labels_add_builtin(labels, state_dir->id, "simulated");
    report->capacity = (struct resources){ .memory = 64 * GIB, .cpu = (int64_t)16 * CORE };
    return report;
}

static void start(struct simulated *self, const char *source, int number, int slots)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *setting = g_strdup_printf("slots=%d-%d", FIRST_PORT, FIRST_PORT + slots - 1);
    settings_init(&self->settings);
    self->state_dir = (struct state_dir){ .settings = &self->settings,
                                          .id = g_strdup_printf("s%d", number),
                                          .instance = g_uuid_string_random() };
    if (!settings_apply(&self->settings, SCOPE_SUPERVISOR, setting, &error) ||
        !(self->link = zk_link_open(source, &self->state_dir, &error)))
        errx(EXIT_FAILURE, "%s", error->message);

    self->report = first_report(&self->state_dir, number);
    /* Real hosts do not beat in step. */
    self->beat_due = clock_steady() + g_random_int_range(0, (int)self->settings.heartbeat_interval);
    g_thread_unref(g_thread_new(self->state_dir.id, serve, self));
}

int main(int argc, char **argv)
{
    if (argc != 5)
        errx(EXIT_FAILURE, "usage: fleet SOURCE FIRST COUNT SLOTS");
    log_open("fleet");
    int first = (int)g_ascii_strtoll(argv[2], NULL, 10);
    int count = (int)g_ascii_strtoll(argv[3], NULL, 10);
    int slots = (int)g_ascii_strtoll(argv[4], NULL, 10);
    for (int i = 0; i < count; i++)
        start(g_new0(struct simulated, 1), argv[1], first + i, slots);
    for (;;)
        pause();
}
