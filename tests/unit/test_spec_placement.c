/* The keys for placement and resources, as people type them. */
#include "expect.h"

#include "topofs/base/labels.h"
#include "topofs/spec/named_ports.h"
#include "topofs/spec/spec.h"

static struct spec *parse(const char *lines, GError **error)
{
    g_autofree char *text = g_strconcat("command = run\n", lines, NULL);
    return spec_parse("t.ini", text, strlen(text), error);
}

static void test_values(void)
{
    SCOPED(spec) *spec = parse("Workers = EACH\nwhere = SSD\nmemory = 1.5 GiB\ncpu = 250m\n"
                               "ports = admin,  Metrics # two\ndata = yes\nexclusive = On\n",
                               NULL);
    g_assert_true(spec->each && spec->keys & KEY_EACH && spec->data && spec->exclusive);
    g_assert_cmpstr(spec_first_key(KEY_EACH), ==, "[each]");
    g_assert_cmpint(spec->reserves.memory, ==, 3 * GIB / 2);
    g_assert_cmpint(spec->reserves.cpu, ==, 250);
    g_assert_cmpstr(spec->ports, ==, "admin Metrics");

    SCOPED(spec) *plain = parse("where = none\nspread = none\nports = none\ncpu = .5", NULL);
    g_assert_true(!plain->where && !plain->spread && !plain->ports && !plain->each);
    g_assert_cmpint(plain->reserves.cpu, ==, 500);
}

static void test_selectors(void)
{
    static const struct {
        const char *typed;
        const char *failed_term;
    } rows[] = {
        { "ssd", NULL },
        { "  SSD \t Zone = B , A  ! gpu", NULL },
        { "ssd\u00a0zone==a", NULL },
        { "zone", NULL },
        { "nvme,ssd", NULL },
        { "zone != b id=node1 arch=x86_64", NULL },
        { "ssd zone=b,c gpu", "zone=b,c" },
        { "zone!=a", "!zone=a" },
        { "!nvme,ssd", "!nvme,ssd" },
        { "ss", "ss" },
        { "ssd=on", "ssd=on" },
        { "zone=aa", "zone=aa" },
        { "a", "a" },
    };
    g_autofree char *given = labels_parse(" Ssd, zone = A", NULL);
    g_autofree char *labels = labels_add_builtin(given, "Node1", "x86_64");
    g_assert_cmpstr(labels, ==, "ssd zone=a id=node1 arch=x86_64");
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_test_message("%s", rows[i].typed);
        g_autofree char *selector = selector_parse(rows[i].typed, NULL);
        g_assert_nonnull(selector);
        g_autofree char *failed = selector_failed_term(selector, labels);
        g_assert_cmpstr(failed, ==, rows[i].failed_term);
        g_assert_true(selector_matches(selector, labels) == !failed);
    }
}

static void test_refusals(void)
{
    static const struct {
        const char *lines;
        enum fault fault;
        const char *words;
    } rows[] = {
        { "where =", FAULT_INVALID, "t.ini:2: where: needs a value" },
        { "where = zone=", FAULT_INVALID, "\"zone=\" is not a label" },
        { "where = !", FAULT_INVALID, "is not a label" },
        { "where = zone=a,", FAULT_INVALID, "is not a label" },
        { "where = ssd && gpu", FAULT_INVALID, "\"&&\" is not a label" },
        { "where = zone=a, rack=1", FAULT_INVALID, "put a space between terms" },
        { "where = zone=a zone=b", FAULT_INVALID, "write zone=a,b" },
        { "where = gpu !gpu", FAULT_INVALID, "no host matches both" },
        { "spread = zone=a", FAULT_INVALID, "such as zone for zone=a" },
        { "memory = 512", FAULT_INVALID, "give a unit" },
        { "memory = lots", FAULT_INVALID, "not a size" },
        { "memory = 999T", FAULT_TOO_BIG, "over the limit" },
        { "cpu = 0,5", FAULT_INVALID, "such as 2 or 0.5" },
        { "cpu = 50%", FAULT_INVALID, "such as 2 or 0.5" },
        { "cpu = 0", FAULT_INVALID, "the least is 0.01" },
        { "cpu = 99999", FAULT_TOO_BIG, "over the limit" },
        { "ports = 8080", FAULT_INVALID, "topofs picks the number" },
        { "ports = a-b", FAULT_INVALID, "not a port's name" },
        { "ports = a a", FAULT_INVALID, "given twice" },
        { "ports = a b c d e f g h i", FAULT_TOO_BIG, "8 ports" },
        { "data = on\nmax-surge = 1", FAULT_INVALID, "t.ini:3: max-surge: a worker and its" },
        { "max-surge = 1\nexclusive = on", FAULT_INVALID, "t.ini:2: max-surge: a replacement" },
        { "data = on\nmax-unavailable = 0", FAULT_INVALID, "t.ini:3: max-unavailable: with data" },
        { "workers = each\nspread = zone", FAULT_INVALID, "t.ini:3: spread:" },
        { "workers = each\n[executors]\na = 1", FAULT_INVALID, "t.ini:2: workers:" },
        { "data = on\n[executors]\na = 1", FAULT_INVALID, "t.ini:2: data: tasks move" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(GError) error = NULL;
        g_assert_null(parse(rows[i].lines, &error));
        expect_failure(rows[i].lines, error, rows[i].fault, rows[i].words);
    }
}

static void test_bad_labels(void)
{
    static const char *const rows[][2] = {
        { "zone=a,b", "give a key one value" }, { "zone=a zone=b", "given twice" },
        { "id=x", "every host has id=" },       { "!gpu", "is not a label" },
        { "a=b=c", "is not a label" },          { "zone=", "is not a label" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(GError) error = NULL;
        g_assert_null(labels_parse(rows[i][0], &error));
        expect_failure(rows[i][0], error, FAULT_INVALID, rows[i][1]);
    }
}

static void test_named_ports(void)
{
    g_autofree char *ports = named_ports_format("a b", &(struct port_numbers){ { 7, 65535 }, 2 });
    g_assert_cmpstr(ports, ==, "a:7,b:65535");
    g_assert_true(named_ports_are_valid(ports));
    g_assert_cmpint(named_ports_numbers(ports).at[1], ==, 65535);
    static const char *const bad[] = { "", "a", "a:0", "a:65536", "a:1:2", "a=b:1", "a:1," };
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
        g_assert_false(named_ports_are_valid(bad[i]));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/spec-placement/values", test_values);
    g_test_add_func("/spec-placement/selectors", test_selectors);
    g_test_add_func("/spec-placement/refusals", test_refusals);
    g_test_add_func("/spec-placement/bad-labels", test_bad_labels);
    g_test_add_func("/spec-placement/named-ports", test_named_ports);
    return g_test_run();
}
