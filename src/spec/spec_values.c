#include "spec_values.h"

#include "topofs/base/inifile.h"
#include "topofs/base/labels.h"
#include "topofs/base/limits.h"
#include "topofs/base/text.h"
#include "topofs/base/timezone.h"
#include "topofs/spec/cron.h"

#include <signal.h>

bool parse_text(const char *text, void *field, GError **error)
{
    if (!text[0])
        return fail(error, FAULT_INVALID, "needs a value");
    g_free(*(char **)field);
    *(char **)field = g_strdup(text);
    return true;
}

bool parse_path(const char *text, void *field, GError **error)
{
    if (text[0] == '~' || text[0] == '$')
        return fail(error, FAULT_INVALID, "no shell expands \"%s\": write the path in full", text);
    return parse_text(text, field, error);
}

bool parse_selector(const char *text, void *field, GError **error)
{
    if (text_same_keyword(text, "none"))
        return true;
    g_autofree char *selector = selector_parse(text, error);
    return selector && parse_text(selector, field, error);
}

bool parse_label_key(const char *text, void *field, GError **error)
{
    if (text_same_keyword(text, "none"))
        return true;
    g_autofree char *key = labels_parse_key(text, error);
    return key && parse_text(key, field, error);
}

bool parse_workers(const char *text, void *field, GError **error)
{
    struct spec *spec = field;
    spec->each = text_same_keyword(text, "each");
    if (spec->each)
        spec->keys |= KEY_EACH;
    return spec->each || text_parse_count(text, 1, LIMIT_WORKERS, &spec->workers, error);
}

bool parse_workers_or_0(const char *text, void *field, GError **error)
{
    return text_parse_count(text, 0, LIMIT_WORKERS, field, error);
}

bool parse_duration(const char *text, void *field, GError **error)
{
    return text_parse_duration(text, LIMIT_WAIT, field, error);
}

bool parse_period(const char *text, void *field, GError **error)
{
    return parse_duration(text, field, error) &&
           (*(msec *)field > 0 || fail(error, FAULT_INVALID, "must be more than 0"));
}

bool parse_check_period(const char *text, void *field, GError **error)
{
    return parse_duration(text, field, error) &&
           (*(msec *)field >= SECOND / 100 ||
            fail(error, FAULT_INVALID, "%s is too short: the least is 10ms", text));
}

bool parse_switch(const char *text, void *field, GError **error)
{
    return text_parse_switch(text, field, error);
}

bool parse_log_size(const char *text, void *field, GError **error)
{
    return text_parse_size(text, LIMIT_LOG_SIZE, field, error) &&
           (*(int64_t *)field >= KIB ||
            fail(error, FAULT_INVALID, "%s is too small: the least is 1K", text));
}

const char *const kind_names[KIND_COUNT] = { [KIND_SERVICE] = "service", [KIND_JOB] = "job" };

bool parse_kind(const char *text, void *field, GError **error)
{
    int found = text_find(text, TEXT_TABLE(kind_names));
    if (found < 0)
        return fail(error, FAULT_INVALID, "\"%s\" is neither service nor job", text);
    *(enum topology_kind *)field = (enum topology_kind)found;
    return true;
}

bool parse_retries(const char *text, void *field, GError **error)
{
    return text_parse_count(text, 0, LIMIT_RETRIES, field, error);
}

bool parse_timeout(const char *text, void *field, GError **error)
{
    return text_same_keyword(text, "none") ||
           (parse_duration(text, field, error) &&
            (*(msec *)field > 0 ||
             fail(error, FAULT_INVALID, "must be more than 0: for no limit, write none")));
}

bool parse_schedule(const char *text, void *field, GError **error)
{
    return text_same_keyword(text, "none") ||
           (cron_parse(text, &(struct cron){ 0 }, error) && parse_text(text, field, error));
}

bool parse_timezone(const char *text, void *field, GError **error)
{
    g_autofree char *name = timezone_find(text, error);
    return name && parse_text(name, field, error);
}

const char *const heartbeat_names[HEARTBEAT_COUNT] = {
    [HEARTBEAT_PROCESS] = "process", [HEARTBEAT_NOTIFY] = "notify", [HEARTBEAT_TCP] = "tcp",
    [HEARTBEAT_HTTP] = "http",       [HEARTBEAT_EXEC] = "exec",
};

bool check_path_is_valid(const char *path)
{
    for (const char *at = path; *at; at++) {
        if (!g_ascii_isgraph(*at) || *at == '#')
            return false;
    }
    return path[0] == '/' && strlen(path) <= LIMIT_CHECK_PATH;
}

static bool check_http_path(const char *path, GError **error)
{
    if (path[0] != '/')
        return fail(error, FAULT_INVALID,
                    "write a path alone, as in \"http /health\": the check goes to the worker's "
                    "own address and port");
    if (strlen(path) > LIMIT_CHECK_PATH)
        return fail(error, FAULT_TOO_BIG, "the path is over the limit of %d bytes",
                    LIMIT_CHECK_PATH);
    return check_path_is_valid(path) ||
           fail(error, FAULT_INVALID,
                "the path has a space, a # or a character that is not ASCII: write it as in a "
                "URL, such as %%20 for a space");
}

/* Returns the kind that the first word names, or -1, and points `rest` at what follows. */
static int split_heartbeat(const char *text, const char **rest)
{
    g_autofree char *spaced = inifile_plain_spaces(text);
    size_t length = strcspn(spaced, " \t");
    *rest = text + length + strspn(spaced + length, " \t");
    spaced[length] = '\0';
    return text_find(spaced, TEXT_TABLE(heartbeat_names));
}

static bool take_check_target(struct spec *spec, const char *target, GError **error)
{
    if (spec->heartbeat == HEARTBEAT_EXEC && (!target[0] || strchr("#;", target[0])))
        return fail(error, FAULT_INVALID, "exec needs a command, as in \"exec ./check.sh\"");
    if (spec->heartbeat == HEARTBEAT_HTTP && !check_http_path(target, error))
        return false;
    if (spec->heartbeat == HEARTBEAT_EXEC || spec->heartbeat == HEARTBEAT_HTTP)
        spec->check_target = g_strdup(target);
    else if (target[0])
        return fail(error, FAULT_INVALID, "%s takes nothing after it%s",
                    heartbeat_names[spec->heartbeat],
                    spec->heartbeat == HEARTBEAT_TCP ? ": the check goes to TOPOFS_PORT" : "");
    return true;
}

bool parse_heartbeat(const char *text, void *field, GError **error)
{
    struct spec *spec = field;
    g_autofree char *plain = inifile_plain_value(text);
    const char *target = NULL;
    /* Only a command is taken byte for byte. */
    int found = split_heartbeat(text, &target);
    if (found != HEARTBEAT_EXEC)
        found = split_heartbeat(plain, &target);
    if (found < 0)
        return fail(error, FAULT_INVALID,
                    "\"%s\" is none of process, notify, tcp, http PATH and exec COMMAND", plain);
    spec->heartbeat = (enum heartbeat_kind)found;
    if (spec_has_check(spec))
        spec->keys |= KEY_CHECK;
    return take_check_target(spec, target, error);
}

const char *const promotion_names[PROMOTION_COUNT] = {
    [PROMOTE_AUTO] = "auto",
    [PROMOTE_MANUAL] = "manual",
};

bool parse_promotion(const char *text, void *field, GError **error)
{
    int found = text_find(text, TEXT_TABLE(promotion_names));
    if (found < 0)
        return fail(error, FAULT_INVALID, "\"%s\" is neither auto nor manual", text);
    *(enum promotion *)field = (enum promotion)found;
    return true;
}

bool topology_name_check(const char *name, GError **error)
{
    if (text_is_word(name, "-", LIMIT_NAME) && name[0] != '-')
        return true;
    return fail(error, FAULT_INVALID,
                "\"%s\" is not a name: use 1 to %d of A-Za-z0-9_- and do not start with -%s", name,
                LIMIT_NAME, g_str_has_suffix(name, ".ini") ? " (leave out \".ini\")" : "");
}

bool parse_names(const char *text, void *field, GError **error)
{
    GPtrArray *names = *(GPtrArray **)field;
    g_autofree char *spaced = inifile_plain_spaces(text);
    g_auto(GStrv) words = g_strsplit_set(spaced, " \t,", 0);
    for (char **word = words; *word && !text_same_keyword(text, "none"); word++) {
        if (!**word || g_ptr_array_find_with_equal_func(names, *word, g_str_equal, NULL))
            continue;
        if (!topology_name_check(*word, error))
            return false;
        if (names->len == LIMIT_USES)
            return fail(error, FAULT_TOO_BIG, "over the limit of %d topologies", LIMIT_USES);
        g_ptr_array_add(names, g_strdup(*word));
    }
    return true;
}

int signal_by_name(const char *text)
{
    const char *name = g_ascii_strncasecmp(text, "SIG", 3) == 0 ? text + 3 : text;
    for (int number = 1; number < NSIG; number++) {
        const char *known = sigabbrev_np(number);
        if (known && text_same_keyword(name, known))
            return number;
    }
    return 0;
}

char *signal_describe(int number)
{
    const char *name = sigabbrev_np(number);
    return name ? g_strdup(name) : g_strdup_printf("%d", number);
}

bool signal_parse(const char *text, int *number, GError **error)
{
    *number = signal_by_name(text);
    return *number != 0 || text_parse_count(text, 1, NSIG - 1, number, NULL) ||
           fail(error, FAULT_INVALID, "\"%s\" is not a signal such as USR1 or SIGSTOP", text);
}

bool parse_pause_signal(const char *text, void *field, GError **error)
{
    int *number = field;
    *number = 0;
    if (!text_same_keyword(text, "none") && !signal_parse(text, number, error))
        return false;
    return *number != SIGKILL ||
           fail(error, FAULT_INVALID, "no worker outlives SIGKILL: use one such as USR1 or STOP");
}

bool parse_stop_signal(const char *text, void *field, GError **error)
{
    int *number = field;
    if (!signal_parse(text, number, error))
        return false;
    /* The keeper follows it with SIGCONT, which discards a pending signal that would suspend. */
    bool suspends =
        *number == SIGSTOP || *number == SIGTSTP || *number == SIGTTIN || *number == SIGTTOU;
    return (!suspends && *number != SIGCONT) ||
           fail(error, FAULT_INVALID, "%s cannot end a worker: use one such as TERM or QUIT", text);
}
