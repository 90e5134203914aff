#include "chunks.h"

#include "progress.h"
#include "wording.h"

#include <sys/stat.h>
#include <unistd.h>

bool chunks_read(const struct extent *extent, chunk_fn *take, void *context, GError **error)
{
    static char chunk[CHUNK_BYTES];
    for (int64_t done = 0; done < extent->size;) {
        int64_t left = extent->size - done;
        /* Asking for one byte too many shows that a file has grown, with no further call. */
        size_t wanted = (size_t)MIN(left + extent->ends_file, CHUNK_BYTES);
        ssize_t length = pread(extent->fd, chunk, wanted, extent->offset + done);
        if (length < 0)
            return fail_io(error, "read", extent->name);
        if (length == 0 || length > left)
            return fail(error, FAULT_BUSY, "%s changed while it was read: try again",
                        show_path(extent->name).text);
        if (!take(context, chunk, (size_t)length, error))
            return false;
        done += length;
        progress_add(length);
    }
    return true;
}

bool chunks_read_file(int fd, const char *name, chunk_fn *take, void *context, GError **error)
{
    struct stat file;
    if (fstat(fd, &file) != 0)
        return fail_io(error, "read", name);
    progress_set_total(file.st_size);
    struct extent all = { .fd = fd, .size = file.st_size, .ends_file = true, .name = name };
    return chunks_read(&all, take, context, error);
}

bool chunks_append(void *array, const void *bytes, size_t length, GError **error)
{
    (void)error;
    g_byte_array_append(array, bytes, (guint)length);
    return true;
}
