#include "decompressor.h"

#include "chunks.h"
#include "wording.h"

#include <errno.h>
#include <unistd.h>
#include <zlib.h>

/* libarchive does not verify gzip's checksum, so zlib reads that format. */
struct decompressor {
    gzFile gzip;
    struct archive *other;
    char chunk[CHUNK_BYTES];
};

bool refuse_damaged(GError **error, const char *cause)
{
    return fail(error, FAULT_INVALID, "the archive is cut or damaged (%s): copy or make it again",
                show_path(cause).text);
}

bool refuse_unreadable(GError **error, struct archive *archive)
{
    const char *cause = archive_error_string(archive);
    cause = cause ? cause : "unreadable";
    /* The filters report a window that is too large only in words. */
    if (archive_errno(archive) == ENOMEM || strstr(cause, "memory"))
        return fail(error, FAULT_TOO_BIG,
                    "the archive needs too much memory to unpack: make it with fewer files, or "
                    "the compressor's usual settings");
    return refuse_damaged(error, cause);
}

static bool open_other(struct decompressor *decompressor, int fd, GError **error)
{
    struct archive *archive = decompressor->other = archive_read_new();
    /* Any other result means that libarchive would run an external program. */
    if (archive_read_support_filter_xz(archive) != ARCHIVE_OK ||
        archive_read_support_filter_zstd(archive) != ARCHIVE_OK)
        return fail(error, FAULT_UNSUPPORTED, "libarchive lacks xz or zstd: install a full build");
    archive_read_support_format_raw(archive);
    struct archive_entry *entry = NULL;
    if (archive_read_open_fd(archive, fd, CHUNK_BYTES) != ARCHIVE_OK ||
        archive_read_next_header(archive, &entry) != ARCHIVE_OK)
        return refuse_unreadable(error, archive);
    return true;
}

struct decompressor *decompressor_new(int fd, GError **error)
{
    SCOPED(decompressor) *decompressor = g_new0(struct decompressor, 1);
    char magic[2];
    if (pread(fd, magic, sizeof magic, 0) != sizeof magic || memcmp(magic, "\x1f\x8b", 2) != 0)
        return open_other(decompressor, fd, error) ? g_steal_pointer(&decompressor) : NULL;
    if (!(decompressor->gzip = gzdopen(dup(fd), "r"))) {
        fail_io(error, "read", "the archive");
        return NULL;
    }
    gzbuffer(decompressor->gzip, CHUNK_BYTES / 2);
    return g_steal_pointer(&decompressor);
}

void decompressor_free(struct decompressor *decompressor)
{
    if (decompressor->gzip)
        gzclose(decompressor->gzip);
    archive_read_free(decompressor->other);
    g_free(decompressor);
}

static ssize_t read_gzip(struct decompressor *decompressor, const void **bytes, GError **error)
{
    *bytes = decompressor->chunk;
    int length = gzread(decompressor->gzip, decompressor->chunk, CHUNK_BYTES);
    int result = Z_OK;
    gzerror(decompressor->gzip, &result);
    if (result == Z_OK)
        return length;
    if (result == Z_ERRNO)
        fail_io(error, "read", "the archive");
    else
        refuse_damaged(error, result == Z_BUF_ERROR ? "gzip ends early" : "gzip's check fails");
    return -1;
}

ssize_t decompressor_read(struct decompressor *decompressor, const void **bytes, GError **error)
{
    if (decompressor->gzip)
        return read_gzip(decompressor, bytes, error);
    size_t length = 0;
    la_int64_t offset = 0;
    int result = archive_read_data_block(decompressor->other, bytes, &length, &offset);
    if (result == ARCHIVE_OK || result == ARCHIVE_EOF)
        return result == ARCHIVE_OK ? (ssize_t)length : 0;
    refuse_unreadable(error, decompressor->other);
    return -1;
}
