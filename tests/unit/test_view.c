#include "topofs/view/view.h"

#include <jansson.h>

#define NOW ((struct moment){ .steady = 100 * SECOND, .wall = 1700000000 * SECOND })

struct scene {
    struct view_cluster cluster;
    struct model_topology *web;
    struct model_supervisor *node;
    GString *out;
};

static struct model_topology *add_topology(struct scene *scene, const char *name)
{
    struct model_topology *topology = model_topology_new(name, "id-1", STATUS_ACTIVE);
    view_put_topology(&scene->cluster, name, topology);
    return topology;
}

static void set_up(struct scene *scene, G_GNUC_UNUSED const void *data)
{
    view_cluster_init(&scene->cluster, "zk:2181/topofs");
    scene->cluster.link.connected = true;
    scene->web = add_topology(scene, "web");
    scene->node = model_supervisor_new("node1", SUPERVISOR_UP);
    view_put_supervisor(&scene->cluster, "node1", scene->node);
    scene->out = g_string_new(NULL);
}

static void tear_down(struct scene *scene, G_GNUC_UNUSED const void *data)
{
    view_cluster_clear(&scene->cluster);
    g_string_free(scene->out, true);
}

static struct view view_of(const struct scene *scene)
{
    return (struct view){ &scene->cluster, scene->web, scene->node, NOW };
}

static const char *render(struct scene *scene, view_fn function)
{
    struct view view = view_of(scene);
    function(g_string_truncate(scene->out, 0), &view);
    return scene->out->str;
}

static struct listing *open_listing(struct scene *scene, const struct listing_format *format)
{
    struct view view = { .cluster = &scene->cluster, .now = NOW };
    return listing_open(g_string_truncate(scene->out, 0), format, &view);
}

/* In the smallest pieces. */
static const char *finish_listing(struct scene *scene, struct listing *listing)
{
    for (bool more = true; more;)
        more = listing_continue(listing, scene->out, scene->out->len + 1);
    listing_free(listing);
    return scene->out->str;
}

static const char *list(struct scene *scene, const struct listing_format *format)
{
    return finish_listing(scene, open_listing(scene, format));
}

#define assert_contains(text, part) g_assert_nonnull(strstr(text, part))

static void test_unknown(struct scene *scene, G_GNUC_UNUSED const void *data)
{
    model_add_worker(scene->web->workers);
    model_add_error(scene->web);
    g_assert_cmpstr(render(scene, view_info), ==,
                    "id id-1\nstatus active\nhealth unknown\nreason -\nworkers-wanted -\n"
                    "workers-running -\nowner -\nsubmitted -\npending -\npending-secs -\n"
                    "version -\nrollout -\nworkers-updated -\nworkers-unready -\n"
                    "workers-surging -\nendpoints -\nrolled-back -\nkind -\nnext-run -\n"
                    "last-success -\n");
    g_assert_cmpstr(render(scene, view_assignment), ==,
                    "worker=- supervisor=- host=- port=- executors=-\n");
    g_assert_cmpstr(render(scene, view_errors), ==,
                    "time=- worker=- supervisor=- version=- exit=- output=-\n");
    assert_contains(render(scene, view_info_json), "\"owner\": null");
    g_assert_null(strstr(list(scene, &metrics_listing), "topofs_workers_wanted{"));
}

static void test_heartbeat(struct scene *scene, G_GNUC_UNUSED const void *data)
{
    scene->node->heard = NOW.steady - 850;
    *model_add_worker(scene->web->workers) = (struct model_worker){
        .supervisor = shared_text_of("node1"),
        .state = WORKER_RUNNING,
        .beats_with_supervisor = true,
        .pid = 4242,
        .started = NOW.steady - 61900,
        .message = g_strdup("fine"),
    };
    *model_add_worker(scene->web->workers) = (struct model_worker){
        .number = 1,
        .state = WORKER_LOST,
        .heard = NOW.steady - 31 * SECOND,
        .pid = UNKNOWN,
        .started = UNKNOWN,
        .uptime = 7 * SECOND,
        .restarts = 2,
    };
    g_assert_cmpstr(render(scene, view_heartbeat), ==,
                    "worker=0 state=running age=0.8 pid=4242 uptime=61 restarts=0 "
                    "message=\"fine\"\n"
                    "worker=1 state=lost age=31.0 pid=- uptime=7 restarts=2 message=-\n");
}

static void test_countdown(struct scene *scene, G_GNUC_UNUSED const void *data)
{
    scene->web->status = STATUS_KILLED;
    scene->web->pending_due = NOW.steady + 1;
    assert_contains(render(scene, view_info), "pending remove\npending-secs 1\n");
    scene->web->pending_due = NOW.steady - 2500;
    assert_contains(render(scene, view_info), "pending-secs 0\n");
    scene->web->pending_is_estimate = true;
    assert_contains(render(scene, view_info), "pending-secs -2\n");
}

static void test_hostile_text(struct scene *scene, G_GNUC_UNUSED const void *data)
{
    scene->web->reason = g_strdup("a\nstatus killed\x1b\xff\xc2\x9b");
    assert_contains(render(scene, view_info), "reason a\\nstatus killed\\u001b\\xff\\u009b\n");
    assert_contains(render(scene, view_info_json), "\"a\\nstatus killed\\u001B\\uFFFD\\u009B\"");

    struct event *event = event_new(7, NOW.wall, "kill", "web", "id-1");
    event_add(event, "user", "a b=\"c");
    event_add(event, "host", NULL);
    event_add(event, "reason", "why");
    view_event(g_string_truncate(scene->out, 0), event);
    event_free(event);
    g_assert_cmpstr(scene->out->str, ==,
                    "time=2023-11-14T22:13:20Z seq=7 topology=web event=kill "
                    "user=\"a b=\\\"c\" host=- reason=\"why\"\n");
}

static void test_index(struct scene *scene, G_GNUC_UNUSED const void *data)
{
    struct model_topology *first = add_topology(scene, "a-long-name");
    first->status = STATUS_REBALANCING;
    first->health = HEALTH_DOWN;
    first->workers_running = 999;
    first->workers_wanted = 1000;
    first->submitted = NOW.wall - 3 * HOUR - 12 * MINUTE - 1;
    scene->web->submitted = NOW.wall + MINUTE;
    g_assert_cmpstr(list(scene, &index_listing), ==,
                    "NAME         STATUS       HEALTH   WORKERS   UPTIME\n"
                    "a-long-name  rebalancing  down     999/1000  3h12m\n"
                    "web          active       unknown  -/-       0s\n");
}

static void test_stale(struct scene *scene, G_GNUC_UNUSED const void *data)
{
    scene->web->health = HEALTH_HEALTHY;
    scene->cluster.link.connected = false;
    scene->cluster.stale_since = NOW.steady - 4500;
    g_assert_cmpstr(render(scene, view_health), ==, "unknown\n");
    assert_contains(render(scene, view_cluster_info), "connection stale\nstale-secs 4\n");
    assert_contains(list(scene, &metrics_listing), "health=\"unknown\"} 1\n");
}

static void test_listing_outlasts_changes(struct scene *scene, G_GNUC_UNUSED const void *data)
{
    add_topology(scene, "api")->health = HEALTH_HEALTHY;
    g_autofree char *before = g_strdup(list(scene, &json_listing));
    struct listing *listing = open_listing(scene, &json_listing);
    view_put_topology(&scene->cluster, "web", NULL);
    add_topology(scene, "api");
    scene->cluster.link.connected = false;
    g_assert_cmpstr(finish_listing(scene, listing), ==, before);

    json_auto_t *array = json_loads(before, 0, NULL);
    g_assert_cmpuint(json_array_size(array), ==, 2);
}

static void put_supervisor(struct scene *scene, enum supervisor_status status)
{
    struct model_supervisor *supervisor = model_supervisor_new("node2", status);
    supervisor->slots = 16;
    supervisor->slots_free = 5;
    view_put_supervisor(&scene->cluster, "node2", supervisor);
}

static void test_totals(struct scene *scene, G_GNUC_UNUSED const void *data)
{
    put_supervisor(scene, SUPERVISOR_UP);
    put_supervisor(scene, SUPERVISOR_UP);
    assert_contains(render(scene, view_cluster_info), "supervisors 2\nslots 16\nslots-free 5\n");
    put_supervisor(scene, SUPERVISOR_LOST);
    assert_contains(render(scene, view_cluster_info), "supervisors 1\nslots 0\nslots-free 0\n");
    view_put_supervisor(&scene->cluster, "node2", NULL);
    assert_contains(list(scene, &metrics_listing), "{status=\"lost\"} 0\n");
}

static void test_histogram(struct scene *scene, G_GNUC_UNUSED const void *data)
{
    view_count_commit(&scene->cluster, 1000);
    view_count_commit(&scene->cluster, 6000001);
    const char *text = list(scene, &metrics_listing);
    assert_contains(text, "{le=\"0.0005\"} 0\ntopofs_commit_seconds_bucket{le=\"0.001\"} 1\n");
    assert_contains(text, "{le=\"5\"} 1\ntopofs_commit_seconds_bucket{le=\"+Inf\"} 2\n"
                          "topofs_commit_seconds_sum 6.001001\n");
}

static const char *pick(GRand *chance, const char *const *choices)
{
    return choices[g_rand_int_range(chance, 0, (gint32)g_strv_length((char **)choices))];
}

static int64_t any_number(GRand *chance)
{
    int digits = g_rand_int_range(chance, 0, 12);
    return digits == 0 ? UNKNOWN : g_rand_int(chance) >> (33 - 3 * digits);
}

static msec any_span(GRand *chance)
{
    int64_t number = any_number(chance);
    return number == UNKNOWN ? 0 : number;
}

static struct model_topology *any_topology(GRand *chance, const char *name)
{
    static const char *const texts[] = { "", "plain", "a \"b\"\n\\", "\xff\x1b", "é語", NULL };
    struct model_topology *topology = model_topology_new(
        name, pick(chance, texts), (enum status)g_rand_int_range(chance, 0, STATUS_KILLED + 1));
    topology->health = (enum health)g_rand_int_range(chance, 0, HEALTH_UNKNOWN + 1);
    topology->reason = g_rand_boolean(chance) ? g_strdup(pick(chance, texts)) : NULL;
    topology->owner = g_rand_boolean(chance) ? g_strdup(pick(chance, texts)) : NULL;
    topology->workers_wanted = any_number(chance);
    topology->workers_running = any_number(chance);
    topology->version = any_number(chance);
    topology->submitted = g_rand_boolean(chance) ? UNKNOWN : NOW.wall - any_span(chance);
    topology->pending_due = g_rand_boolean(chance) ? UNKNOWN : NOW.steady + any_span(chance);
    return topology;
}

static void test_listing_length(struct scene *scene, G_GNUC_UNUSED const void *data)
{
    static const char *const names[] = { "a", "a-longer-name", "é \"q\"", "\xff", "z\nz", NULL };
    const struct listing_format *formats[] = { &index_listing, &json_listing, &metrics_listing };
    g_autoptr(GRand) chance = g_rand_new_with_seed(1);
    for (int round = 0; round < 2000; round++) {
        const char *name = round == 0 ? "web" : pick(chance, names);
        bool stays = round > 0 && g_rand_boolean(chance);
        view_put_topology(&scene->cluster, name, stays ? any_topology(chance, name) : NULL);
        scene->cluster.link.connected = g_rand_boolean(chance);

        struct listing *listing = open_listing(scene, formats[round % 3]);
        size_t foretold = scene->out->len + listing_length_after_head(listing);
        g_assert_cmpuint(strlen(finish_listing(scene, listing)), ==, foretold);
    }
}

int main(int argc, char **argv)
{
    static const struct {
        const char *path;
        void (*run)(struct scene *scene, const void *data);
    } tests[] = {
        { "/view/unknown", test_unknown },
        { "/view/heartbeat", test_heartbeat },
        { "/view/countdown", test_countdown },
        { "/view/hostile-text", test_hostile_text },
        { "/view/index", test_index },
        { "/view/stale", test_stale },
        { "/view/listing-outlasts-changes", test_listing_outlasts_changes },
        { "/view/listing-length", test_listing_length },
        { "/view/totals", test_totals },
        { "/view/histogram", test_histogram },
    };
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(tests); i++)
        g_test_add(tests[i].path, struct scene, NULL, set_up, tests[i].run, tear_down);
    return g_test_run();
}
