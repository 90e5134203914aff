/* Every cell of the state machine, on the pure core. */
#include "core_driver.h"

#define BUSY "EBUSY"
#define IGNORED "-"

static void add_supervisor(const char *id)
{
    state_put_report(state, id, obedient_report(id, 1), now.steady);
    commit(core_next(state, now));
}

/* A topology with two versions and one of its two workers placed, and then a slot for the other. */
static void start_in(enum status status)
{
    static const char *const commands[STATUS_COUNT] = { "activate web", "deactivate web",
                                                        "rebalance web 10", "kill web 10" };
    now = (struct moment){ .steady = SECOND, .wall = DAY };
    state = state_new(&(struct policy){ HOUR, HOUR, HOUR, false }, now.steady);
    add_supervisor("node1");
    g_assert_cmpint(run("submit web", "command = first\nworkers = 2"), ==, FAULT_NONE);
    topology_current(state_named(state, "web")->record)->rollout = ROLLOUT_DONE;
    g_assert_cmpint(run("apply web", "command = second\nworkers = 2"), ==, FAULT_NONE);
    settle();
    g_assert_cmpint(run(commands[status], NULL), ==, FAULT_NONE);
    add_supervisor("node2");
    g_ptr_array_set_size(state->delayed_events, 0);
}

static const char *status_now(void)
{
    const struct topology_entry *entry = state_named(state, "web");
    return entry ? status_names[entry->record->status] : "gone";
}

static const struct {
    const char *line;
    const char *results[STATUS_COUNT]; /* from active, inactive, rebalancing and killed */
} verbs[] = {
    /* clang-format off */
    { "submit web",     { "EEXIST",      "EEXIST",      "EEXIST", "EEXIST" } },
    { "activate web",   { "active",      "active",      BUSY,     BUSY } },
    { "deactivate web", { "inactive",    "inactive",    BUSY,     BUSY } },
    { "inactivate web", { "inactive",    "inactive",    BUSY,     BUSY } },
    { "rebalance web",  { "rebalancing", "rebalancing", BUSY,     BUSY } },
    { "kill web",       { "killed",      "killed",      "killed", "killed" } },
    { "apply web",      { "active",      "inactive",    BUSY,     BUSY } },
    { "rollback web",   { "active",      "inactive",    BUSY,     BUSY } },
    { "scale web 3",    { "active",      "inactive",    BUSY,     BUSY } },
    { "restart web",    { "active",      "inactive",    BUSY,     BUSY } },
    { "signal web HUP", { "active",      "inactive",    BUSY,     BUSY } },
    { "move web 0",     { "active",      "inactive",    BUSY,     BUSY } },
    { "run web",        { "EINVAL",      "EINVAL",      BUSY,     BUSY } },
    { "promote web",    { BUSY,          BUSY,          BUSY,     BUSY } },
    /* clang-format on */
};

static void test_verbs(void)
{
    for (size_t row = 0; row < G_N_ELEMENTS(verbs); row++) {
        for (enum status from = 0; from < STATUS_COUNT; from++) {
            g_test_message("%s, when %s", verbs[row].line, status_names[from]);
            start_in(from);
            state_put_report(state, "node1", obedient_report("node1", 1), now.steady);
            int64_t seq = state->seq;
            const struct topology *before = state_named(state, "web")->record;
            enum fault fault = run(verbs[row].line, "command = third");
            g_assert_cmpstr(fault ? fault_name(fault) : status_now(), ==, verbs[row].results[from]);
            g_assert_true((state->seq == seq) == (fault != FAULT_NONE));
            g_assert_true(!fault || state_named(state, "web")->record == before);
            state_free(state);
        }
    }
}

/* So that a new verb for topologies is tried in every status. */
static void test_every_verb_is_covered(void)
{
    for (enum verb verb = 0; verb < VERB_COUNT; verb++) {
        g_autofree char *start = g_strconcat(verb_name(verb), " ", NULL);
        bool covered = !(NATIVE_VERBS & VERB_BIT(verb)) || verb_is_for_supervisor(verb) ||
                       verb_is_for_cluster(verb);
        for (size_t row = 0; row < G_N_ELEMENTS(verbs); row++)
            covered = covered || g_str_has_prefix(verbs[row].line, start);
        if (!covered)
            g_test_fail_printf("`verbs` has no row for \"%s\"", verb_name(verb));
    }
}

static const char *fire(enum trigger trigger)
{
    g_autofree char *id = g_strdup(state_named(state, "web")->id);
    bool acted = false;
    while (commit(core_fire(state, id, trigger, now))) {
        acted = true;
        if (trigger == ON_STARTUP)
            break;
    }
    if (state->delayed_events->len > 0) {
        const struct delayed_event *delayed_event = state->delayed_events->pdata[0];
        return delayed_event->trigger == ON_REMOVE ? "arms remove" : "arms do-rebalance";
    }
    if (trigger == ON_MONITOR)
        return state_named(state, "web")->assignment->placements->len == 2 ? "spreads" : IGNORED;
    return acted ? status_now() : IGNORED;
}

static const struct {
    enum trigger trigger;
    msec after;
    const char *results[STATUS_COUNT];
} internal_events[] = {
    /* clang-format off */
    { ON_MONITOR,      10001, { "spreads", "spreads", IGNORED,             IGNORED } },
    { ON_DO_REBALANCE, 10001, { IGNORED,   IGNORED,   "active",            IGNORED } },
    { ON_DO_REBALANCE, 10000, { IGNORED,   IGNORED,   IGNORED,             IGNORED } },
    { ON_REMOVE,       10001, { IGNORED,   IGNORED,   IGNORED,             "gone" } },
    { ON_REMOVE,       10000, { IGNORED,   IGNORED,   IGNORED,             IGNORED } },
    { ON_STARTUP,      10001, { IGNORED,   IGNORED,   "arms do-rebalance", "arms remove" } },
    /* clang-format on */
};

static void test_internal_events(void)
{
    for (size_t row = 0; row < G_N_ELEMENTS(internal_events); row++) {
        for (enum status from = 0; from < STATUS_COUNT; from++) {
            g_test_message("row %zu, when %s", row, status_names[from]);
            start_in(from);
            now.steady += internal_events[row].after;
            g_assert_cmpstr(fire(internal_events[row].trigger), ==,
                            internal_events[row].results[from]);
            state_free(state);
        }
    }
}

static void test_the_wall_clock_ends_no_wait(void)
{
    start_in(STATUS_KILLED);
    now.wall += DAY;
    g_assert_cmpstr(fire(ON_REMOVE), ==, IGNORED);
    now = (struct moment){ .steady = now.steady + MINUTE, .wall = 0 };
    g_assert_cmpstr(fire(ON_REMOVE), ==, "gone");
    state_free(state);
}

static void test_a_command_means_one_topology(void)
{
    start_in(STATUS_ACTIVE);
    g_autoptr(GError) error = NULL;
    SCOPED(command) *command = command_parse("kill", 4, CONTROL_TOPOLOGY, "web", ALL_VERBS, NULL);
    command->id = g_strdup("web-1-1");
    g_assert_null(core_command(state, command, now, &error));
    g_assert_cmpint(fault_of(error), ==, FAULT_NOT_FOUND);
    state_free(state);
}

static void test_a_cluster_has_a_million_workers_at_most(void)
{
    start_in(STATUS_ACTIVE);
    for (int i = 0; i < 999; i++) {
        g_autofree char *line = g_strdup_printf("submit t%d", i);
        g_assert_cmpint(run(line, "command = x\nworkers = 1000"), ==, FAULT_NONE);
    }
    g_assert_cmpint(run("submit last", "command = x\nworkers = 999"), ==, FAULT_TOO_BIG);
    g_assert_cmpint(run("submit last", "command = x\nworkers = 997"), ==, FAULT_NONE);
    g_assert_cmpint(run("apply last", "command = y\nworkers = 999"), ==, FAULT_TOO_BIG);
    g_assert_cmpint(run("scale last 999", NULL), ==, FAULT_TOO_BIG);
    g_assert_cmpint(run("rebalance last 10 -n 999", NULL), ==, FAULT_TOO_BIG);
    /* A rebalance that waits has its workers reserved. */
    g_assert_cmpint(run("rebalance last 10 -n 998", NULL), ==, FAULT_NONE);
    g_assert_cmpint(run("submit one", "command = x"), ==, FAULT_TOO_BIG);
    g_assert_cmpint(run("scale t0 999", NULL), ==, FAULT_NONE);
    g_assert_cmpint(run("submit one", "command = x"), ==, FAULT_NONE);
    state_free(state);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/transitions/verbs", test_verbs);
    g_test_add_func("/transitions/every-verb", test_every_verb_is_covered);
    g_test_add_func("/transitions/internal-events", test_internal_events);
    g_test_add_func("/transitions/wall-clock", test_the_wall_clock_ends_no_wait);
    g_test_add_func("/transitions/by-id", test_a_command_means_one_topology);
    g_test_add_func("/transitions/cluster-limit", test_a_cluster_has_a_million_workers_at_most);
    return g_test_run();
}
