/* Placement against a search of every way to place the workers, and scripts of single cases. */
#include "script.h"

#define SETTINGS "monitor-interval=10,heartbeat-timeout=3"

enum {
    SEEDS = 200,
    MOST_HOSTS = 5,
    ZONES = 3, /* and one more for the hosts that have none */
};

static const char *const zones[ZONES + 1] = { "zone=a", "zone=b", "zone=c", "" };

struct sample {
    int hosts;
    int zone[MOST_HOSTS];
    int most[MOST_HOSTS]; /* of the workers, by the host's labels, slots, memory and cpu */
    int workers;
    char keys[256];
};

/* Less is better, in this order. */
struct cost {
    int unplaced;
    int without_zone;
    int zones; /* these two are sums of squares */
    int hosts;
};

static int64_t rank_of(struct cost cost)
{
    return ((cost.unplaced * 1000L + cost.without_zone) * 1000 + cost.zones) * 1000 + cost.hosts;
}

static struct cost cost_of(const struct sample *sample, const int *counts)
{
    struct cost cost = { .unplaced = sample->workers };
    int in_zone[ZONES + 1] = { 0 };
    for (int i = 0; i < sample->hosts; i++) {
        cost.unplaced -= counts[i];
        cost.hosts += counts[i] * counts[i];
        in_zone[sample->zone[i]] += counts[i];
    }
    for (int zone = 0; zone < ZONES; zone++)
        cost.zones += in_zone[zone] * in_zone[zone];
    cost.without_zone = in_zone[ZONES];
    return cost;
}

static struct cost best_cost(const struct sample *sample)
{
    int counts[MOST_HOSTS] = { 0 };
    struct cost best = cost_of(sample, counts);
    for (int at = 0; at < sample->hosts;) {
        if (counts[at]++ == sample->most[at]) {
            counts[at++] = 0;
            continue;
        }
        at = 0;
        struct cost cost = cost_of(sample, counts);
        if (cost.unplaced >= 0 && rank_of(cost) < rank_of(best))
            best = cost;
    }
    return best;
}

static struct cost actual_cost(const struct sample *sample)
{
    int counts[MOST_HOSTS] = { 0 };
    for (int i = 0; i < sample->hosts; i++) {
        EACH (const struct model_worker, worker, shown("web")->workers)
            counts[i] += strcmp(worker->supervisor, node_at((guint)i)->id) == 0;
        g_assert_cmpint(counts[i], <=, sample->most[i]);
    }
    return cost_of(sample, counts);
}

static void add_host(struct sample *sample, struct resources each, int ports)
{
    int i = sample->hosts++;
    bool matches = !one_in(5);
    sample->zone[i] = one_in(8) ? ZONES : pick(ZONES);
    struct node *node = node_add(1 + pick(8));
    g_autofree char *labels = g_strconcat(matches ? "ssd " : "", zones[sample->zone[i]], NULL);
    node->labels = g_intern_string(g_strchomp(labels));
    node->capacity = (struct resources){ (int64_t)(100 + pick(900)) * MIB, 500 + pick(3000) };
    int64_t most = MIN(node->capacity.memory / each.memory, node->capacity.cpu / each.cpu);
    sample->most[i] = matches ? (int)MIN(most, node->slots->len / (guint)(1 + ports)) : 0;
    world_run(0);
}

static struct sample start_sample(guint32 seed)
{
    g_test_message("seed %u", seed);
    world_start(seed, SETTINGS);
    mount_add(false);
    world_run(0);
    struct sample sample = { .workers = 1 + pick(8) };
    int megabytes = 50 + pick(200);
    int thousandths = 100 + pick(700);
    int ports = one_in(4);
    g_snprintf(sample.keys, sizeof sample.keys,
               "where = ssd\nmemory = %dM\ncpu = %dm\nports = %s\nworkers = %d\nstable-after = 1\n",
               megabytes, thousandths, ports ? "admin" : "none", sample.workers);
    for (int count = 2 + pick(MOST_HOSTS - 1); count > 0; count--)
        add_host(&sample, (struct resources){ (int64_t)megabytes * MIB, thousandths }, ports);
    return sample;
}

static void deploy(const struct sample *sample, const char *more_keys)
{
    g_autofree char *file = g_strconcat(sample->keys, more_keys, NULL);
    expect_files_ok("apply web", file);
    world_run(20 * SECOND);
}

static void test_a_submit_is_the_best_placement(void)
{
    for (guint32 seed = 0; seed < SEEDS; seed++) {
        struct sample sample = start_sample(seed);
        deploy(&sample, "spread = zone\n");
        g_assert_cmpint(rank_of(actual_cost(&sample)), ==, rank_of(best_cost(&sample)));
        expect_ok("rebalance web 0");
        g_assert_cmpint(total_stops(), ==, 0);
        world_stop();
    }
}

static void test_adding_spread_evens_the_zones(void)
{
    for (guint32 seed = 0; seed < SEEDS; seed++) {
        struct sample sample = start_sample(seed);
        deploy(&sample, "");
        deploy(&sample, "spread = zone\n");
        g_assert_cmpint(actual_cost(&sample).zones, ==, best_cost(&sample).zones);
        expect_ok("rebalance web 0");
        g_assert_cmpint(rank_of(actual_cost(&sample)), ==, rank_of(best_cost(&sample)));
        world_stop();
    }
}

/* kubernetes#98215. */
static void test_a_surge_ends_evenly_spread(void)
{
    int tried = 0;
    for (guint32 seed = 0; seed < 5 * SEEDS; seed++) {
        struct sample sample = start_sample(seed);
        deploy(&sample, "spread = zone\n");
        struct cost before = actual_cost(&sample);
        struct sample larger = sample;
        larger.workers++;
        if (best_cost(&larger).unplaced == 0 && best_cost(&larger).without_zone == 0) {
            deploy(&sample, seed % 2 ? "spread = zone\nmax-surge = 2\n[env]\nA = 1\n"
                                     : "spread = zone\nmax-surge = 1\n[env]\nA = 1\n");
            g_assert_cmpint(shown("web")->rollout, ==, ROLLOUT_DONE);
            g_assert_cmpint(actual_cost(&sample).zones, ==, before.zones);
            tried++;
        }
        world_stop();
    }
    g_assert_cmpint(tried, >, SEEDS);
}

/* topolvm#41. */
static void test_a_bound_worker_keeps_its_room(void)
{
    script_start(SETTINGS, 1, 4);
    expect_files_ok("submit web", "data = on\nmemory = 800M");
    world_run(15 * SECOND);
    expect_files_ok("submit rival", "memory = 800M");
    expect_files_ok("apply web", "data = on\nmemory = 900M");
    world_run(15 * SECOND);
    g_assert_cmpstr(versions_of("web"), ==, "2");
    expect_ok("drain node1 0 --force");
    world_run(SECOND);
    expect_ok("resume node1");
    world_run(SECOND);
    g_assert_cmpstr(hosts_of("web"), ==, "node1");
    g_assert_cmpstr(hosts_of("rival"), ==, "");

    expect_files_ok("apply web", "data = on\nmemory = 2G");
    world_run(15 * SECOND);
    expect_reason("no-host: the rollout waits for room: worker 0 has its data on node1, which has "
                  "under 2G free");
    g_assert_cmpint(shown_worker("web", 0)->state, ==, WORKER_RUNNING);
    world_stop();
}

/* The monitor's tick is ten seconds away. */
static void test_an_exclusive_worker_moves_as_soon_as_that_is_safe(void)
{
    script_start(SETTINGS, 2, 1);
    expect_files_ok("submit web", "exclusive = on");
    world_run(10500);
    msec lease_end = process_of("web", 0)->lease_end;
    client_cut(node_at(0)->zk, MINUTE);
    world_run(lease_end + SECOND / 2 - sim.now);
    g_assert_cmpint(node_at(1)->starts, ==, 0);
    world_run(SECOND / 10);
    g_assert_cmpint(node_at(1)->starts, ==, 1);
    world_stop();
}

static void test_a_count_becomes_each_and_back(void)
{
    script_start(SETTINGS, 2, 4);
    expect_files_ok("submit web", "workers = 3");
    script_add_node(4);
    expect_files_ok("apply web", "workers = each");
    world_run(15 * SECOND);
    g_assert_cmpstr(hosts_of("web"), ==, "node1 node2 node3");
    g_assert_cmpint(total_stops(), ==, 1);
    expect_files_ok("apply web", "workers = each\nwhere = !id=node2");
    world_run(15 * SECOND);
    g_assert_cmpstr(hosts_of("web"), ==, "node1 node3");
    g_assert_cmpint(shown("web")->deployment, ==, DEPLOYMENT_DONE);
    expect_files_ok("apply web", "workers = 1\nwhere = !id=node2");
    world_run(15 * SECOND);
    g_assert_cmpstr(hosts_of("web"), ==, "node1");
    world_stop();
}

/* The host has made the first folder, but the leader has not heard so when the move comes. */
static void test_a_folder_that_is_abandoned_before_it_is_reported_blocks_nothing(void)
{
    script_start("monitor-interval=1,heartbeat-timeout=3", 2, 4);
    world_run(4 * SECOND);
    struct node *first = node_at(0);
    first->frozen_until = sim.now + SECOND;
    expect_files_ok("submit web", "data = on");
    g_assert_cmpstr(hosts_of("web"), ==, "node1");
    SCOPED(supervisor) *record =
        supervisor_decode(ensemble_get(FOLDER_SUPERVISORS "/node1", LATEST)->data, NULL);
    data_folders_add(first->folders, record->folders->pdata[0])->state = DATA_BOUND;

    expect_ok("move web 0 --to node1 --without-data");
    world_run(5 * SECOND);
    g_assert_cmpstr(hosts_of("web"), ==, "node2");
    g_assert_cmpint(shown("web")->health, ==, HEALTH_HEALTHY);
    world_stop();
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/fit/submit", test_a_submit_is_the_best_placement);
    g_test_add_func("/fit/bound-worker", test_a_bound_worker_keeps_its_room);
    g_test_add_func("/fit/exclusive", test_an_exclusive_worker_moves_as_soon_as_that_is_safe);
    g_test_add_func("/fit/each", test_a_count_becomes_each_and_back);
    g_test_add_func("/fit/adding-spread", test_adding_spread_evens_the_zones);
    g_test_add_func("/fit/surge", test_a_surge_ends_evenly_spread);
    g_test_add_func("/fit/abandoned-unreported",
                    test_a_folder_that_is_abandoned_before_it_is_reported_blocks_nothing);
    return g_test_run();
}
