/* The keys of a job, as people type them. */
#include "expect.h"

#include "topofs/spec/cron.h"
#include "topofs/spec/spec.h"

static struct spec *parse(const char *lines, GError **error)
{
    g_autofree char *text = g_strconcat(lines, "\ncommand = run\n", NULL);
    return spec_parse("t.ini", text, strlen(text), error);
}

static void test_values(void)
{
    SCOPED(spec) *spec = parse("Kind = JOB\nretries = 3\ntimeout = 1h30m\n"
                               "schedule = \"0 3 * * *\" # nightly\ntimezone = america/new york",
                               NULL);
    g_assert_true(spec_is_job(spec) && spec->retries == 3 && spec->timeout == 90 * MINUTE);
    g_assert_cmpstr(spec->schedule, ==, "0 3 * * *");
    g_assert_cmpstr(spec->timezone, ==, "America/New_York");

    SCOPED(spec) *plain =
        parse("kind = service\nretries = 0\ntimeout = none\nschedule = none", NULL);
    g_assert_true(!spec_is_job(plain) && !plain->timeout && !plain->schedule && !plain->timezone);
}

static void test_spellings(void)
{
    static const char *const rows[][2] = {
        { "@Daily", "0 0 * * *" },
        { "@hourly", "0 * * * *" },
        { "@weekly", "0 0 * * sun" },
        { "@monthly", "0 0 1 * *" },
        { "@annually", "0 0 1 jan *" },
        { " 05\t 02  *\u00a0* 7 ", "5 2 * * 0" },
        { "0, 30 1 ,2 * * *", "0,30 1,2 * * *" },
        { "0 0 * JANUARY-Mar,Sept Tues,thursday", "0 0 * 1,2,3,9 2,4" },
        { "0 0 * * fri-sun", "0 0 * * 0,5,6" },
        { "0 0 * * sun-sun", "0 0 * * 0" },
        { "5/20 8-14/3 * * 1-7", "5,25,45 8,11,14 * * 0-6" },
        { "*/60 */24 * * *", "*/60,0 */24,0 * * *" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        struct cron crons[2];
        for (int k = 0; k < 2; k++)
            g_assert_true(cron_parse(rows[i][k], &crons[k], NULL));
        g_test_message("%s", rows[i][0]);
        for (int field = 0; field < CRON_FIELD_COUNT; field++)
            g_assert_cmphex(crons[0].values[field], ==, crons[1].values[field]);
    }
}

static void test_refusals(void)
{
    static const char *const rows[][2] = {
        { "kind = batch", "t.ini:1: kind: \"batch\" is neither service nor job" },
        { "schedule = @daily", "t.ini:1: schedule: only a job has that: add \"kind = job\"" },
        { "retries = 1", "only a job" },
        { "timeout = 1", "only a job" },
        { "kind = job\ntimeout = 0", "for no limit, write none" },
        { "kind = job\nmax-surge = 1", "t.ini:2: max-surge: a job has no rollout" },
        { "kind = job\ncanary = 1", "a job has no rollout" },
        { "kind = job\nauto-rollback = on", "a job has no rollout" },
        { "kind = job\npause-signal = USR1", "never paused" },
        { "schedule =", "it has 0 fields" },
        { "schedule = daily", "or a word such as @daily" },
        { "schedule = 0 0 3 * * *", "t.ini:1: schedule: it has 6 fields" },
        { "schedule = 0 3 * * * /bin/backup", "no seconds, year or command" },
        { "schedule = @reboot", "is none of @hourly" },
        { "schedule = 60 * * * *", "\"60\" is no minute: use * or 0 to 59" },
        { "schedule = 0 24 * * *", "is no hour" },
        { "schedule = 0 0 0 * *", "is no day of the month" },
        { "schedule = 0 0 L * ?", "\"L\" is no day of the month" },
        { "schedule = 0 0 * ju *", "or jan to dec" },
        { "schedule = 0 0 * * 5#2", "or mon to sun" },
        { "schedule = 0 0 * * 1,", "\"\" is no day of the week" },
        { "schedule = 0 22-2 * * *", "write 22-23,0-2" },
        { "schedule = */90 * * * *", "is no step for the minute" },
        { "schedule = */0 * * * *", "is no step" },
        { "schedule = 0 0 30 feb *", "it would never run" },
        { "schedule = 0 0 31 4,6 */2", "it would never run" },
        { "timezone = Berlin", "t.ini:1: timezone: \"Berlin\" is no zone: name one such as" },
        { "timezone = UTC+2", "is no zone" },
        { "timezone = Europe", "is no zone" },
        { "timezone = localtime", "is no zone" },
        { "timezone = zone.tab", "is no zone" },
        { "timezone = Europe/../UTC", "is no zone" },
        { "timezone = /usr/share/zoneinfo/UTC", "is no zone" },
        { "timezone =", "is no zone" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(GError) error = NULL;
        SCOPED(spec) *spec = parse(rows[i][0], &error);
        expect_failure(rows[i][0], error, FAULT_INVALID, rows[i][1]);
    }
    g_autoptr(GError) error = NULL;
    SCOPED(spec) *spec = parse("kind = job\nretries = 101", &error);
    expect_failure("retries", error, FAULT_TOO_BIG, "100");
}

static void test_wild_clocks(void)
{
    struct cron cron;
    g_autoptr(GTimeZone) zone = g_time_zone_new_identifier("America/Los_Angeles");
    g_assert_true(cron_parse("* * * * *", &cron, NULL));
    g_assert_cmpint(cron_next(&cron, zone, INT64_MIN / 4), ==, DAY + MINUTE);
    g_assert_cmpint(cron_next(&cron, zone, INT64_MAX / 4), ==, NEVER);
    g_assert_cmpint(cron_newest(&cron, zone, 2 * DAY, 90000 * DAY + SECOND), ==, 90000 * DAY);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/spec-jobs/values", test_values);
    g_test_add_func("/spec-jobs/spellings", test_spellings);
    g_test_add_func("/spec-jobs/refusals", test_refusals);
    g_test_add_func("/spec-jobs/wild-clocks", test_wild_clocks);
    return g_test_run();
}
