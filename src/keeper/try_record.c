#include "topofs/keeper/try_record.h"

#include "topofs/base/files.h"
#include "topofs/store/layout.h"

static char *record_path(const char *slot_folder)
{
    return g_build_filename(slot_folder, "try", NULL);
}

bool try_record_write(const char *slot_folder, const struct worker_report *report, GError **error)
{
    g_autofree char *path = record_path(slot_folder);
    g_autoptr(GBytes) bytes = worker_report_encode(report);
    g_autofree char *text = g_strndup(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
    return files_replace(path, text, 0600, true, error);
}

struct worker_report *try_record_find(const char *slot_folder, const struct order *order,
                                      GError **error)
{
    g_autofree char *path = record_path(slot_folder);
    if (!g_file_test(path, G_FILE_TEST_EXISTS))
        return NULL;
    char *text = files_read_trimmed(path);
    g_autoptr(GBytes) bytes = g_bytes_new_take(text, strlen(text));
    SCOPED(worker_report) *report = worker_report_decode(bytes, NULL);
    if (!report) {
        fail(error, FAULT_INVALID, "%s cannot be read, so this try may have started before", path);
        return NULL;
    }
    bool is_same = report->generation == order->generation &&
                   strcmp(report->topology_id, order->topology_id) == 0;
    return is_same ? g_steal_pointer(&report) : NULL;
}
