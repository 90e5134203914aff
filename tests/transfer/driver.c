/*
 * Runs one job through the client, as a daemon would. The job is a JSON object on stdin, and each
 * status is a line of JSON on stdout. SIGUSR1 abandons the job.
 */
#include "topofs/base/files.h"
#include "topofs/base/process.h"
#include "topofs/transfer/transfer.h"

#include <fcntl.h>
#include <jansson.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

static const char *text_of(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static json_int_t number_of(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static void print_line(json_t *line)
{
    json_dumpf(line, stdout, 0);
    json_decref(line);
    putchar('\n');
    fflush(stdout);
}

static void print_status(const struct transfer_status *status)
{
    json_t *line = json_pack("{s:I, s:o}", "done", (json_int_t)status->done, "total",
                             status->total == UNKNOWN ? json_null() : json_integer(status->total));
    if (status->has_ended)
        json_object_update_new(line,
                               json_pack("{s:s, s:s}", "fault", fault_name(fault_of(status->error)),
                                         "message", status->error ? status->error->message : ""));
    if (status->spec) {
        json_t *warnings = json_array();
        for (guint i = 0; i < status->warnings->len; i++)
            json_array_append_new(warnings, json_string(status->warnings->pdata[i]));
        g_autofree char *spec =
            g_base64_encode(g_bytes_get_data(status->spec, NULL), g_bytes_get_size(status->spec));
        json_object_update_new(line,
                               json_pack("{s:s, s:o, s:s, s:I, s:b}", "spec", spec, "warnings",
                                         warnings, "sha256", status->sha256, "size",
                                         (json_int_t)status->size, "is_inline", status->is_inline));
    }
    print_line(line);
}

static void follow(const struct transfer_job *job)
{
    AUTO_CLOSE int signals = process_signal_fd((const int[]){ SIGUSR1, 0 });
    g_autoptr(GError) error = NULL;
    struct transfer *transfer = transfer_start(job, &error);
    if (!transfer)
        print_status(&(struct transfer_status){ .has_ended = true, .error = error });
    for (bool has_ended = !transfer; !has_ended && !process_take_signal(signals);) {
        struct pollfd fds[] = { { transfer_fd(transfer), POLLIN, 0 }, { signals, POLLIN, 0 } };
        poll(fds, G_N_ELEMENTS(fds), clock_poll_timeout(transfer_deadline(transfer)));
        const struct transfer_status *status = transfer_update(transfer);
        print_status(status);
        has_ended = status->has_ended;
    }
    transfer_free(transfer);
}

/* It only looks, so a zombie that the client does not reap stays. */
static bool children_go_away(void)
{
    siginfo_t info;
    for (msec deadline = clock_steady() + 20 * SECOND; clock_steady() < deadline; g_usleep(1000)) {
        if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) != 0)
            return true;
    }
    return false;
}

static GArray *parts_of(const json_t *list)
{
    GArray *parts = g_array_new(false, false, sizeof(struct transfer_part));
    for (size_t i = 0; i < json_array_size(list); i++) {
        struct transfer_part part;
        json_unpack(json_array_get(list, i), "[sss]", &part.source, &part.target, &part.label);
        g_array_append_val(parts, part);
    }
    return parts;
}

int main(void)
{
    json_auto_t *input = json_loadf(stdin, JSON_DISABLE_EOF_CHECK, NULL);
    g_assert(input);
    if (json_object_get(input, "ignore_sigchld"))
        (void)signal(SIGCHLD, SIG_IGN);
    struct settings settings;
    settings_init(&settings);
    const json_t *options = json_object_get(input, "settings");
    for (size_t i = 0; i < json_array_size(options); i++) {
        if (!settings_apply(&settings, SCOPE_BOTH, json_string_value(json_array_get(options, i)),
                            NULL))
            g_error("setting %zu is refused", i);
    }
    const char *file = text_of(input, "file");
    AUTO_CLOSE int fd = file ? open(file, O_RDWR | O_CREAT, 0600) : -1;
    g_autoptr(GArray) parts = parts_of(json_object_get(input, "parts"));
    const char *run_as = text_of(input, "run_as");
    SCOPED(account) *account = run_as ? account_find(run_as, NULL) : NULL;

    follow(&(struct transfer_job){
        .kind = (enum transfer_kind)number_of(input, "kind"),
        .settings = &settings,
        .stall_timeout = number_of(input, "stall_timeout"),
        .path = text_of(input, "path"),
        .file = fd,
        .object = text_of(input, "object"),
        .url = text_of(input, "url"),
        .sha256 = text_of(input, "sha256"),
        .label = text_of(input, "label"),
        .device = (dev_t)number_of(input, "device"),
        .no_store_advice = text_of(input, "no_store_advice"),
        .parts = (void *)parts->data,
        .part_count = parts->len,
        .account = account,
    });
    settings_clear(&settings);
    return children_go_away() ? EXIT_SUCCESS : EXIT_FAILURE;
}
