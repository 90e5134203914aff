/* Storm's nodes, calls and replies, against bytes that `make record-storm` took from Storm. */
#include "expect.h"

#include "../../src/storm/wire/commands.h"
#include "../../src/storm/wire/envelope.h"
#include "../../src/storm/wire/leader.h"
#include "../../src/storm/wire/names.h"
#include "topofs/base/each.h"
#include "topofs/base/settings.h"

#include <limits.h>
#include <zlib.h>
#include <zstd.h>

#define BYTES(literal) g_bytes_new_static(literal, sizeof(literal) - 1)

static GBytes *recorded(const char *name)
{
    g_autofree char *path = g_build_filename("tests/storm/recorded", name, NULL);
    char *data;
    size_t size;
    g_assert_true(g_file_get_contents(path, &data, &size, NULL));
    return g_bytes_new_take(data, size);
}

static struct storm_base *recorded_base(const char *name)
{
    g_autoptr(GBytes) node = recorded(name);
    return storm_base_decode(node, NULL);
}

static GBytes *recorded_reply(const char *name)
{
    g_autoptr(GBytes) frame = recorded(name);
    return g_bytes_new_from_bytes(frame, 4, g_bytes_get_size(frame) - 4);
}

static void test_bases(void)
{
    static const struct {
        const char *file;
        enum status status;
        int workers;
        int executors;
        msec wait;
    } cases[] = {
        { "active.base", STATUS_ACTIVE, 2, 5, UNKNOWN },
        { "inactive.base", STATUS_INACTIVE, 2, 5, UNKNOWN },
        { "rebalancing.base", STATUS_REBALANCING, 2, 5, 5 * SECOND },
        { "rebalanced.base", STATUS_ACTIVE, 1, 7, UNKNOWN }, /* it still holds the options */
        { "killed.base", STATUS_KILLED, 1, 7, 30 * SECOND },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        SCOPED(storm_base) *base = recorded_base(cases[i].file);
        g_assert_cmpstr(base->name, ==, "words");
        g_assert_cmpint(base->status, ==, cases[i].status);
        g_assert_cmpint(base->workers, ==, cases[i].workers);
        g_assert_cmpint(base->executors, ==, cases[i].executors);
        g_assert_cmpint(base->wait, ==, cases[i].wait);
        g_assert_cmpint(base->launched, >, 50 * 365 * DAY);
        g_assert_nonnull(base->owner);
        g_assert_cmpuint(base->components->len, ==, 4);
        g_assert_cmpstr(base->components->pdata[2], ==, "my bolt");
    }
}

static char *describe_assignment(const char *file)
{
    g_autoptr(GBytes) node = recorded(file);
    g_autoptr(GPtrArray) placements = storm_assignment_decode(node, NULL);
    g_autoptr(GBytes) frame = recorded_reply("info.reply");
    SCOPED(nimbus_reply) *info = nimbus_reply_decode(NIMBUS_GET_TOPOLOGY_INFO, frame, NULL);
    GString *text = g_string_new(NULL);
    EACH (const struct storm_placement, placement, placements) {
        g_string_append_printf(text, "[%s:%d", placement->host, placement->port);
        for (guint i = 0; i < placement->executors->len; i++) {
            struct storm_executor run =
                g_array_index(placement->executors, struct storm_executor, i);
            g_string_append_printf(text, " %s:%d-%d",
                                   storm_component_of(info->info->task_ranges, run.first),
                                   run.first, run.last);
        }
        g_string_append_c(text, ']');
    }
    g_assert_null(storm_component_of(info->info->task_ranges, 8));
    return g_string_free(text, false);
}

static void test_assignments(void)
{
    g_autofree char *first = describe_assignment("words.assignment");
    g_assert_cmpstr(first, ==,
                    "[127.0.0.1:6700 __acker:1-1 my%20bolt:3-4 source:7-7]"
                    "[127.0.0.1:6701 __acker:2-2 my%20bolt:5-6]");
    /* The components that Nimbus named before a rebalance still apply after it. */
    g_autofree char *second = describe_assignment("rebalanced.assignment");
    g_assert_cmpstr(second, ==,
                    "[127.0.0.1:6700 __acker:1-1 __acker:2-2 my%20bolt:3-3 my%20bolt:4-4 "
                    "my%20bolt:5-5 my%20bolt:6-6 source:7-7]");
}

static void test_supervisor(void)
{
    g_autoptr(GBytes) node = recorded("node.supervisor");
    SCOPED(storm_supervisor_info) *info = storm_supervisor_info_decode(node, NULL);
    g_autofree char *ports = slots_format(info->ports);
    g_assert_cmpstr(info->host, ==, "127.0.0.1");
    g_assert_true(g_str_has_prefix(info->release, "2."));
    g_assert_cmpstr(ports, ==, "6700-6703");
}

static void test_heartbeat(void)
{
    g_autoptr(GBytes) node = recorded("words.report");
    SCOPED(storm_heartbeat) *heartbeat = storm_heartbeat_decode(node, NULL);
    SCOPED(storm_base) *base = recorded_base("active.base");
    g_assert_cmpint(heartbeat->uptime, >, 0);
    g_assert_cmpint(heartbeat->time - heartbeat->uptime, >=, base->launched);
    g_assert_cmpint(heartbeat->time, <, base->launched + 10 * MINUTE);

    g_autoptr(GBytes) assignment = recorded("words.assignment");
    g_autoptr(GPtrArray) placements = storm_assignment_decode(assignment, NULL);
    int owners = 0;
    EACH (const struct storm_placement, placement, placements)
        owners += storm_executors_equal(placement->executors, heartbeat->executors);
    g_assert_cmpint(owners, ==, 1);
}

static void test_error(void)
{
    g_autoptr(GBytes) node = recorded("words.error");
    SCOPED(storm_error_info) *info = storm_error_info_decode(node, NULL);
    g_assert_true(
        g_str_has_prefix(info->trace, "java.lang.IllegalStateException: cannot prepare\n"));
    g_assert_cmpstr(info->host, ==, "127.0.0.1");
    g_assert_true(info->port == 6700 || info->port == 6701);
}

static void test_leader(void)
{
    g_autoptr(GBytes) node = recorded("nimbus.lock");
    SCOPED(storm_leader) *real = storm_leader_parse("claim", node);
    g_assert_cmpstr(real->host, ==, "127.0.0.1");
    g_assert_cmpint(real->port, >, 0);

    static const char *const cases[][2] = {
        { "nimbus.example:6627:6629", "nimbus.example 6627 6629" },
        { "nimbus:6627", "nimbus 6627 0" },
        { "0:0:0:0:0:0:0:1:6627:0", "0:0:0:0:0:0:0:1 6627 0" },
        { "", NULL },
        { "nimbus", NULL },
        { ":6627:0", NULL },
        { "a b:6627", NULL },
        { "a:65536", NULL },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GBytes) address = g_bytes_new(cases[i][0], strlen(cases[i][0]));
        SCOPED(storm_leader) *leader = storm_leader_parse("claim", address);
        g_autofree char *parsed =
            leader ? g_strdup_printf("%s %d %d", leader->host, leader->port, leader->tls_port)
                   : NULL;
        g_assert_cmpstr(parsed, ==, cases[i][1]);
    }
}

static struct nimbus_request *request_for(const char *line, GError **error)
{
    SCOPED(storm_base) *base = recorded_base("active.base");
    SCOPED(command) *command =
        command_parse(line, strlen(line), CONTROL_TOPOLOGY, "words", ALL_VERBS, NULL);
    return nimbus_request_command(command, base, error);
}

static void expect_frame(struct nimbus_request *request, const char *file)
{
    g_autoptr(GBytes) frame = recorded(file);
    g_test_message("%s", file);
    g_assert_true(g_bytes_equal(request->frame, frame));
    nimbus_request_free(request);
}

static void test_calls_are_those_of_storms_client(void)
{
    expect_frame(request_for("activate", NULL), "activate.call");
    expect_frame(request_for("deactivate", NULL), "deactivate.call");
    expect_frame(request_for("kill 30", NULL), "kill.call");
    expect_frame(request_for("kill 29.001", NULL), "kill.call");
    expect_frame(request_for("rebalance -w 5 -n 1 -e my%20bolt=4", NULL), "rebalance.call");
    expect_frame(nimbus_request_new(NIMBUS_GET_LEADER, NULL), "leader.call");

    g_autoptr(GBytes) info = recorded("info.call");
    const char *start = memmem(g_bytes_get_data(info, NULL), g_bytes_get_size(info), "words-", 6);
    g_autofree char *id = g_strndup(start, (size_t)start[-1]);
    expect_frame(nimbus_request_topology_info(id, false), "info.call");
}

static void test_calls_that_are_refused(void)
{
    static const struct {
        const char *line;
        enum fault fault;
        const char *words;
    } cases[] = {
        { "kill 25d", FAULT_TOO_BIG, "over 24d would stop Nimbus's timer" },
        { "rebalance 2073600.001", FAULT_TOO_BIG, "over 24d" },
        { "rebalance -e bolt=2", FAULT_INVALID, "no component \"bolt\": it has my%20bolt, source" },
        { "rebalance -e Source=1", FAULT_INVALID, "no component" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        g_assert_null(request_for(cases[i].line, &error));
        expect_failure(cases[i].line, error, cases[i].fault, cases[i].words);
    }
    SCOPED(nimbus_request) *longest = request_for("kill 24d", NULL);
    g_assert_nonnull(longest);
}

static void test_replies(void)
{
    static const struct {
        const char *file;
        enum nimbus_method method;
        enum fault refusal;
        const char *message;
    } cases[] = {
        { "leader.reply", NIMBUS_GET_LEADER, FAULT_NONE, NULL },
        { "activate.reply", NIMBUS_ACTIVATE, FAULT_NONE, NULL },
        { "deactivate.reply", NIMBUS_DEACTIVATE, FAULT_NONE, NULL },
        { "rebalance.reply", NIMBUS_REBALANCE, FAULT_NONE, NULL },
        { "kill.reply", NIMBUS_KILL, FAULT_NONE, NULL },
        { "illegal.reply", NIMBUS_ACTIVATE, FAULT_UNAVAILABLE,
          "Internal error processing activate" },
        { "unknown-name.reply", NIMBUS_ACTIVATE, FAULT_UNAVAILABLE, "nothing is not alive" },
        { "unknown-component.reply", NIMBUS_REBALANCE, FAULT_INVALID,
          "Invalid component x for topology words, valid values are my bolt,source" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GBytes) frame = recorded_reply(cases[i].file);
        SCOPED(nimbus_reply) *reply = nimbus_reply_decode(cases[i].method, frame, NULL);
        g_assert_cmpint(reply->refusal, ==, cases[i].refusal);
        g_assert_cmpstr(reply->message, ==, cases[i].message);

        g_autoptr(GError) error = NULL;
        g_assert_null(nimbus_reply_decode(NIMBUS_GET_TOPOLOGY_INFO, frame, &error));
        expect_failure(cases[i].file, error, FAULT_UNAVAILABLE, "answers another call");
    }
}

static bool is_any_struct(GBytes *bytes)
{
    SCOPED(storm_base) *base = storm_base_decode(bytes, NULL);
    g_autoptr(GPtrArray) placements = storm_assignment_decode(bytes, NULL);
    SCOPED(storm_supervisor_info) *info = storm_supervisor_info_decode(bytes, NULL);
    SCOPED(storm_heartbeat) *heartbeat = storm_heartbeat_decode(bytes, NULL);
    SCOPED(storm_error_info) *error_info = storm_error_info_decode(bytes, NULL);
    SCOPED(nimbus_reply) *reply = nimbus_reply_decode(NIMBUS_GET_TOPOLOGY_INFO, bytes, NULL);
    return base || placements || info || heartbeat || error_info || reply;
}

static void expect_only_the_whole(GBytes *bytes)
{
    g_assert_true(is_any_struct(bytes));
    for (size_t size = 0; size < g_bytes_get_size(bytes); size++) {
        g_autoptr(GBytes) start = g_bytes_new(g_bytes_get_data(bytes, NULL), size);
        g_assert_false(is_any_struct(start));
    }
}

static void test_every_truncation_is_refused(void)
{
    static const char *const files[] = { "killed.base", "words.assignment", "node.supervisor",
                                         "words.report", "words.error" };
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        g_autoptr(GBytes) node = recorded(files[i]);
        g_autoptr(GBytes) plain = storm_envelope_unwrap(node, NULL);
        expect_only_the_whole(node);
        expect_only_the_whole(plain);
    }
    g_autoptr(GBytes) frame = recorded_reply("info.reply");
    expect_only_the_whole(frame);
}

static void expect_unreadable(GBytes *node, enum fault fault, const char *words)
{
    g_autoptr(GError) error = NULL;
    g_assert_null(storm_base_decode(node, &error));
    expect_failure(words, error, fault, words);
    g_bytes_unref(node);
}

static void test_damage_is_named(void)
{
    expect_unreadable(BYTES("\x28\xb5\x2f\xfd..."), FAULT_SYSTEM, "zstd data is damaged");
    expect_unreadable(BYTES("\xac\xed\x00\x05"), FAULT_UNSUPPORTED, "Java serialisation");
    expect_unreadable(BYTES("\x1f\x8b not gzip"), FAULT_SYSTEM, "gzip data is damaged");
    expect_unreadable(BYTES("\x00"), FAULT_SYSTEM, "StormBase: it has no name");
    expect_unreadable(BYTES("hello"), FAULT_SYSTEM, "a type that Thrift lacks");
    expect_unreadable(BYTES("\x0b\0\1\0\0\0\1w"
                            "\x08\0\2\0\0\0\5"
                            "\0"),
                      FAULT_SYSTEM, "no status");
    expect_unreadable(BYTES("\x0d\0\4"
                            "\x0b\x0b\0\0\0\1"
                            "\0"),
                      FAULT_SYSTEM, "the wrong type");
    expect_unreadable(BYTES("\x0f\0\x63"
                            "\x0c\xff\xff\xff\xff"
                            "\0"),
                      FAULT_SYSTEM, "cut short");
}

/* Compresses that many zeros. */
static GBytes *gzip(size_t size)
{
    g_autofree uint8_t *plain = g_malloc0(size);
    uint8_t *packed = g_malloc(MIB);
    z_stream stream = {
        .next_in = plain, .avail_in = (uInt)size, .next_out = packed, .avail_out = MIB
    };
    deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY);
    g_assert_cmpint(deflate(&stream, Z_FINISH), ==, Z_STREAM_END);
    deflateEnd(&stream);
    return g_bytes_new_take(packed, stream.total_out);
}

static GBytes *zstd(size_t size)
{
    g_autofree uint8_t *plain = g_malloc0(size);
    uint8_t *packed = g_malloc(MIB);
    return g_bytes_new_take(packed, ZSTD_compress(packed, MIB, plain, size, 1));
}

static void test_inflated_size_is_capped(void)
{
    expect_unreadable(gzip(STORM_INFLATED_BYTES), FAULT_SYSTEM, "it has no name");
    expect_unreadable(gzip(STORM_INFLATED_BYTES + 1), FAULT_SYSTEM, "inflates to over 16 MiB");
    expect_unreadable(zstd(STORM_INFLATED_BYTES), FAULT_SYSTEM, "it has no name");
    expect_unreadable(zstd(STORM_INFLATED_BYTES + 1), FAULT_SYSTEM, "inflates to over 16 MiB");
}

static GBytes *nested_structs(int depth)
{
    GByteArray *out = g_byte_array_new();
    for (int i = 0; i < depth; i++)
        thrift_put_field(out, FIELD(99, STRUCT));
    for (int i = 0; i <= depth; i++)
        thrift_put_stop(out);
    return g_byte_array_free_to_bytes(out);
}

static void test_nesting_is_capped(void)
{
    expect_unreadable(nested_structs(THRIFT_MAX_DEPTH), FAULT_SYSTEM, "it has no name");
    expect_unreadable(nested_structs(THRIFT_MAX_DEPTH + 1), FAULT_SYSTEM, "nested too deeply");
    expect_unreadable(nested_structs(300000), FAULT_SYSTEM, "nested too deeply");
}

static void expect_name(char *made, const char *wanted)
{
    g_assert_cmpstr(made, ==, wanted);
    g_free(made);
}

static void test_names(void)
{
    expect_name(storm_name_escape("Word_count-2.$x"), "Word_count-2.$x");
    expect_name(storm_name_escape("my bolt/100%\n"), "my%20bolt%2F100%25%0A");
    expect_name(storm_name_escape("-rf"), "%2Drf");
    expect_name(storm_name_escape(".."), "%2E.");
    expect_name(storm_name_escape("é"), "%C3%A9");
    expect_name(storm_name_of_id("a-b-12-1700000000"), "a-b");
    expect_name(storm_name_of_id("odd"), "odd");
    expect_name(storm_name_of_error_folder("my+bolt%2B%C3%A9"), "my%20bolt%2B%C3%A9");
}

static void test_long_names_are_cut_and_stay_apart(void)
{
    g_autofree char *longest = g_strnfill(NAME_MAX, 'a');
    expect_name(storm_name_escape(longest), longest);
    for (size_t lead = 0; lead < 3; lead++) {
        g_autofree char *name = g_strdup_printf("%.*s%300sx", (int)lead, "aa", "");
        g_autofree char *one = storm_name_escape(name);
        name[strlen(name) - 1] = 'y';
        g_autofree char *other = storm_name_escape(name);
        g_assert_cmpuint(strlen(one), <=, NAME_MAX);
        g_assert_true(g_regex_match_simple("^a*(%20)+~[0-9a-f]{16}$", one, 0, 0));
        g_assert_cmpstr(one, !=, other);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/storm/wire/bases", test_bases);
    g_test_add_func("/storm/wire/assignments", test_assignments);
    g_test_add_func("/storm/wire/supervisor", test_supervisor);
    g_test_add_func("/storm/wire/heartbeat", test_heartbeat);
    g_test_add_func("/storm/wire/error", test_error);
    g_test_add_func("/storm/wire/leader", test_leader);
    g_test_add_func("/storm/wire/calls-are-those-of-storms-client",
                    test_calls_are_those_of_storms_client);
    g_test_add_func("/storm/wire/calls-that-are-refused", test_calls_that_are_refused);
    g_test_add_func("/storm/wire/replies", test_replies);
    g_test_add_func("/storm/wire/every-truncation-is-refused", test_every_truncation_is_refused);
    g_test_add_func("/storm/wire/damage-is-named", test_damage_is_named);
    g_test_add_func("/storm/wire/inflated-size-is-capped", test_inflated_size_is_capped);
    g_test_add_func("/storm/wire/nesting-is-capped", test_nesting_is_capped);
    g_test_add_func("/storm/wire/names", test_names);
    g_test_add_func("/storm/wire/long-names-are-cut-and-stay-apart",
                    test_long_names_are_cut_and_stay_apart);
    return g_test_run();
}
