/* What format 2 stores beyond format 1, whose records are in test_layout.c. */
#include "expect.h"
#include "recode.h"

#include "../../src/core/format.h"

#include "topofs/base/limits.h"

#include <jansson.h>
#include <signal.h>

#define HEX "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define DOWNLOAD(path) "{'path':'" path "','url':'https://h/a','sha256':'" HEX "'}"

/* With ' in place of ". The text is no topology file, which shows that nothing parses it. */
static const char stored_spec[] =
    "{'text':'t','config':{'command':'a ; b','workers':3,'message-timeout':1000,'directory':'/d',"
    "'env-file':'e','heartbeat':'notify','watchdog':2000,'ready-after':0,'stable-after':4000,"
    "'pause-signal':'USR1','resume-signal':40,'stop-timeout':5000,'max-unavailable':2,"
    "'log-size':1024,'journald':true,'check':'/up','check-interval':100,'check-timeout':200,"
    "'launch-timeout':300,'stop-signal':'QUIT','stop-delay':400,'max-surge':2,'canary':1,"
    "'promote':'manual','auto-rollback':true,'uses':['db'],"
    "'each':true,'where':'ssd !gpu','spread':'zone','memory':1048576,'cpu':500,'ports':'a b',"
    "'env':['A=b=c'],"
    "'downloads':[" DOWNLOAD("bin/x") "],'keys':['command','watchdog','[package]','[download]']}}";
#define HEAD "{'commit':5,'seq':42,'term':2,'writer':'0123456789abcdef','format':2}"
#define ENTRY "{'head':" HEAD ",'previous':'fedcba9876543210','reload':true"
#define REPORT "{'clock':1,'instance':'i','host':'h'"
#define REQUEST "'line':'kill web','name':'web'}"

static GBytes *spec_with(const char *old, const char *new)
{
    g_autoptr(GString) text = g_string_new(stored_spec);
    g_assert_cmpuint(g_string_replace(text, old, new, 0), ==, 1);
    return bytes_of(text->str);
}

static void test_records_keep_their_bytes(void)
{
    static const struct {
        recode_fn recode;
        const char *stored;
    } records[] = {
        { recode_spec, stored_spec },
        { recode_head, HEAD },
        { recode_journal_entry, ENTRY "}" },
        { recode_journal_entry, ENTRY ",'partial':true}" },
        { recode_supervisor, "{'id':'n','host':'h','format':2}" },
        { recode_report, "{'clock':1,'instance':'i','format':2,'keys':['command'],'host':'h'}" },
        { recode_leader_node, "{'host':'h','keys':['workers'],'verbs':['kill','upgrade-format']}" },
        { recode_orders, "{'cluster':'c','seq':1,'term':1,'writer':'w','versions':[{'topology':'a-"
                         "1-1','version':3,'source':1,'copies':2}]}" },
        { recode_report, REPORT ",'fetches':[{'topology':'a-1-1','version':3,'failure':'404'}]}" },
        { recode_request, "{'format':2," REQUEST },
        { recode_orders, "{'cluster':'c','seq':7,'term':1,'writer':'w','signals':[{'seq':7,"
                         "'signal':'HUP','port':1,'pid':2,'started':3}]}" },
        { recode_assignment,
          "{'seq':1,'signals':[{'seq':7,'signal':40,'supervisor':'n','port':1,'pid':2}]}" },
        { recode_supervisor,
          "{'id':'n','host':'h','labels':'ssd id=n','memory':1048576,'cpu':500,'folders':[{"
          "'topology':'db','worker':0,'id':'a1'},{'topology':'db','worker':1,'id':'b2','state':"
          "'discarded','seq':9}]}" },
        { recode_orders,
          "{'cluster':'c','seq':7,'term':1,'writer':'w','workers':[{'port':1,'topology':'a-1-1',"
          "'worker':0,'generation':2,'ports':'admin:2','memory':1048576,'cpu':10,'lease':30000,"
          "'data':'a1'}],'folders':[{'topology':'a','worker':1,'id':'b2','state':'planned'}],"
          "'only-host':true}" },
        { recode_report, REPORT ",'labels':'id=n','memory':1,'cpu':1,'limits':true,'data-dir':'/d',"
                                "'folders':[{'topology':'db','worker':0,'id':'a1'}]}" },
        { recode_assignment,
          "{'seq':1,'placements':[{'worker':3,'supervisor':'n','host':'h','port':1,'generation':1,"
          "'ports':'a:2,b:3','memory':1048576,'cpu':10,'lease':30000,'data':true}],'retirees':[{"
          "'worker':0,'supervisor':'n','port':4,'generation':1,'retired-seq':1,'lease':30000}],"
          "'members':[{'worker':0,'supervisor':'m'},{'worker':3,'supervisor':'n','wanted':true}]"
          "}" },
        { recode_endpoint_list, "{}" },
        { recode_endpoint_list,
          "{'endpoints':[{'host':'::1','port':1},{'host':'h','port':2,'unheard':true}]}" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(records); i++) {
        g_test_message("%s", records[i].stored);
        g_autoptr(GBytes) stored = bytes_of(records[i].stored);
        g_autoptr(GBytes) again = records[i].recode(stored, NULL);
        g_assert_true(again && g_bytes_equal(stored, again));
    }
}

static void test_config_has_the_values(void)
{
    g_autoptr(GBytes) stored = bytes_of(stored_spec);
    SCOPED(spec) *spec = spec_decode(stored, NULL);
    g_assert_true(spec->is_resolved);
    g_assert_cmpstr(spec->command, ==, "a ; b");
    g_assert_cmpint(spec->watchdog, ==, 2 * SECOND);
    g_assert_cmpint(spec->pause_signal, ==, SIGUSR1);
    g_assert_cmpstr(spec->env->pdata[0], ==, "A=b=c");
    g_assert_cmpstr(spec_first_key(spec->keys), ==, "command");
    g_assert_cmpuint(spec->keys & KEYS_FETCHED, ==, KEYS_FETCHED);
    g_assert_cmpstr(((struct download *)spec->downloads->pdata[0])->path, ==, "bin/x");
}

static json_t *recoded_config(GBytes *taken)
{
    g_autoptr(GBytes) stored = taken;
    g_autoptr(GBytes) again = recode_spec(stored, NULL);
    json_auto_t *json = json_loadb(g_bytes_get_data(again, NULL), g_bytes_get_size(again), 0, NULL);
    return json_incref(json_object_get(json, "config"));
}

/* A new key fails here until it has a row in config_fields, and a value in stored_spec. */
static void test_config_has_every_key(void)
{
    json_auto_t *config = recoded_config(bytes_of(stored_spec));
    json_object_update_new(
        config, recoded_config(spec_with("'max-surge':2", "'data':true,'exclusive':true")));
    json_object_update_new(
        config, recoded_config(spec_with("'pause-signal':'USR1','resume-signal':40",
                                         "'kind':'job','retries':1,'timeout':1,"
                                         "'schedule':'@daily','timezone':'Asia/Tokyo'")));
    for (int bit = 0; spec_key_name(bit); bit++) {
        if (spec_key_name(bit)[0] != '[' && !json_object_get(config, spec_key_name(bit)))
            g_error("the stored config lacks the key %s", spec_key_name(bit));
    }
}

static void test_config_of_a_later_release_is_read(void)
{
    g_autoptr(GBytes) stored = spec_with("'keys':[", "'hugepages':4,'keys':['hugepages',");
    SCOPED(spec) *spec = spec_decode(stored, NULL);
    g_assert_cmpint(spec->workers, ==, 3);
    g_assert_true(spec->keys & KEY_UNKNOWN);
}

static void test_damaged_config_names_its_field(void)
{
    static const char *const cases[][3] = {
        { "'command':'a ; b',", "", "config: command" },
        { "'workers':3", "'workers':0", "config: workers" },
        { "'watchdog':2000", "'watchdog':0", "config: watchdog" },
        { "'USR1'", "'LOUD'", "config: pause-signal" },
        { "'A=b=c'", "'A'", "config: env" },
        { "'env'", "'components':[{'name':'c','executors':9,'tasks':8}],'max-surge':0,'env'",
          "config: components" },
        { "'env'", "'components':[{'name':'c','executors':2,'tasks':8}],'env'",
          "config: max-surge" },
        { "'notify'", "'later'", "config: heartbeat" },
        { "['db']", "['../db']", "config: uses" },
        { "['command',", "[1,", "config: keys" },
        { "bin/x", "../x", "downloads: item 0: path" },
        { "bin/x", "/bin/x", "downloads: item 0: path" },
        { "bin/x", "bin//x", "downloads: item 0: path" },
        { "https://h/a", "file:///a", "downloads: item 0: url" },
        { "https://h/a", "https://me@h/a", "downloads: item 0: url" },
        { "'sha256':'0", "'sha256':'", "downloads: item 0: sha256" },
        { "'downloads':[", "'downloads':[" DOWNLOAD("bin") ",", "items 0 and 1 clash" },
        { ",'[download]'", "", "downloads: keys lacks" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GBytes) stored = spec_with(cases[i][0], cases[i][1]);
        g_autoptr(GError) error = NULL;
        g_assert_null(spec_decode(stored, &error));
        expect_failure(cases[i][1], error, FAULT_INVALID, cases[i][2]);
    }
}

static void test_only_partial_means_reload(void)
{
    g_autoptr(GBytes) whole = bytes_of(ENTRY "}");
    SCOPED(journal_entry) *first = journal_entry_decode(whole, NULL);
    g_assert_false(first->reload);
    g_autoptr(GBytes) partial = bytes_of(ENTRY ",'partial':true}");
    SCOPED(journal_entry) *second = journal_entry_decode(partial, NULL);
    g_assert_true(second->reload);
}

static void test_release_1_supports_what_it_had(void)
{
    g_autoptr(GBytes) stored_report = bytes_of(REPORT "}");
    SCOPED(report) *report = report_decode(stored_report, NULL);
    g_assert_cmpint(report->format, ==, FORMAT_1);
    g_assert_cmpuint(report->keys, ==, KEYS_OF_FORMAT_1);
    g_autoptr(GString) names = g_string_new(NULL);
    for (int bit = 0; report->keys >> bit; bit++)
        g_string_append_printf(names, "%s ", spec_key_name(bit));
    g_assert_cmpstr(names->str, ==,
                    "command workers message-timeout directory env-file heartbeat watchdog "
                    "ready-after stable-after pause-signal resume-signal stop-timeout "
                    "max-unavailable ");

    g_autoptr(GBytes) stored_leader = bytes_of("{'host':'h'}");
    SCOPED(leader_node) *leader = leader_node_decode(stored_leader, NULL);
    g_assert_true(leader->verbs & VERB_BIT(VERB_FORGET));
    g_assert_false(leader->verbs & VERB_BIT(VERB_UPGRADE_FORMAT));
}

/* Or a host that supports one later key would seem to support every other. */
static void test_a_hosts_later_keys_are_dropped(void)
{
    g_autoptr(GBytes) stored = bytes_of(REPORT ",'format':3,'keys':['command','hugepages']}");
    SCOPED(report) *report = report_decode(stored, NULL);
    g_assert_cmpint(report->format, ==, 3);
    g_assert_cmpuint(report->keys, ==, 1);
}

/* Returns the format after a submit that sets the first key which release 1 lacks. */
static int format_after_later_key(bool is_private, int format, GError **error)
{
    SCOPED(state) *state = state_new(&(struct policy){ .is_private = is_private }, 0);
    state_set_format(state, format);
    struct step step = step_begin(state, NULL, (struct moment){ 0 });
    step.error = error;
    SCOPED(change) *change = step.change;
    g_assert_true(format_admit_spec(&step, &(struct spec){ .keys = KEYS_OF_FORMAT_1 }));
    g_assert_cmpint(change->format, ==, format);
    format_admit_spec(&step, &(struct spec){ .keys = KEYS_OF_FORMAT_1 + 1 });
    return change->format;
}

static void test_a_later_key_needs_format_2(void)
{
    g_autoptr(GError) error = NULL;
    g_assert_cmpint(format_after_later_key(false, FORMAT_2, &error), ==, FORMAT_2);
    g_assert_cmpint(format_after_later_key(true, FORMAT_1, &error), ==, FORMAT_2);
    g_assert_no_error(error);
    g_assert_cmpint(format_after_later_key(false, FORMAT_1, &error), ==, FORMAT_1);
    expect_failure("a later key", error, FAULT_UNSUPPORTED, "upgrade-format 2");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/format-2/records-keep-their-bytes", test_records_keep_their_bytes);
    g_test_add_func("/format-2/config/values", test_config_has_the_values);
    g_test_add_func("/format-2/config/every-key", test_config_has_every_key);
    g_test_add_func("/format-2/config/later-release", test_config_of_a_later_release_is_read);
    g_test_add_func("/format-2/config/damaged", test_damaged_config_names_its_field);
    g_test_add_func("/format-2/only-partial-means-reload", test_only_partial_means_reload);
    g_test_add_func("/format-2/support/release-1", test_release_1_supports_what_it_had);
    g_test_add_func("/format-2/support/later-keys", test_a_hosts_later_keys_are_dropped);
    g_test_add_func("/format-2/later-key", test_a_later_key_needs_format_2);
    return g_test_run();
}
