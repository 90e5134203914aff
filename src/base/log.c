#include "topofs/base/log.h"

#include "topofs/base/files.h"
#include "topofs/base/text.h"

#include <stdatomic.h>
#include <syslog.h>
#include <unistd.h>

static const char *program_name = "topofs";
static atomic_bool use_syslog;

void log_open(const char *program)
{
    program_name = program;
}

void log_to_syslog(void)
{
    openlog(program_name, LOG_PID, LOG_DAEMON);
    use_syslog = true;
}

G_GNUC_PRINTF(3, 0)
static void log_line(int priority, const char *label, const char *format, va_list arguments)
{
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    g_autoptr(GString) line = g_string_new(label);
    text_append_escaped(line, message);
    if (use_syslog) {
        syslog(priority, "%s", line->str);
        return;
    }
    /* The line goes out in one write, so that the lines of several threads do not mix. */
    g_autofree char *whole = g_strdup_printf("%s: %s\n", program_name, line->str);
    files_write_all(STDERR_FILENO, whole, strlen(whole));
}

#define DEFINE_LEVEL(function, priority, label)       \
    void function(const char *format, ...)            \
    {                                                 \
        va_list arguments;                            \
        va_start(arguments, format);                  \
        log_line(priority, label, format, arguments); \
        va_end(arguments);                            \
    }

DEFINE_LEVEL(log_info, LOG_INFO, "")
DEFINE_LEVEL(log_warning, LOG_WARNING, "warning: ")
DEFINE_LEVEL(log_error, LOG_ERR, "error: ")
