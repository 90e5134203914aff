/* Which hosts can take a worker, and the cause that each of the others is given. */
#include "../../src/core/host_fit.h"

/* How a host differs from one that is up and has one free slot. */
enum {
    NO_RECORD = 1 << 0,
    SILENT = 1 << 1,
    LOST = 1 << 2,
    AWAY = 1 << 3,
    HOLDING = 1 << 4,
    DRAINING = 1 << 5,
    DRAINED = 1 << 6,
    AVOIDED = 1 << 7,
    BLOCKED = 1 << 8,
    TOO_OLD = 1 << 9,
    NO_WATCHDOG = 1 << 10,
};

enum {
    PORT = 7700
};

static const struct policy policy = { .heartbeat_timeout = MINUTE };
static const struct room one_slot = { .slots = 1 };

static struct supervisor *make_record(const char *id, unsigned flags)
{
    struct supervisor *record = supervisor_new(id);
    record->lost = flags & LOST;
    if (flags & (DRAINING | DRAINED))
        record->drain = flags & DRAINED ? SUPERVISOR_DRAINED : SUPERVISOR_DRAINING;
    if (flags & AVOIDED)
        g_array_append_vals(record->avoided, &(struct avoidance){ PORT, 1 }, 1);
    return record;
}

static const struct supervisor_entry *add_host(struct state *state, const char *id, unsigned flags)
{
    int port = PORT;
    struct report *report = report_new();
    g_array_append_val(report->slots, port);
    if (flags & BLOCKED)
        g_array_append_val(report->blocked, port);
    report->hold = flags & HOLDING ? HOLD_NO_ORDERS : HOLD_NONE;
    report->format = flags & TOO_OLD ? FORMAT_1 : FORMAT_NEWEST;
    if (flags & NO_WATCHDOG)
        report->keys = 3; /* only `command` and `workers` */
    state_put_report(state, id, report, 0);

    if (!(flags & NO_RECORD))
        state_swap_supervisor(state, id, make_record(id, flags));
    if (flags & AWAY)
        state_end_session(state, id);
    if (flags & SILENT)
        state_tick(state, (struct moment){ .steady = policy.heartbeat_timeout + 1 });
    return state_supervisor(state, id);
}

/* Stores a topology whose version 1 has this file, and whose version 2 has lost its own. */
static const struct topology_entry *add_topology(struct state *state, const char *text)
{
    struct topology *topology = topology_new();
    topology->id = g_strdup("web-1-1");
    topology->name = g_strdup("web");
    for (int number = 1; number <= 2; number++)
        *topology_add_version(topology) = (struct version){ .number = number, .source = number };
    state_swap_topology(state, topology->id, topology);
    state_swap_spec(state, topology->id, 1, spec_parse("web", text, strlen(text), NULL));
    return state_named(state, "web");
}

static const struct {
    unsigned host;
    enum host_fit fit;
    bool has_free_slot;
} cases[] = {
    /* clang-format off */
    { 0,                         FIT_OK,           true },
    { AVOIDED,                   FIT_OK,           true },
    { BLOCKED,                   FIT_OK,           false },
    { NO_RECORD,                 FIT_UNREGISTERED, false },
    { SILENT,                    FIT_SILENT,       false },
    { LOST,                      FIT_SILENT,       false },
    { AWAY,                      FIT_AWAY,         false },
    { HOLDING,                   FIT_HOLDING,      false },
    { DRAINING,                  FIT_DRAINING,     false },
    { DRAINED,                   FIT_DRAINING,     false },
    { TOO_OLD,                   FIT_TOO_OLD,      false },
    { NO_WATCHDOG,               FIT_OK,           true },
    /* Of several causes, the first counts. */
    { NO_RECORD | SILENT,        FIT_UNREGISTERED, false },
    { SILENT | AWAY | DRAINING,  FIT_SILENT,       false },
    { AWAY | HOLDING | DRAINING, FIT_AWAY,         false },
    { HOLDING | DRAINING,        FIT_HOLDING,      false },
    /* clang-format on */
};

static void test_causes(void)
{
    for (size_t row = 0; row < G_N_ELEMENTS(cases); row++) {
        g_test_message("row %zu", row);
        SCOPED(state) *state = state_new(&policy, 0);
        const struct supervisor_entry *host = add_host(state, "node1", cases[row].host);
        struct worker_needs needs = needs_of(state, add_topology(state, "command = run"), 0, 1);
        g_assert_cmpint(host_fit_check(host, &needs, one_slot), ==, cases[row].fit);
        g_assert_cmpint(host_fit_status(host), ==, cases[row].fit);
        g_assert_cmpint(host_fit_any(state, &needs), ==, cases[row].has_free_slot);
    }
}

static void test_a_host_must_support_each_key_that_is_set(void)
{
    SCOPED(state) *state = state_new(&policy, 0);
    const struct supervisor_entry *host = add_host(state, "node1", NO_WATCHDOG);
    struct worker_needs needs =
        needs_of(state, add_topology(state, "command=a\nwatchdog=30"), 0, 1);
    g_assert_cmpint(host_fit_check(host, &needs, one_slot), ==, FIT_LACKS_KEY);
    g_assert_cmpstr(spec_first_key(host_fit_missing_keys(host, &needs)), ==, "watchdog");
    g_assert_cmpint(host_fit_status(host), ==, FIT_OK);
    g_assert_false(host_fit_any(state, &needs));
}

static void test_an_old_host_fits_until_the_upgrade(void)
{
    SCOPED(state) *state = state_new(&policy, 0);
    state_set_format(state, FORMAT_1);
    add_host(state, "node1", TOO_OLD);
    g_assert_cmpint(state->free_slots, ==, 1);
    state_set_format(state, FORMAT_2);
    g_assert_cmpint(state->free_slots, ==, 0);
}

static void test_the_excepted_host_does_not_count(void)
{
    SCOPED(state) *state = state_new(&policy, 0);
    struct worker_needs needs = needs_of(state, add_topology(state, "command = run"), 0, 1);
    needs.not_on = add_host(state, "node1", 0)->id;
    add_host(state, "node2", DRAINING);
    g_assert_false(host_fit_any(state, &needs));
    add_host(state, "node3", 0);
    g_assert_true(host_fit_any(state, &needs));
}

static void test_a_damaged_version_still_fits(void)
{
    SCOPED(state) *state = state_new(&policy, 0);
    const struct supervisor_entry *host = add_host(state, "node1", 0);
    const struct topology_entry *entry = add_topology(state, "command = run");
    g_assert_cmpstr(needs_of(state, entry, 0, 1).spec->command, ==, "run");
    /* Version 2 has no topology file, and version 3 is not in the record at all. */
    for (int version = 2; version <= 3; version++) {
        struct worker_needs needs = needs_of(state, entry, 0, version);
        g_assert_null(needs.spec);
        g_assert_cmpint(host_fit_check(host, &needs, one_slot), ==, FIT_OK);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/host-fit/causes", test_causes);
    g_test_add_func("/host-fit/excepted-host", test_the_excepted_host_does_not_count);
    g_test_add_func("/host-fit/damaged-version", test_a_damaged_version_still_fits);
    g_test_add_func("/host-fit/keys", test_a_host_must_support_each_key_that_is_set);
    g_test_add_func("/host-fit/old-host", test_an_old_host_fits_until_the_upgrade);
    return g_test_run();
}
