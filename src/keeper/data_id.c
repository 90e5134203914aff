#include "topofs/keeper/data_id.h"

#include "topofs/base/files.h"
#include "topofs/store/layout.h"

char *data_id_read(const char *folder)
{
    if (!g_file_test(folder, G_FILE_TEST_IS_DIR))
        return NULL;
    g_autofree char *parent = g_path_get_dirname(folder);
    g_autofree char *path = g_build_filename(parent, DATA_ID_FILE, NULL);
    g_autofree char *id = files_read_trimmed(path);
    return g_strdup(data_id_is_valid(id) ? id : DATA_ID_NONE);
}
