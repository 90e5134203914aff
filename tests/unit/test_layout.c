#include "expect.h"
#include "recode.h"

#include "topofs/base/limits.h"
#include "topofs/store/layout.h"

#include <jansson.h>

/*
 * Format 1, with ' in place of ". Running clusters have these bytes. A later release may add keys,
 * but must still read these as they are.
 */
static const char stored_root[] = "{'format':1,'cluster':'c1'}";
static const char stored_spec[] = "{'text':'command = a ; b\\n'}";
static const char stored_fetch[] = "{'topology':'web-7-1700000000','worker':2,'offset':5,'"
                                   "fingerprint':6,'size':1024,'waits':true,'has-left':true}";
static const char stored_topology[] =
    "{'id':'my-web-7-1700000000','name':'my-web','status':'rebalancing','health':'degraded',"
    "'owner':'alice','submitted':1700000000123,"
    "'shape':{'workers':3,'components':[{'name':'count','executors':2,'tasks':8}]},"
    "'file-shape':{'workers':2},'wait':30000,'wait-seq':41,'resume-status':'inactive',"
    "'next-shape':{'workers':4},'versions':[{'number':3,'source':1,'digest':'d1',"
    "'time':1700000009000,'user':'bob','rollout':'done'}],'rollout':'failed','rollout-seq':40}";
static const char stored_assignment[] =
    "{'seq':9,'components':[{'name':'count','executors':2,'tasks':8}],"
    "'placements':[{'worker':1,'supervisor':'node1','host':'::1','port':7700,'generation':8,"
    "'version':2,'executors':[[0,0,3],[0,4,7]],'restart-due':true,'overdue':true,'leaving-seq':10,"
    "'drained-from':'node2','failed-on':'node3','failed-port':7701,'from':'node6'}],"
    "'retirees':[{'worker':0,'supervisor':'node4','port':7702,'generation':5,'retired-seq':6}],"
    "'former-hosts':[{'worker':2,'supervisor':'node7'}],'lost':'node5'}";
static const char stored_errors[] =
    "{'entries':[{'worker':2,'supervisor':'node1','version':3,"
    "'exit':{'stamp':1700000000001,'how':'SIGSEGV','output':'a\\nb'}}],"
    "'marks':[{'worker':2,'generation':8,'stamp':1700000000001}]}";
static const char stored_supervisor[] =
    "{'id':'node1','host':'10.0.0.5','slots':'7700-7701,7800','lost':true,'forgotten':true,"
    "'drain':'drained','drain-wait':0,'drain-forced':true,'resume-seq':12,"
    "'avoided':[{'port':7701,'seq':11}]}";
static const char stored_orders[] =
    "{'cluster':'c1','seq':9,'term':2,'writer':'w1','resume-seq':4,"
    "'workers':[{'port':7700,'topology':'web-7-1700000000','worker':1,'generation':8,'version':3,"
    "'source':2,'status':'killed','held':true,'assignment-seq':7}]}";
#define STORED_WORKER                                                                            \
    "{'port':7700,'topology':'web-7-1700000000','worker':1,'generation':8,'state':'restarting'," \
    "'pid':4242,'started':900,'restarts':5,'failures':2,'stable':true,'message':'busy',"         \
    "'exits':[{'stamp':1700000000001,'how':'1','output':'oops'}]}"
static const char stored_report[] = "{'clock':1000,'orders-seq':9,'instance':'i1','release':'0.1.0'"
                                    ",'host':'node1','slots':'7700-7701',"
                                    "'blocked':'7701','hold':'other-cluster','warning':'look',"
                                    "'workers':[" STORED_WORKER "]}";
#define STORED_HEAD "{'commit':5,'seq':42,'term':2,'writer':'0123456789abcdef'}"
#define STORED_EVENT                                                                          \
    "{'seq':42,'time':1700000000123,'event':'kill','topology':'web','id':'web-7-1700000000'," \
    "'fields':{'to':'killed','user':null}}"
static const char stored_leader[] = "{'host':'ops1','seat':'s1'}";
static const char stored_entry[] =
    "{'head':" STORED_HEAD ",'previous':'fedcba9876543210','reload':true,'events':[" STORED_EVENT
    "],'answers':[{'request':'r1','result':'EBUSY','message':'why'}]}\n"
    "errors/web-7-1700000000 {}\nsupervisors/node1";
static const char stored_request[] =
    "{'line':'apply --reason fix','control':'topology','name':'web','id':'web-7-1700000000',"
    "'user':'alice','host':'ops1','spec':'command = a'}\n[]\n";

/* Takes the bytes. */
static void expect_bytes(GBytes *bytes, const char *quoted)
{
    g_assert_nonnull(bytes);
    g_autofree char *text = g_strndup(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
    g_assert_cmpstr(g_strdelimit(text, "\"", '\''), ==, quoted);
    g_bytes_unref(bytes);
}

enum kind {
    ROOT,
    SPEC,
    FETCH,
    TOPOLOGY,
    ASSIGNMENT,
    ERRORS,
    SUPERVISOR,
    ORDERS,
    REPORT,
    WORKER,
    HEAD,
    EVENT,
    LEADER,
    ENTRY,
    REQUEST,
    KINDS
};

static const struct {
    const char *stored;
    recode_fn recode;
} kinds[KINDS] = {
    [ROOT] = { stored_root, recode_root },
    [SPEC] = { stored_spec, recode_spec },
    [FETCH] = { stored_fetch, recode_fetch_request },
    [TOPOLOGY] = { stored_topology, recode_topology },
    [ASSIGNMENT] = { stored_assignment, recode_assignment },
    [ERRORS] = { stored_errors, recode_errors },
    [SUPERVISOR] = { stored_supervisor, recode_supervisor },
    [ORDERS] = { stored_orders, recode_orders },
    [REPORT] = { stored_report, recode_report },
    [WORKER] = { STORED_WORKER, recode_worker_report },
    [HEAD] = { STORED_HEAD, recode_head },
    [EVENT] = { STORED_EVENT, recode_event },
    [LEADER] = { stored_leader, recode_leader_node },
    [ENTRY] = { stored_entry, recode_journal_entry },
    [REQUEST] = { stored_request, recode_request },
};

static void test_stored_bytes_are_read(void)
{
    for (enum kind kind = 0; kind < KINDS; kind++) {
        g_autoptr(GError) error = NULL;
        g_autoptr(GBytes) stored = bytes_of(kinds[kind].stored);
        GBytes *again = kinds[kind].recode(stored, &error);
        g_assert_no_error(error);
        expect_bytes(again, kinds[kind].stored);
    }
}

/* Each of these encodes a copy after freeing the original, which also shows that the copy is deep.
 */
static void test_topology_is_written(void)
{
    struct topology *topology = topology_new();
    topology->id = g_strdup("my-web-7-1700000000");
    topology->name = g_strdup("my-web");
    topology->status = STATUS_REBALANCING;
    topology->health = HEALTH_DEGRADED;
    topology->owner = g_strdup("alice");
    topology->submitted = 1700000000123;
    topology->parallelism.workers = 3;
    components_add(topology->parallelism.components, "count", 2, 8);
    topology->file_parallelism.workers = 2;
    topology->wait = 30 * SECOND;
    topology->wait_seq = 41;
    topology->resume_status = STATUS_INACTIVE;
    topology->next_parallelism.workers = 4;
    *topology_add_version(topology) = (struct version){
        .number = 3,
        .source = 1,
        .digest = g_strdup("d1"),
        .time = 1700000009000,
        .user = g_strdup("bob"),
        .rollout = ROLLOUT_DONE,
    };
    topology->rollout = ROLLOUT_FAILED;
    topology->rollout_seq = 40;

    SCOPED(topology) *copy = topology_copy(topology);
    topology_free(topology);
    expect_bytes(topology_encode(copy), stored_topology);
}

static void test_assignment_is_written(void)
{
    struct assignment *assignment = assignment_new();
    assignment->seq = 9;
    components_add(assignment->components, "count", 2, 8);
    struct placement *placement = assignment_add_placement(assignment);
    static const struct executor executors[] = { { 0, 0, 3 }, { 0, 4, 7 } };
    *placement = (struct placement){
        .worker = 1,
        .supervisor = shared_text_of("node1"),
        .host = shared_text_of("::1"),
        .port = 7700,
        .generation = 8,
        .version = 2,
        .executors = g_array_append_vals(placement->executors, executors, 2),
        .restart_due = true,
        .overdue = true,
        .leaving_seq = 10,
        .drained_from = g_strdup("node2"),
        .failed_on = g_strdup("node3"),
        .failed_port = 7701,
        .moved_from = g_strdup("node6"),
    };
    *assignment_add_stopping_worker(assignment) = (struct stopping_worker){
        .supervisor = g_strdup("node4"), .port = 7702, .generation = 5, .stop_seq = 6
    };
    assignment_add_former_host(assignment, 2, "node7");
    assignment->lost = g_strdup("node5");

    SCOPED(assignment) *copy = assignment_copy(assignment);
    assignment_free(assignment);
    expect_bytes(assignment_encode(copy), stored_assignment);
}

static void test_errors_are_written(void)
{
    struct errors *errors = errors_new();
    *errors_add(errors) = (struct error_entry){
        .worker = 2,
        .supervisor = g_strdup("node1"),
        .version = 3,
        .exit = { .stamp = 1700000000001, .how = g_strdup("SIGSEGV"), .output = g_strdup("a\nb") },
    };
    struct exit_mark mark = { .worker = 2, .generation = 8, .stamp = 1700000000001 };
    g_array_append_val(errors->marks, mark);

    SCOPED(errors) *copy = errors_copy(errors);
    errors_free(errors);
    expect_bytes(errors_encode(copy), stored_errors);
}

static void test_supervisor_is_written(void)
{
    struct supervisor *supervisor = supervisor_new("node1");
    supervisor->host = g_strdup("10.0.0.5");
    expect_bytes(supervisor_encode(supervisor), "{'id':'node1','host':'10.0.0.5'}");

    g_array_append_vals(supervisor->slots, (int[]){ 7700, 7701, 7800 }, 3);
    supervisor->lost = supervisor->forgotten = supervisor->drain_forced = true;
    supervisor->drain = SUPERVISOR_DRAINED;
    supervisor->drain_wait = 0;
    supervisor->resume_seq = 12;
    struct avoidance avoidance = { .port = 7701, .seq = 11 };
    g_array_append_val(supervisor->avoided, avoidance);

    SCOPED(supervisor) *copy = supervisor_copy(supervisor);
    supervisor_free(supervisor);
    expect_bytes(supervisor_encode(copy), stored_supervisor);
}

static void test_orders_are_written(void)
{
    SCOPED(orders) *orders = orders_new();
    orders->cluster = g_strdup("c1");
    orders->seq = 9;
    orders->term = 2;
    orders->writer = g_strdup("w1");
    orders->resume_seq = 4;
    *orders_add(orders) = (struct order){
        .port = 7700,
        .topology_id = g_strdup("web-7-1700000000"),
        .worker = 1,
        .generation = 8,
        .version = 3,
        .source = 2,
        .status = STATUS_KILLED,
        .deferred = true,
        .assignment_seq = 7,
    };
    expect_bytes(orders_encode(orders), stored_orders);
}

static struct report *sample_report(void)
{
    SCOPED(worker_report) *worker = worker_report_new();
    *worker = (struct worker_report){
        .port = 7700,
        .topology_id = shared_text_of("web-7-1700000000"),
        .worker = 1,
        .generation = 8,
        .state = WORKER_RESTARTING,
        .pid = 4242,
        .started = 900,
        .restarts = 5,
        .failures = 2,
        .stable = true,
        .message = g_strdup("busy"),
        .exits = worker->exits,
    };
    *worker_report_add_exit(worker) = (struct worker_exit){ .stamp = 1700000000001,
                                                            .how = g_strdup("1"),
                                                            .output = g_strdup("oops") };

    struct report *report = report_new();
    report->clock = 1000;
    report->instance = g_strdup("i1");
    report->release = g_strdup("0.1.0");
    report->format = FORMAT_1;
    report->keys = KEYS_OF_FORMAT_1;
    report->host = g_strdup("node1");
    g_array_append_vals(report->slots, (int[]){ 7700, 7701 }, 2);
    g_array_append_vals(report->blocked, (int[]){ 7701 }, 1);
    report->orders_seq = 9;
    report->hold = HOLD_OTHER_CLUSTER;
    report->warning = g_strdup("look");
    g_ptr_array_add(report->workers, worker_report_copy(worker));
    return report;
}

static void test_report_is_written(void)
{
    SCOPED(report) *report = sample_report();
    expect_bytes(report_encode(report), stored_report);
}

static void test_paths(void)
{
    g_autofree char *orders = layout_path(FOLDER_ORDERS, "node1");
    g_autofree char *files = layout_version_path(FOLDER_FILES, "web-7-1", 3);
    g_assert_cmpstr(orders, ==, "orders/node1");
    g_assert_cmpstr(files, ==, "files/web-7-1.3");
}

static void test_damage_is_named(void)
{
    static const struct {
        enum kind kind;
        const char *good;
        const char *bad;
        const char *words;
    } cases[] = {
        { ROOT, "}", "", "not JSON" },
        { ROOT, "'format':1,", "", "format: missing" },
        { ROOT, "c1", "c\\u00001", "not JSON" },
        { SPEC, "command", "comand", "text:1: unknown key" },
        { FETCH, "web-7", "../web-7", "topology: \"../web-7-1700000000\" is not allowed" },
        { FETCH, ":2,", ":-1,", "worker: -1 is not from 0 to 999" },
        { TOPOLOGY, "'name':'my-web'", "'name':'web'", "name: not the one in the id" },
        { TOPOLOGY, "rebalancing", "paused", "status: \"paused\" is not one of its values" },
        { TOPOLOGY, "inactive", "killed", "resume-status: " },
        { TOPOLOGY, "'versions'", "'other'", "versions: missing" },
        { TOPOLOGY, "'versions':[", "'versions':[{'number':3,'source':1,'digest':''},",
          "versions: item 1 is a repeat" },
        { TOPOLOGY, "'workers':3,", "", "shape: workers: missing" },
        { TOPOLOGY, "'workers':3", "'workers':4294967299",
          "shape: workers: 4294967299 is not from" },
        { TOPOLOGY, "'next-shape'", "'other'", "next-shape: workers: missing" },
        { TOPOLOGY, "'executors':2", "'executors':9", "9 executors for 8 tasks" },
        { TOPOLOGY, "30000", "3e4", "wait: not a whole number" },
        { ASSIGNMENT, "'count'", "'a=b'", "components: item 0: name: " },
        { ASSIGNMENT, "'components':[", "'components':[{'name':'z'},",
          "count is a repeat or out of order" },
        { ASSIGNMENT, "[0,4,7]", "[1,4,7]", "executors of worker 1" },
        { ASSIGNMENT, "[0,4,7]", "[0,4,8]", "executors of worker 1" },
        { ASSIGNMENT, "[0,4,7]", "[0,3,7]", "executors of worker 1" },
        { ASSIGNMENT, "[0,4,7]", "[0,5,4]", "executors of worker 1" },
        { ASSIGNMENT, "[0,4,7]", "[0,4]", "not [component, first, last]" },
        { ASSIGNMENT, "node1", "..", "placements: item 0: supervisor: " },
        { ASSIGNMENT, "::1", "a b", "host: " },
        { ASSIGNMENT, "7700", "65536", "port: 65536" },
        { ERRORS, "'how':'SIGSEGV',", "", "entries: item 0: exit: how: missing" },
        { SUPERVISOR, "7800", "7700", "slots: " },
        { SUPERVISOR, "'drained'", "'lost'", "drain: " },
        { SUPERVISOR, "true", "1", "lost: neither true nor false" },
        { ORDERS, "web-7-1700000000", "web/-7-1", "workers: item 0: topology: " },
        { ORDERS, "'workers':[", "'workers':[7,", "item 0: not a JSON object" },
        { REPORT, "'workers':[", "'workers':[" STORED_WORKER ",", "workers: item 1 is a repeat" },
        { REPORT, "1000", "-9223372036854775808", "clock: " },
        { WORKER, "'restarting'", "7", "state: " },
        { WORKER, "4242", "-1", "pid: -1" },
        { HEAD, "abcdef", "abcdef0", "writer: not a writer's token" },
        { EVENT, "'to'", "'a b'", "fields: " },
        { ENTRY, "'kill'", "'kill to=active'", "events: item 0: event: " },
        { REQUEST, "apply", "reply", "unknown verb" },
        { REQUEST, "'spec'", "'other'", "without its topology file" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GString) text = g_string_new(kinds[cases[i].kind].stored);
        g_assert_cmpuint(g_string_replace(text, cases[i].good, cases[i].bad, 1), ==, 1);
        g_autoptr(GBytes) bytes = bytes_of(text->str);
        g_autoptr(GError) error = NULL;
        g_assert_null(kinds[cases[i].kind].recode(bytes, &error));
        expect_failure(text->str, error, FAULT_INVALID, cases[i].words);
    }
}

static void test_a_later_state_costs_only_its_worker(void)
{
    g_autoptr(GBytes) bytes =
        bytes_of("{'clock':1,'instance':'i','host':'h','hold':'later','workers':["
                 "{'port':1,'topology':'a-1-1','worker':0,'generation':1,'state':'later'},"
                 "{'port':2,'topology':'a-1-1','worker':1,'generation':1,'state':'running'}]}");
    SCOPED(report) *report = report_decode(bytes, NULL);
    g_assert_cmpint(report_find(report, 1)->state, ==, WORKER_UNKNOWN);
    g_assert_cmpint(report_find(report, 2)->state, ==, WORKER_RUNNING);
    g_assert_cmpint(report->hold, ==, HOLD_UNKNOWN);
}

static void test_node_without_data(void)
{
    for (enum kind kind = 0; kind < KINDS; kind++) {
        g_autoptr(GBytes) nothing = g_bytes_new(NULL, 0);
        g_autoptr(GError) error = NULL;
        g_assert_null(kinds[kind].recode(nothing, &error));
        expect_failure(kinds[kind].stored, error, FAULT_INVALID, "not JSON");
    }
}

static void test_unknown_keys_are_ignored(void)
{
    for (enum kind kind = 0; kind < KINDS; kind++) {
        g_autoptr(GString) text = g_string_new(kinds[kind].stored);
        g_string_insert(text, 1, "'later':[{}],");
        g_autoptr(GBytes) bytes = bytes_of(text->str);
        expect_bytes(kinds[kind].recode(bytes, NULL), kinds[kind].stored);
    }
}

static void test_newer_format_asks_for_an_upgrade(void)
{
    g_autoptr(GBytes) bytes = bytes_of("{'format':3,'cluster':{}}");
    g_autoptr(GError) error = NULL;
    g_assert_null(root_decode(bytes, NULL, &error));
    expect_failure("format 3", error, FAULT_UNSUPPORTED, "upgrade topofs");
}

static void test_killed_placeholder_is_read(void)
{
    static const char stored[] =
        "{'id':'web-7-1','name':'web','status':'killed','damage':'not JSON'}";
    g_autoptr(GBytes) bytes = bytes_of(stored);
    expect_bytes(recode_topology(bytes, NULL), stored);
}

static void test_rollout_without_a_version_is_damage(void)
{
    g_autoptr(GBytes) bytes = bytes_of(
        "{'id':'web-7-1','name':'web','status':'active','damage':'x','rollout':'running'}");
    g_autoptr(GError) error = NULL;
    g_assert_null(topology_decode(bytes, &error));
    expect_failure("a placeholder", error, FAULT_INVALID, "there is no version");
}

static void test_absent_fields_have_their_defaults(void)
{
    g_autoptr(GBytes) bare_supervisor = bytes_of("{'id':'n','host':'h'}");
    SCOPED(supervisor) *supervisor = supervisor_decode(bare_supervisor, NULL);
    g_assert_cmpint(supervisor->drain_wait, ==, UNKNOWN);
    g_assert_cmpint(supervisor->drain, ==, SUPERVISOR_UP);

    g_autoptr(GBytes) bare_orders =
        bytes_of("{'cluster':'c','seq':1,'term':1,'writer':'w','workers':"
                 "[{'port':1,'topology':'a-1-1','worker':0,'generation':1}]}");
    SCOPED(orders) *orders = orders_decode(bare_orders, NULL);
    const struct order *order = orders->workers->pdata[0];
    g_assert_cmpint(order->version, ==, 1);
    g_assert_cmpint(order->source, ==, 1);
    g_assert_cmpint(order->status, ==, STATUS_ACTIVE);
    g_assert_false(order->deferred);
}

static void test_repeat_differs_in_its_clock_and_orders_alone(void)
{
    SCOPED(report) *report = sample_report();
    g_autoptr(GBytes) first = report_encode(report);
    report->clock = 1000000;
    g_autoptr(GBytes) beat = report_encode(report);
    report->orders_seq = 1234;
    g_autoptr(GBytes) confirmation = report_encode(report);
    report->hold = HOLD_NONE;
    g_autoptr(GBytes) change = report_encode(report);
    g_autoptr(GBytes) nothing = g_bytes_new(NULL, 0);

    struct beat later = { 0 };
    g_assert_true(report_is_repeat(first, beat, &later));
    g_assert_cmpint(later.orders_seq, ==, 9);
    g_assert_true(report_is_repeat(beat, confirmation, &later));
    g_assert_cmpint(later.orders_seq, ==, 1234);
    g_assert_false(report_is_repeat(confirmation, change, &later));
    g_assert_false(report_is_repeat(nothing, nothing, &later));
}

static void test_full_report_fits_a_node(void)
{
    SCOPED(report) *report = sample_report();
    struct worker_report *first = report->workers->pdata[0];
    g_free(first->message);
    first->message = g_strnfill(KIB, '\x1b');
    for (int i = 1; i < LIMIT_SLOTS; i++) {
        struct worker_report *next = worker_report_copy(first);
        next->port += i;
        g_ptr_array_add(report->workers, next);
    }
    g_autoptr(GBytes) bytes = report_encode(report);
    g_assert_cmpuint(g_bytes_get_size(bytes), <, 768 * KIB);

    SCOPED(report) *read = report_decode(bytes, NULL);
    const struct worker_report *last = report_find(read, first->port + LIMIT_SLOTS - 1);
    const struct worker_exit *ending = last->exits->pdata[0];
    g_assert_null(last->message);
    g_assert_cmpstr(ending->how, ==, "1");
    g_assert_cmpstr(ending->output, ==, "");
}

static void test_any_message_leaves_the_report_readable(void)
{
    for (guint32 seed = 0; seed < PROPERTY_SEEDS; seed++) {
        g_autoptr(GRand) rand = seeded(seed);
        bool clean = seed % 2;
        g_autoptr(GString) noise = g_string_new(NULL);
        for (int left = g_rand_int_range(rand, 0, clean ? KIB : 6 * KIB); left > 0; left--) {
            if (clean)
                g_string_append_unichar(noise, (gunichar)g_rand_int_range(rand, 1, 0x900));
            else
                g_string_append_c(noise, (char)g_rand_int_range(rand, 1, 256));
        }
        SCOPED(report) *report = sample_report();
        g_free(report->warning);
        report->warning = g_strdup(noise->str);

        g_autoptr(GBytes) bytes = report_encode(report);
        SCOPED(report) *read = report_decode(bytes, NULL);
        g_assert_nonnull(read);
        g_assert_true(g_utf8_validate(read->warning, -1, NULL));
        if (clean)
            g_assert_cmpstr(read->warning, ==, noise->str);
    }
}

/* Drops a value somewhere in the tree, or replaces it with another. */
static void mutate(json_t *object, GRand *rand)
{
    static const char *const values[] = { "0",     "1",    "2",  "-1", "999",   "1.5",
                                          "\"a\"", "\"\"", "[]", "{}", "false", "null" };
    void *at = json_object_iter(object);
    for (int skip = g_rand_int_range(rand, 0, (int)json_object_size(object)); skip > 0; skip--)
        at = json_object_iter_next(object, at);
    json_t *value = json_object_iter_value(at);
    json_t *inner = json_is_array(value) ? json_array_get(value, 0) : value;

    if (json_is_object(inner) && g_rand_int_range(rand, 0, 8) > 0) {
        mutate(inner, rand);
    } else if (g_rand_boolean(rand)) {
        json_object_del(object, json_object_iter_key(at));
    } else {
        const char *other = values[g_rand_int_range(rand, 0, G_N_ELEMENTS(values))];
        json_object_iter_set_new(object, at, json_loads(other, JSON_DECODE_ANY, NULL));
    }
}

static void test_what_is_read_survives_a_round_trip(void)
{
    int accepted = 0;
    for (guint32 seed = 0; seed < KINDS * PROPERTY_SEEDS; seed++) {
        g_autoptr(GRand) rand = seeded(seed);
        enum kind kind = seed % KINDS;
        g_autofree char *stored = g_strdelimit(g_strdup(kinds[kind].stored), "'", '"');
        json_auto_t *json = json_loads(stored, JSON_DISABLE_EOF_CHECK, NULL);
        mutate(json, rand);
        g_autofree char *line = json_dumps(json, 0);
        g_autofree char *text = g_strconcat(line, strchr(stored, '\n'), NULL);
        g_autoptr(GBytes) edited = bytes_of(text);

        g_autoptr(GError) error = NULL;
        g_autoptr(GBytes) once = kinds[kind].recode(edited, &error);
        g_assert_true((once != NULL) != (error != NULL));
        if (!once)
            continue;
        g_autoptr(GBytes) twice = kinds[kind].recode(once, &error);
        g_assert_no_error(error);
        g_assert_true(g_bytes_equal(once, twice));
        accepted++;
    }
    g_assert_cmpint(accepted, >, PROPERTY_SEEDS);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/layout/stored-bytes-are-read", test_stored_bytes_are_read);
    g_test_add_func("/layout/topology-is-written", test_topology_is_written);
    g_test_add_func("/layout/assignment-is-written", test_assignment_is_written);
    g_test_add_func("/layout/errors-are-written", test_errors_are_written);
    g_test_add_func("/layout/supervisor-is-written", test_supervisor_is_written);
    g_test_add_func("/layout/orders-are-written", test_orders_are_written);
    g_test_add_func("/layout/report-is-written", test_report_is_written);
    g_test_add_func("/layout/paths", test_paths);
    g_test_add_func("/layout/damage-is-named", test_damage_is_named);
    g_test_add_func("/layout/node-without-data", test_node_without_data);
    g_test_add_func("/layout/unknown-keys-are-ignored", test_unknown_keys_are_ignored);
    g_test_add_func("/layout/newer-format-asks-for-an-upgrade",
                    test_newer_format_asks_for_an_upgrade);
    g_test_add_func("/layout/killed-placeholder-is-read", test_killed_placeholder_is_read);
    g_test_add_func("/layout/absent-fields-have-their-defaults",
                    test_absent_fields_have_their_defaults);
    g_test_add_func("/layout/repeat-differs-in-its-clock-and-orders-alone",
                    test_repeat_differs_in_its_clock_and_orders_alone);
    g_test_add_func("/layout/full-report-fits-a-node", test_full_report_fits_a_node);
    g_test_add_func("/layout/any-message-leaves-the-report-readable",
                    test_any_message_leaves_the_report_readable);
    g_test_add_func("/layout/what-is-read-survives-a-round-trip",
                    test_what_is_read_survives_a_round_trip);
    g_test_add_func("/layout/later-state", test_a_later_state_costs_only_its_worker);
    g_test_add_func("/layout/rollout-without-a-version", test_rollout_without_a_version_is_damage);
    return g_test_run();
}
