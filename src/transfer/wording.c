#include "wording.h"

#include "topofs/base/text.h"

#include <errno.h>

struct shown_name show_path(const char *path)
{
    enum {
        KEPT_BYTES = 90 /* at each end */
    };
    g_autoptr(GString) escaped = g_string_new(NULL);
    text_append_escaped(escaped, path);
    struct shown_name shown;
    if (g_strlcpy(shown.text, escaped->str, sizeof shown.text) >= sizeof shown.text) {
        g_autofree char *start = text_from_bytes(escaped->str, escaped->len, KEPT_BYTES);
        g_autofree char *end = text_from_last_bytes(escaped->str, escaped->len, KEPT_BYTES);
        g_snprintf(shown.text, sizeof shown.text, "%s...%s", start, end);
    }
    return shown;
}

struct shown_name show_url(const char *url)
{
    g_autoptr(GUri) uri = g_uri_parse(url, G_URI_FLAGS_ENCODED | G_URI_FLAGS_PARSE_RELAXED, NULL);
    if (!uri)
        return show_path("a malformed URL");
    g_autofree char *text =
        g_uri_to_string_partial(uri, G_URI_HIDE_USERINFO | G_URI_HIDE_QUERY | G_URI_HIDE_FRAGMENT);
    return show_path(text);
}

char *transfer_subject(const struct transfer_job *job)
{
    if (job->kind == TRANSFER_PACK || job->kind == TRANSFER_CHECK_JAR)
        return g_strdup(show_path(job->label ? job->label : job->path).text);
    if (job->kind == TRANSFER_UNPACK)
        return g_strdup("cannot unpack");
    if (!job->object)
        return g_strdup(show_url(job->url).text);
    const char *store = job->settings->store;
    return store ? g_strconcat("store ", show_path(store).text, NULL) : g_strdup(job->object);
}

void transfer_set_stalled(GError **error, enum transfer_kind kind, msec timeout)
{
    bool is_local = kind == TRANSFER_PACK || kind == TRANSFER_UNPACK || kind == TRANSFER_CHECK_JAR;
    fault_set(error, FAULT_UNAVAILABLE, "stalled, with no progress for %s: check %s",
              text_duration(timeout).text,
              is_local ? "this host's disk and load" : "the server and the network");
}

void fault_set_io(GError **error, const char *action, const char *path)
{
    static const struct {
        int number;
        enum fault fault;
        const char *mend;
    } causes[] = {
        { ENOSPC, FAULT_NO_ROOM, ": the disk is full, so make room" },
        { EDQUOT, FAULT_NO_ROOM, ": make room, or raise the quota" },
        { EFBIG, FAULT_NO_ROOM, ": raise the limit on a file's size" },
        { EACCES, FAULT_DENIED, ": check its owner and mode" },
        { EPERM, FAULT_DENIED, ": check its owner and mode" },
        { EROFS, FAULT_DENIED, ": mount it for writing" },
        { ESTALE, FAULT_UNAVAILABLE, ": mount it again" },
        { 0, FAULT_SYSTEM, "" },
    };
    int number = errno;
    size_t i = 0;
    while (causes[i].number != 0 && causes[i].number != number)
        i++;
    fault_set(error, causes[i].fault, "cannot %s %s: %s%s", action, show_path(path).text,
              g_strerror(number), causes[i].mend);
}
