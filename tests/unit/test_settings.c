#include "expect.h"

#include "topofs/base/settings.h"

#include <unistd.h>

#define AUTO_SETTINGS __attribute__((cleanup(settings_clear))) struct settings

static bool read_text(struct settings *settings, enum settings_scope scope, const char *text,
                      GError **error)
{
    g_autofree char *path = NULL;
    close(g_file_open_tmp("topofs-XXXXXX.ini", &path, NULL));
    g_assert_true(g_file_set_contents(path, text, -1, NULL));
    bool ok = settings_read_file(settings, scope, path, error);
    unlink(path);
    return ok;
}

static void apply_list(struct settings *settings, const char *list)
{
    g_autoptr(GPtrArray) options = g_ptr_array_new_with_free_func(g_free);
    settings_split(list, options);
    for (guint i = 0; i < options->len; i++) {
        g_autoptr(GError) error = NULL;
        settings_apply(settings, SCOPE_BOTH, options->pdata[i], &error);
        g_assert_no_error(error);
    }
}

static void expect_slots(const GArray *slots, const char *wanted)
{
    g_autofree char *text = slots_format(slots);
    g_assert_cmpstr(text, ==, wanted);
}

static void test_defaults(void)
{
    AUTO_SETTINGS settings;
    settings_init(&settings);
    g_assert_cmpint(settings.monitor_interval, ==, 10 * SECOND);
    g_assert_cmpint(settings.heartbeat_timeout, ==, 30 * SECOND);
    g_assert_cmpint(settings.launch_timeout, ==, 2 * MINUTE);
    g_assert_cmpint(settings.cleanup_interval, ==, 10 * SECOND);
    g_assert_cmpint(settings.inbox_expiry, ==, HOUR);
    g_assert_cmpint(settings.audit_retention, ==, 30 * DAY);
    g_assert_cmpint(settings.command_timeout, ==, 15 * SECOND);
    g_assert_cmpint(settings.session_timeout, ==, 6 * SECOND);
    g_assert_cmpint(settings.heartbeat_interval, ==, 3 * SECOND);
    g_assert_cmpint(settings.inbox_size, ==, (int64_t)8 << 30);
    g_assert_cmpint(settings.store_retention, ==, DAY);
    g_assert_cmpint(settings.fetch_timeout, ==, 30 * SECOND);
    g_assert_cmpstr(settings.store_region, ==, "us-east-1");
    g_assert_false(settings.store || settings.netrc_file);
    g_assert_false(settings.observer || settings.read_only || settings.allow_other);
    expect_slots(settings.slots, "7700-7715");
}

static void test_list_of_options(void)
{
    AUTO_SETTINGS settings;
    settings_init(&settings);
    apply_list(&settings,
               "ro,,slots=7800,7700-7701,Monitor_Interval=250ms,state-dir=a\\,b,observer=no");
    g_autofree char *folder = g_canonicalize_filename("a,b", NULL);
    g_assert_true(settings.read_only);
    g_assert_false(settings.observer);
    g_assert_cmpint(settings.monitor_interval, ==, 250);
    g_assert_cmpstr(settings.state_dir, ==, folder);
    expect_slots(settings.slots, "7700-7701,7800");
}

static void test_stores(void)
{
    static const char *const cases[][2] = {
        { "/shared//topofs/", "/shared/topofs" },
        { "HTTPS://host:8443/a%20b", "https://host:8443/a%20b" },
        { "http://[::1]:80/", "http://[::1]:80/" },
        { "s3+http://host/bucket", "s3+http://host/bucket" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        AUTO_SETTINGS settings;
        settings_init(&settings);
        g_autofree char *option = g_strconcat("store=", cases[i][0], NULL);
        apply_list(&settings, option);
        g_assert_cmpstr(settings.store, ==, cases[i][1]);
    }
}

static void test_settings_of_a_store(void)
{
    AUTO_SETTINGS settings;
    settings_init(&settings);
    apply_list(&settings, "store-region=eu-west-2,netrc-file=netrc,inbox-size=1.5g,"
                          "store-retention=2h,fetch-timeout=500ms");
    g_autofree char *netrc = g_canonicalize_filename("netrc", NULL);
    g_assert_cmpstr(settings.store_region, ==, "eu-west-2");
    g_assert_cmpstr(settings.netrc_file, ==, netrc);
    g_assert_cmpint(settings.inbox_size, ==, 3 << 29);
    g_assert_cmpint(settings.store_retention, ==, 2 * HOUR);
    g_assert_cmpint(settings.fetch_timeout, ==, 500);
}

static void test_bad_options(void)
{
    static const struct {
        enum settings_scope scope;
        enum fault fault;
        const char *option;
        const char *words;
    } cases[] = {
        { SCOPE_MOUNT, FAULT_INVALID, "obsever",
          "unknown setting \"obsever\" (did you mean \"observer\"?)" },
        { SCOPE_MOUNT, FAULT_INVALID, "slots=1", "a setting of a supervisor" },
        { SCOPE_MOUNT, FAULT_INVALID, "monitor-interval", "write monitor-interval=VALUE" },
        { SCOPE_MOUNT, FAULT_INVALID, "monitor-interval=0",
          "monitor-interval: must be more than 0" },
        { SCOPE_MOUNT, FAULT_INVALID, "monitor-interval=soon", "not a duration" },
        { SCOPE_MOUNT, FAULT_INVALID, "ro=maybe", "neither on nor off" },
        { SCOPE_MOUNT, FAULT_INVALID, "state-dir=", "needs a value" },
        { SCOPE_SUPERVISOR, FAULT_INVALID, "id=..", "id: \"..\"" },
        { SCOPE_SUPERVISOR, FAULT_INVALID, "host=a b", "not a host name" },
        { SCOPE_SUPERVISOR, FAULT_INVALID, "slots=", "at least one port" },
        { SCOPE_SUPERVISOR, FAULT_INVALID, "slots=9-8", "not a port or a range" },
        { SCOPE_SUPERVISOR, FAULT_INVALID, "slots=65536", "not a port or a range" },
        { SCOPE_SUPERVISOR, FAULT_INVALID, "slots=1-3,2", "port 2 is listed twice" },
        { SCOPE_SUPERVISOR, FAULT_TOO_BIG, "slots=1-1000,2000", "limit of 1000 slots" },
        { SCOPE_MOUNT, FAULT_INVALID, "store=shared", "write /FOLDER" },
        { SCOPE_MOUNT, FAULT_INVALID, "store=s3://bucket/a", "s3+https://HOST/BUCKET" },
        { SCOPE_MOUNT, FAULT_INVALID, "store=https:///a", "write /FOLDER" },
        { SCOPE_MOUNT, FAULT_INVALID, "store=https://h/a?key=secret", "write /FOLDER" },
        { SCOPE_MOUNT, FAULT_INVALID, "store=https://me:secret@h/a", "netrc-file" },
        { SCOPE_MOUNT, FAULT_INVALID, "store=s3+https://h//", "name a bucket" },
        { SCOPE_MOUNT, FAULT_INVALID, "store-region=eu:west", "not a region" },
        { SCOPE_MOUNT, FAULT_INVALID, "netrc-file=", "needs a value" },
        { SCOPE_MOUNT, FAULT_INVALID, "inbox-size=8", "the least is 1M" },
        { SCOPE_MOUNT, FAULT_TOO_BIG, "inbox-size=2T", "limit of 1T" },
        { SCOPE_MOUNT, FAULT_INVALID, "store-retention=0", "more than 0" },
        { SCOPE_MOUNT, FAULT_INVALID, "fetch-timeout=1", "a setting of a supervisor" },
        { SCOPE_SUPERVISOR, FAULT_INVALID, "fetch-timeout=0", "more than 0" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        AUTO_SETTINGS settings;
        settings_init(&settings);
        g_autoptr(GError) error = NULL;
        g_assert_false(settings_apply(&settings, cases[i].scope, cases[i].option, &error));
        expect_failure(cases[i].option, error, cases[i].fault, cases[i].words);
        g_assert_null(strstr(error->message, "secret"));
        g_assert_cmpuint(g_hash_table_size(settings.given), ==, 0);
    }
}

static void test_each_program_takes_its_section(void)
{
    static const char text[] =
        "\xef\xbb\xbf[Mount]\r\nsession-timeout = 2 ; why\r\nobserver = yes\r\n\r\n"
        "[supervisor]\r\n  session-timeout = 4\r\n  slots = 7700 - 7702, 7800\r\n";
    AUTO_SETTINGS mount;
    settings_init(&mount);
    g_assert_true(read_text(&mount, SCOPE_MOUNT, text, NULL));
    g_assert_cmpint(mount.session_timeout, ==, 2 * SECOND);
    g_assert_true(mount.observer);
    expect_slots(mount.slots, "7700-7715");

    AUTO_SETTINGS supervisor;
    settings_init(&supervisor);
    g_assert_true(read_text(&supervisor, SCOPE_SUPERVISOR, text, NULL));
    g_assert_cmpint(supervisor.session_timeout, ==, 4 * SECOND);
    expect_slots(supervisor.slots, "7700-7702,7800");
}

static void test_bad_files(void)
{
    static const char *const cases[][2] = {
        { "ro = on", ".ini:1: \"ro\" must stand under [mount] or [supervisor]" },
        { "[mount]\nro = on\nRO = off", ".ini:3: \"RO\" is already set on line 2" },
        { "[mount]\nobserver", ".ini:2: expected \"key = value\"" },
        { "[supervisor]\nslots = many", ".ini:2: slots: " },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        AUTO_SETTINGS settings;
        settings_init(&settings);
        g_autoptr(GError) error = NULL;
        g_assert_false(read_text(&settings, SCOPE_MOUNT, cases[i][0], &error));
        expect_failure(cases[i][0], error, FAULT_INVALID, cases[i][1]);
    }
}

static void test_preset_yields_to_the_user(void)
{
    AUTO_SETTINGS settings;
    settings_init(&settings);
    apply_list(&settings, "command-timeout=15");
    settings_preset(&settings, "command-timeout=30");
    settings_preset(&settings, "heartbeat-timeout=180");
    g_assert_cmpint(settings.command_timeout, ==, 15 * SECOND);
    g_assert_cmpint(settings.heartbeat_timeout, ==, 3 * MINUTE);
}

static void test_arguments_carry_settings_to_a_child(void)
{
    AUTO_SETTINGS parent;
    settings_init(&parent);
    apply_list(&parent, "ro,slots=1,3");
    g_assert_true(settings_apply(&parent, SCOPE_BOTH, "state-dir=/a,ro\\,b\\", NULL));
    g_autoptr(GPtrArray) argv = g_ptr_array_new_with_free_func(g_free);
    settings_to_arguments(&parent, SCOPE_SUPERVISOR, argv);

    AUTO_SETTINGS child;
    settings_init(&child);
    for (guint i = 0; i < argv->len; i += 2) {
        g_assert_cmpstr(argv->pdata[i], ==, "-o");
        apply_list(&child, argv->pdata[i + 1]);
    }
    g_assert_cmpstr(child.state_dir, ==, "/a,ro\\,b\\");
    g_assert_false(child.read_only);
    expect_slots(child.slots, "1,3");
}

static void test_any_slots_come_back(void)
{
    for (guint32 seed = 0; seed < PROPERTY_SEEDS; seed++) {
        g_autoptr(GRand) dice = seeded(seed);
        guint32 mask = g_rand_int(dice) >> (seed % 32);
        g_autoptr(GArray) slots = g_array_new(false, false, sizeof(int));
        for (int port = 1; port <= 32; port++) {
            if (mask >> (port - 1) & 1)
                g_array_append_val(slots, port);
        }
        g_autofree char *text = slots_format(slots);
        g_autoptr(GArray) again = slots_parse(text, NULL);
        for (int port = 1; port <= 32; port++)
            g_assert_cmpint(slots_contain(again, port), ==, mask >> (port - 1) & 1);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/settings/defaults", test_defaults);
    g_test_add_func("/settings/list-of-options", test_list_of_options);
    g_test_add_func("/settings/stores", test_stores);
    g_test_add_func("/settings/settings-of-a-store", test_settings_of_a_store);
    g_test_add_func("/settings/bad-options", test_bad_options);
    g_test_add_func("/settings/each-program-takes-its-section",
                    test_each_program_takes_its_section);
    g_test_add_func("/settings/bad-files", test_bad_files);
    g_test_add_func("/settings/preset-yields-to-the-user", test_preset_yields_to_the_user);
    g_test_add_func("/settings/arguments-carry-settings-to-a-child",
                    test_arguments_carry_settings_to_a_child);
    g_test_add_func("/settings/any-slots-come-back", test_any_slots_come_back);
    return g_test_run();
}
