#include "topofs/model/backend.h"
#include "topofs/records/records.h"

static void test_name_of_an_id(void)
{
    static const char *const cases[][2] = {
        { "web-7-1700000000", "web" },
        { "a-1-2-3-4", "a-1-2" },
        { "a--1-2", "a-" },
        { "web-7", NULL },
        { "-7-1", NULL },
        { "web-7-", NULL },
        { "web-x-1", NULL },
        { "../web-7-1", NULL },
        { "web-7-1.2", NULL },
        { "web-7-12345678901234567890", NULL },
        { "", NULL },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *name = topology_name_of(cases[i][0]);
        g_assert_cmpstr(name, ==, cases[i][1]);
    }
}

static void test_versions_are_found_by_number(void)
{
    SCOPED(topology) *topology = topology_new();
    g_assert_null(topology_current(topology));
    topology_add_version(topology)->number = 4;
    topology_add_version(topology)->number = 6;
    g_assert_cmpint(topology_current(topology)->number, ==, 6);
    g_assert_cmpint(topology_version(topology, 4)->number, ==, 4);
    g_assert_null(topology_version(topology, 5));
}

static void test_no_more_workers_than_executors(void)
{
    SCOPED(topology) *topology = topology_new();
    struct parallelism *parallelism = &topology->parallelism;
    parallelism_set(parallelism, 5, parallelism->components);
    g_assert_cmpint(parallelism_workers(parallelism), ==, 5);
    components_add(parallelism->components, "a", 2, 8);
    components_add(parallelism->components, "b", 1, 1);
    g_assert_cmpint(parallelism_workers(parallelism), ==, 3);
    parallelism_set(parallelism, 2, parallelism->components);
    g_assert_cmpint(parallelism_workers(parallelism), ==, 2);
}

static void test_placements_are_found_across_gaps(void)
{
    SCOPED(assignment) *assignment = assignment_new();
    static const int workers[] = { 0, 2, 3 };
    for (size_t i = 0; i < G_N_ELEMENTS(workers); i++)
        assignment_add_placement(assignment)->worker = workers[i];
    for (size_t i = 0; i < G_N_ELEMENTS(workers); i++)
        g_assert_true(assignment_find(assignment, workers[i]) == assignment->placements->pdata[i]);
    g_assert_null(assignment_find(assignment, 1));
    g_assert_null(assignment_find(assignment, -1));
}

static void test_earlier_owners_defer_a_worker(void)
{
    SCOPED(assignment) *assignment = assignment_new();
    *assignment_add_stopping_worker(assignment) =
        (struct stopping_worker){ .worker = 1, .stop_seq = 10 };
    struct placement successor = { .worker = 1, .generation = 10 };
    struct placement neighbour = { .worker = 2, .generation = 11 };
    struct placement elder = { .worker = 0, .generation = 9 };

    g_assert_true(assignment_defers(assignment, &successor));
    g_assert_false(assignment_defers(assignment, &neighbour));

    components_add(assignment->components, "count", 3, 3);
    g_assert_true(assignment_defers(assignment, &neighbour));
    g_assert_false(assignment_defers(assignment, &elder));
}

static void test_assignment_as_a_model(void)
{
    SCOPED(assignment) *assignment = assignment_new();
    struct placement *placement = assignment_add_placement(assignment);
    placement->worker = 2;
    placement->supervisor = shared_text_of("node1");
    placement->port = 7700;
    g_autoptr(GPtrArray) copies = assignment_to_model(assignment);
    g_assert_null(((struct model_worker *)copies->pdata[0])->executors);

    components_add(assignment->components, "split", 4, 4);
    components_add(assignment->components, "count", 2, 8);
    g_array_append_vals(placement->executors, (struct executor[]){ { 0, 0, 3 }, { 1, 2, 2 } }, 2);
    g_autoptr(GPtrArray) workers = assignment_to_model(assignment);
    const struct model_worker *worker = workers->pdata[0];
    g_assert_cmpstr(worker->executors, ==, "count:0-3,split:2-2");
    g_assert_cmpstr(worker->supervisor, ==, "node1");
    g_assert_cmpint(worker->number, ==, 2);
    g_assert_cmpint(worker->port, ==, 7700);
    g_assert_cmpint(worker->pid, ==, UNKNOWN);
}

static void test_reports_are_found_by_port(void)
{
    SCOPED(report) *report = report_new();
    g_assert_null(report_find(report, 1));
    for (int port = 2; port <= 10; port += 2)
        report_add(report)->port = port;
    for (int port = 2; port <= 10; port += 2) {
        g_assert_cmpint(report_find(report, port)->port, ==, port);
        g_assert_null(report_find(report, port + 1));
    }
}

static void test_event_copy_keeps_unknown_fields(void)
{
    struct event *event = event_new(42, 1000, "kill", "web", "web-1-1");
    event_add_number(event, "pid", UNKNOWN);
    event_add(event, "from", "wait");
    event_add_number(event, "wait", 30);
    g_autoptr(GPtrArray) events = events_new();
    g_ptr_array_add(events, event_copy(event));
    event_free(event);

    const struct event *copy = events->pdata[0];
    g_assert_cmpstr(copy->topology_id, ==, "web-1-1");
    g_assert_cmpuint(copy->fields->len, ==, 6);
    g_assert_null(event_field(copy, "pid"));
    g_assert_cmpstr(event_field(copy, "wait"), ==, "30");
}

static void test_update_outlives_stolen_records(void)
{
    struct update *update = update_new(UPDATE_DELTA);
    g_assert_cmpint(update->commit_micros, ==, UNKNOWN);
    g_ptr_array_add(update->topologies, model_topology_new("web", "web-1-1", STATUS_ACTIVE));
    g_ptr_array_add(update->supervisors, model_supervisor_new("node1", SUPERVISOR_UP));
    struct model_topology *kept = g_steal_pointer(&update->topologies->pdata[0]);
    update_free(update);

    g_assert_cmpstr(kept->name, ==, "web");
    g_assert_cmpint(kept->workers_wanted, ==, UNKNOWN);
    model_topology_free(kept);
}

static void test_a_narrowed_search_covers_the_place_of_any_port(void)
{
    for (unsigned set = 1; set < 1U << 8; set++) {
        guint count = (guint)__builtin_popcount(set);
        int first = g_bit_nth_lsf(set, -1);
        int last = g_bit_nth_msf(set, -1);
        for (int port = 0; port < 10; port++) {
            guint place = (guint)__builtin_popcount(set & ((1U << port) - 1));
            struct index_range range = ports_narrow_search(first, last, count, port);
            g_assert_cmpuint(range.low, <=, place);
            g_assert_cmpuint(place + (set >> port & 1), <=, range.high);
        }
    }
    g_assert_cmpuint(ports_narrow_search(7700, 8699, 1000, 8000).low, ==, 300);
    g_assert_cmpuint(ports_narrow_search(7700, 8699, 1000, 8000).high, ==, 301);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/records/name-of-an-id", test_name_of_an_id);
    g_test_add_func("/records/versions-are-found-by-number", test_versions_are_found_by_number);
    g_test_add_func("/records/no-more-workers-than-executors", test_no_more_workers_than_executors);
    g_test_add_func("/records/placements-are-found-across-gaps",
                    test_placements_are_found_across_gaps);
    g_test_add_func("/records/earlier-owners-defer-a-worker", test_earlier_owners_defer_a_worker);
    g_test_add_func("/records/assignment-as-a-model", test_assignment_as_a_model);
    g_test_add_func("/records/reports-are-found-by-port", test_reports_are_found_by_port);
    g_test_add_func("/records/event-copy-keeps-unknown-fields",
                    test_event_copy_keeps_unknown_fields);
    g_test_add_func("/records/update-outlives-stolen-records", test_update_outlives_stolen_records);
    g_test_add_func("/records/narrowed-search",
                    test_a_narrowed_search_covers_the_place_of_any_port);
    return g_test_run();
}
