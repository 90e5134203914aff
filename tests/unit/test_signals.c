/* The verb `signal`, on the pure core. */
#include "core_driver.h"

#include "topofs/base/limits.h"

#include <signal.h>

static void put_report(struct report *report)
{
    state_put_report(state, "node1", report, now.steady);
    settle();
}

/* `web` runs in every slot of node1. */
static void start(int workers)
{
    now = (struct moment){ .steady = SECOND, .wall = DAY };
    state = state_new(&(struct policy){ HOUR, HOUR, HOUR, false }, now.steady);
    state_set_format(state, FORMAT_2);
    put_report(obedient_report("node1", workers));
    g_autofree char *spec = g_strdup_printf("command = x\nworkers = %d", workers);
    g_assert_cmpint(run("submit web", spec), ==, FAULT_NONE);
    put_report(obedient_report("node1", workers));
}

static guint count_ordered(void)
{
    SCOPED(orders) *orders = state_orders(state, state_supervisor(state, "node1"), 0);
    return orders->signals->len;
}

static void test_it_is_ordered_until_confirmed(void)
{
    start(2);
    worklist_clear(&state->stale_orders);
    g_assert_cmpint(run("signal web HUP 1", NULL), ==, FAULT_NONE);
    g_assert_false(worklist_is_empty(&state->stale_orders));
    settle();
    SCOPED(orders) *orders = state_orders(state, state_supervisor(state, "node1"), 0);
    g_assert_cmpuint(orders->signals->len, ==, 1);
    const struct pending_signal *pending = orders->signals->pdata[0];
    g_assert_cmpint(pending->number, ==, SIGHUP);
    g_assert_cmpint(pending->pid, ==,
                    assignment_find(state_named(state, "web")->assignment, 1)->port);

    g_assert_cmpint(run("signal web USR1", NULL), ==, FAULT_NONE);
    g_assert_cmpuint(count_ordered(), ==, 3);
    state_put_repeat(state, "node1", (struct beat){ .orders_seq = orders->seq }, now.steady);
    settle();
    g_assert_cmpuint(count_ordered(), ==, 2);
    put_report(obedient_report("node1", 2));
    g_assert_cmpuint(count_ordered(), ==, 0);
    state_free(state);
}

static void test_refusals(void)
{
    start(1);
    g_assert_cmpint(run("signal web HUP 1", NULL), ==, FAULT_INVALID);

    struct report *report = obedient_report("node1", 1);
    report->keys &= ~KEY_SIGNAL;
    put_report(report);
    g_assert_cmpint(run("signal web HUP", NULL), ==, FAULT_UNSUPPORTED);

    report = obedient_report("node1", 1);
    ((struct worker_report *)report->workers->pdata[0])->pid = 0;
    put_report(report);
    g_assert_cmpint(run("signal web HUP", NULL), ==, FAULT_BUSY);

    report = obedient_report("node1", 1);
    report->hold = HOLD_OLDER_ORDERS;
    put_report(report);
    g_assert_cmpint(run("signal web HUP", NULL), ==, FAULT_UNREACHABLE);

    put_report(obedient_report("node1", 1));
    state_set_format(state, FORMAT_1);
    g_assert_cmpint(run("signal web HUP", NULL), ==, FAULT_UNSUPPORTED);
    g_assert_cmpuint(count_ordered(), ==, 0);
    state_free(state);
}

static void check_limit(int workers, int limit)
{
    start(workers);
    for (int i = 0; i < limit / workers; i++)
        g_assert_cmpint(run("signal web HUP", NULL), ==, FAULT_NONE);
    g_assert_cmpint(run("signal web HUP 0", NULL), ==, FAULT_BUSY);
    g_assert_cmpint(count_ordered(), ==, limit);
    put_report(obedient_report("node1", workers));
    g_assert_cmpint(run("signal web HUP", NULL), ==, FAULT_NONE);
    state_free(state);
}

static void test_limits(void)
{
    check_limit(1, LIMIT_SIGNALS_FOR_WORKER);
    check_limit(100, LIMIT_SIGNALS_FOR_HOST);
}

static void test_a_lost_supervisors_are_dropped(void)
{
    start(1);
    g_assert_cmpint(run("signal web HUP", NULL), ==, FAULT_NONE);
    now.steady += DAY;
    state_tick(state, now);
    settle();
    g_assert_cmpuint(state_named(state, "web")->assignment->signals->len, ==, 0);
    state_free(state);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/signals/ordered-until-confirmed", test_it_is_ordered_until_confirmed);
    g_test_add_func("/signals/refusals", test_refusals);
    g_test_add_func("/signals/limits", test_limits);
    g_test_add_func("/signals/lost-supervisor", test_a_lost_supervisors_are_dropped);
    return g_test_run();
}
