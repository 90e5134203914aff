#include "topofs/transfer/transfer.h"

const char *const archive_suffixes[ARCHIVE_SUFFIX_COUNT] = {
    ".tar", ".tar.gz", ".tgz", ".tar.xz", ".tar.zst", ".zip",
};
