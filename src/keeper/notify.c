/* Parses one sd_notify datagram, line by line. Pure. */
#include "notify.h"

#include "topofs/base/limits.h"
#include "topofs/base/text.h"

static bool line_is(const char *line, size_t length, const char *text)
{
    return length == strlen(text) && memcmp(line, text, length) == 0;
}

/* False unless the line is `key` and a number. Rounds up to a millisecond, caps at LIMIT_WAIT. */
static bool parse_microseconds(const char *line, size_t length, const char *key, msec *duration)
{
    g_autofree char *text = g_strndup(line, length);
    guint64 micros = 0;
    if (!g_str_has_prefix(text, key) ||
        !g_ascii_string_to_unsigned(text + strlen(key), 10, 0, G_MAXUINT64, &micros, NULL))
        return false;
    guint64 per_msec = G_TIME_SPAN_MILLISECOND;
    *duration = (msec)MIN(micros / per_msec + (micros % per_msec > 0), (guint64)LIMIT_WAIT);
    return true;
}

static void parse_line(struct notification *notification, const char *line, size_t length)
{
    static const char status_key[] = "STATUS=";
    const size_t key_length = sizeof status_key - 1;

    if (length > 0 && line[length - 1] == '\r')
        length--;
    if (line_is(line, length, "READY=1")) {
        notification->ready = true;
        notification->withdraws = false;
    }
    notification->withdraws |=
        line_is(line, length, "STOPPING=1") || line_is(line, length, "RELOADING=1");
    notification->pings_watchdog |= line_is(line, length, "WATCHDOG=1");
    notification->triggers_watchdog |= line_is(line, length, "WATCHDOG=trigger");
    notification->sets_watchdog |=
        parse_microseconds(line, length, "WATCHDOG_USEC=", &notification->watchdog);
    parse_microseconds(line, length, "EXTEND_TIMEOUT_USEC=", &notification->extension);
    if (length >= key_length && memcmp(line, status_key, key_length) == 0) {
        g_free(notification->status);
        notification->status =
            text_from_bytes(line + key_length, length - key_length, NOTIFY_STATUS_BYTES);
    }
}

struct notification notify_parse(const char *bytes, size_t length)
{
    struct notification notification = { 0 };
    for (size_t at = 0; at < length;) {
        const char *newline = memchr(bytes + at, '\n', length - at);
        size_t end = newline ? (size_t)(newline - bytes) : length;
        parse_line(&notification, bytes + at, end - at);
        at = end + 1;
    }
    return notification;
}
