/* Patches, and the names and heads of chains. */
#include "expect.h"

#include "topofs/base/each.h"
#include "topofs/store/chain.h"
#include "topofs/store/compressed.h"
#include "topofs/store/orders_summary.h"

static GBytes *bytes_of(const char *text)
{
    return g_bytes_new(text, strlen(text));
}

static void expect_text(GBytes *bytes, const char *text)
{
    g_assert_nonnull(bytes);
    g_autofree char *found = g_strndup(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
    g_assert_cmpstr(found, ==, text);
}

static struct assignment *assignment_of(const char *text)
{
    g_autoptr(GBytes) bytes = bytes_of(text);
    struct assignment *assignment = assignment_decode(bytes, NULL);
    g_assert_nonnull(assignment);
    return assignment;
}

#define PLACED(worker, generation)                                                     \
    "{\"worker\":" #worker ",\"supervisor\":\"a\",\"host\":\"a\",\"port\":770" #worker \
    ",\"generation\":" #generation "}"
#define BEFORE                                                                                 \
    "{\"seq\":1,\"placements\":[" PLACED(0, 1) "," PLACED(1, 1) "," PLACED(2, 1) "],\"lost\":" \
                                                                                 "\"b\"}"

/* Running clusters have such bytes. */
static void test_a_patch_has_only_what_changed(void)
{
    SCOPED(assignment) *before = assignment_of(BEFORE);
    SCOPED(assignment) *after =
        assignment_of("{\"seq\":5,\"placements\":[" PLACED(0, 1) "," PLACED(2, 5) "]}");
    g_autoptr(GBytes) patch = assignment_diff(before, after);
    expect_text(patch, "{\"seq\":5,\"placements\":{\"drop\":[1],\"set\":[" PLACED(
                           2, 5) "]},\"lost\":null}");
    g_assert_null(assignment_diff(after, after));
}

static char *some_text(GRand *random)
{
    int number = g_rand_int_range(random, 0, 3);
    return number ? g_strdup_printf("text %d", number) : NULL;
}

static struct report *some_report(GRand *random)
{
    struct report *report = report_new();
    report->instance = g_strdup("i");
    report->host = g_strdup("h");
    report->warning = some_text(random);
    report->has_limits = g_rand_boolean(random);
    report->keys = g_rand_boolean(random) ? report->keys : KEYS_OF_FORMAT_1;
    for (int port = 1; port <= 6; port++) {
        if (g_rand_boolean(random))
            g_array_append_val(report->blocked, port);
        if (g_rand_int_range(random, 0, 4) == 0)
            continue;
        struct worker_report *worker = report_add(report);
        worker->port = port;
        worker->topology_id = shared_text_of("web-1-1");
        worker->message = some_text(random);
        if (g_rand_boolean(random))
            *worker_report_add_exit(worker) =
                (struct worker_exit){ 1, g_strdup("1"), g_strdup("") };
    }
    if (g_rand_boolean(random))
        *report_add_fetch(report) =
            (struct fetch_result){ g_strdup("web-1-1"), 1, some_text(random) };
    return report;
}

static void test_patches_lead_from_any_report_to_any_other(void)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    SCOPED(report) *ours = some_report(random);
    for (int i = 0; i < 2000; i++) {
        SCOPED(report) *next = some_report(random);
        SCOPED(report) *copy = report_copy(next);
        g_autoptr(GBytes) patch = report_diff(ours, copy);
        g_assert_true(!patch || report_patch(ours, patch, NULL));
        g_autoptr(GBytes) got = report_encode(ours);
        g_autoptr(GBytes) wanted = report_encode(next);
        g_assert_true(g_bytes_equal(got, wanted));
    }
}

static void test_a_bad_patch_names_its_cause(void)
{
    static const char *const cases[][2] = {
        { "[]", "not a JSON object" },
        { "{\"seq\":null}", "seq: missing" },
        { "{\"placements\":[]}", "placements: not a JSON object" },
        { "{\"placements\":{\"drop\":7}}", "placements: drop: not a list" },
        { "{\"placements\":{\"drop\":[7]}}", "placements: drop: item 0 is not in the list" },
        { "{\"placements\":{\"set\":[{}]}}", "placements: item 0: worker: missing" },
        { "{\"replacements\":{\"set\":[" PLACED(7, 2) "]}}",
          "replacements: worker 7 has no older" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        SCOPED(assignment) *assignment = assignment_of(BEFORE);
        g_autoptr(GBytes) patch = bytes_of(cases[i][0]);
        g_autoptr(GError) error = NULL;
        g_assert_false(assignment_patch(assignment, patch, &error));
        g_assert_true(g_str_has_prefix(error->message, cases[i][1]));
    }
}

static void test_a_part_is_named_after_its_record(void)
{
    g_autofree char *path = chain_part_path("orders/a.b.7", (struct chain_position){ 42, 3 });
    g_assert_cmpstr(path, ==, "parts-of-orders/a.b.7.42.003");
    struct chain_position at = { 0 };
    g_autofree char *record = chain_parse_path(path, &at);
    g_assert_cmpstr(record, ==, "orders/a.b.7");
    g_assert_true(at.id == 42 && at.part == 3);
    g_assert_null(chain_parse_path("orders/a.42.003", &at));
    g_assert_null(chain_parse_path("parts-of-orders/a.003", &at));
    g_assert_null(chain_parse_path("parts-of-orders/a.42.1000", &at));
}

static void test_a_head_is_told_from_a_record(void)
{
    struct chain_head head = { { 42, 3 }, { 1000, 9 } };
    g_autoptr(GBytes) bytes = chain_head_encode(&head);
    expect_text(bytes, "{\"chain\":42,\"part\":3,\"clock\":1000,\"orders-seq\":9}");
    head = (struct chain_head){ 0 };
    g_assert_true(chain_head_decode(bytes, &head));
    g_assert_true(head.last.part == 3 && head.beat.orders_seq == 9);
    g_autoptr(GBytes) record = bytes_of(BEFORE);
    g_assert_false(chain_head_decode(record, &head));
}

static void test_each_order_gets_its_assignment_seq_back(void)
{
    static const char *const ids[] = { "a-1-1", "b-2-1", "a-1-1", "b-2-1" };
    SCOPED(orders) *orders = orders_new();
    for (int i = 0; i < 4; i++)
        *orders_add(orders) =
            (struct order){ i + 1, g_strdup(ids[i]), .assignment_seq = 10 + i % 2 };
    chain_strip_orders(orders);
    EACH (const struct order, order, orders->workers)
        g_assert_cmpint(order->assignment_seq, ==, order->port > 2 ? 0 : 9 + order->port);
    chain_fill_orders(orders);
    EACH (const struct order, order, orders->workers)
        g_assert_cmpint(order->assignment_seq, ==, 11 - order->port % 2);
}

static struct orders *some_orders(GRand *random)
{
    struct orders *orders = orders_new();
    orders->cluster = g_strdup("c");
    orders->writer = g_strdup("w");
    orders->seq = g_rand_int_range(random, 1, 3);
    for (int port = 7700; port < 7706; port++) {
        if (g_rand_int_range(random, 0, 4) == 0)
            continue;
        *orders_add(orders) = (struct order){
            .port = port,
            .topology_id = g_strdup("web-1-1"),
            .generation = g_rand_int_range(random, 1, 3),
            .version = 1,
            .source = 1,
            .instance = g_rand_boolean(random) ? NULL : some_text(random),
        };
    }
    return orders;
}

/* Leaves out of `after` some of the orders that are as in `before`, and returns all of its ports.
 */
static GArray *thin_out(struct orders *after, const struct orders *before, GRand *random)
{
    GArray *ports = g_array_new(false, false, sizeof(int));
    for (guint i = after->workers->len; i-- > 0;) {
        const struct order *order = after->workers->pdata[i];
        g_array_prepend_val(ports, order->port);
        bool is_as_before = false;
        EACH (const struct order, old, before->workers)
            is_as_before |= old->port == order->port && old->generation == order->generation &&
                            g_strcmp0(old->instance, order->instance) == 0;
        if (is_as_before && g_rand_boolean(random))
            g_ptr_array_remove_index(after->workers, i);
    }
    return ports;
}

static void test_a_summary_gives_the_same_patches_as_its_orders(void)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(19);
    SCOPED(orders) *before = some_orders(random);
    struct orders_summary *summary = orders_summary_new(before);
    for (int round = 0; round < 2000; round++) {
        struct orders *after = some_orders(random);
        SCOPED(orders) *given = orders_copy(after);
        g_autoptr(GArray) ports = thin_out(given, before, random);
        g_autoptr(GBytes) patch = NULL;
        SCOPED(orders_summary) *old = summary;
        summary = orders_summary_next(old, ports, given, &patch);
        g_autoptr(GBytes) wanted = orders_diff(before, after);
        g_assert_true(patch && wanted ? g_bytes_equal(patch, wanted) : patch == wanted);
        orders_free(before);
        before = after;
    }
    orders_summary_free(summary);
}

static void test_only_a_very_large_record_is_compressed(void)
{
    g_autoptr(GBytes) small = compressed_if_large(bytes_of(BEFORE));
    expect_text(small, BEFORE);
    g_autofree char *spaces = g_strnfill(COMPRESSED_ABOVE, ' ');
    g_autofree char *padded = g_strconcat(BEFORE, spaces, NULL);
    g_autoptr(GBytes) large = compressed_if_large(bytes_of(padded));
    g_assert_cmpuint(g_bytes_get_size(large), <, KIB);
    SCOPED(assignment) *assignment = assignment_decode(large, NULL);
    g_autoptr(GBytes) again = assignment_encode(assignment);
    expect_text(again, BEFORE);

    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) cut = g_bytes_new_from_bytes(large, 0, g_bytes_get_size(large) - 10);
    g_assert_null(assignment_decode(cut, &error));
    g_assert_cmpstr(error->message, ==, "zstd: not one whole frame of at most 16 MiB");
}

static void test_a_compressed_record_of_format_2_is_read(void)
{
    static const char text[] =
        "{\"zstd\":\"KLUv/SBp7QIAUgYVGnBrWgwhQEGTT8Z/XLmPIQAASkfyqfks/f9CjaBB6E65LEUxYWE7J0"
        "nupam2AcdBvtemYRtBQqZvzV0Yimqx27kVD5qNmcC9K2ECBwpCbQjdCtyZAQBEgYsC\"}";
    g_autoptr(GBytes) stored = g_bytes_new_static(text, strlen(text));
    SCOPED(assignment) *assignment = assignment_decode(stored, NULL);
    const struct placement *placement = assignment->placements->pdata[0];
    g_assert_cmpint(assignment->seq, ==, 33);
    g_assert_cmpstr(placement->supervisor, ==, "node1");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/chain/patch", test_a_patch_has_only_what_changed);
    g_test_add_func("/chain/any-report", test_patches_lead_from_any_report_to_any_other);
    g_test_add_func("/chain/bad-patch", test_a_bad_patch_names_its_cause);
    g_test_add_func("/chain/path", test_a_part_is_named_after_its_record);
    g_test_add_func("/chain/head", test_a_head_is_told_from_a_record);
    g_test_add_func("/chain/assignment-seq", test_each_order_gets_its_assignment_seq_back);
    g_test_add_func("/chain/summary", test_a_summary_gives_the_same_patches_as_its_orders);
    g_test_add_func("/chain/compressed", test_only_a_very_large_record_is_compressed);
    g_test_add_func("/chain/compressed-stored", test_a_compressed_record_of_format_2_is_read);
    return g_test_run();
}
