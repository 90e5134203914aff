/* A data folder's id is in a file beside it, where its worker cannot change it. */
#pragma once

/* Of the file, and of a folder that has lost that file. */
#define DATA_ID_FILE "id"
#define DATA_ID_NONE "none"

/* `folder` is a data_folder_path. Returns NULL if that is missing. The caller frees the id. */
char *data_id_read(const char *folder);
