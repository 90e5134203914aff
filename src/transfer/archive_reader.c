#include "archive_reader.h"

#include "chunks.h"
#include "decompressor.h"
#include "progress.h"
#include "topofs/base/files.h"
#include "topofs/base/text.h"
#include "wording.h"

#include <archive_entry.h>
#include <errno.h>
#include <locale.h>
#include <sys/stat.h>
#include <unistd.h>

/* These also bound the time spent on what no manifest counts: ignored and replaced members. */
#define MOST_BYTES (2 * LIMIT_PACKAGE_BYTES)
enum {
    MOST_MEMBERS = 4 * LIMIT_PACKAGE_FILES,
    TAR_BLOCK_BYTES = 512,
};

struct archive_reader {
    int fd;
    int64_t file_size;
    int64_t counted; /* bytes of the file that are counted as progress */
    struct archive *archive;
    int64_t member_size;

    /* Of a tar. */
    struct decompressor *decompressor;
    GError *failure;  /* why the decompressor stopped, which libarchive cannot pass on */
    int64_t length;   /* decompressed so far */
    int64_t data_end; /* just past the last byte that is not zero */
};

static bool refuse_excess(GError **error)
{
    return fail(error, FAULT_TOO_BIG,
                "the archive unpacks to far more than %s or %d files: leave some out",
                text_size(LIMIT_PACKAGE_BYTES).text, LIMIT_PACKAGE_FILES);
}

static bool refuse_type(GError **error)
{
    return fail(error, FAULT_INVALID,
                "it is not a tar, tar.gz, tar.xz, tar.zst or zip archive, or its start is damaged");
}

static bool pass_failure(struct archive_reader *reader, GError **error)
{
    if (!reader->failure)
        return refuse_unreadable(error, reader->archive);
    g_propagate_error(error, g_steal_pointer(&reader->failure));
    return false;
}

static void count_progress(struct archive_reader *reader, int64_t position)
{
    position = CLAMP(position, reader->counted, reader->file_size);
    progress_add(position - reader->counted);
    reader->counted = position;
}

static la_ssize_t read_tar(struct archive *archive, void *context, const void **bytes)
{
    (void)archive;
    struct archive_reader *reader = context;
    if (reader->failure || (reader->length > MOST_BYTES && !refuse_excess(&reader->failure)))
        return -1;
    ssize_t length = decompressor_read(reader->decompressor, bytes, &reader->failure);
    ssize_t end = length;
    while (end > 0 && ((const char *)*bytes)[end - 1] == 0)
        end--;
    if (end > 0)
        reader->data_end = reader->length + end;
    reader->length += MAX(length, 0);
    count_progress(reader, lseek(reader->fd, 0, SEEK_CUR));
    return length;
}

static bool open_tar(struct archive_reader *reader, GError **error)
{
    if (!(reader->decompressor = decompressor_new(reader->fd, error)))
        return false;
    archive_read_support_format_tar(reader->archive);
    if (archive_read_open(reader->archive, reader, NULL, read_tar, NULL) == ARCHIVE_OK)
        return true;
    return reader->failure ? pass_failure(reader, error) : refuse_type(error);
}

/*
 * libarchive is content with a tar that is cut between two members, or has a block of zeros in its
 * middle. It also stops before the compressor's checksum.
 */
static bool check_end_of_tar(struct archive_reader *reader, GError **error)
{
    int64_t end = archive_read_header_position(reader->archive);
    const void *bytes = NULL;
    while (read_tar(NULL, reader, &bytes) > 0)
        continue;
    if (reader->failure)
        return pass_failure(reader, error);
    if (reader->length < end + TAR_BLOCK_BYTES)
        return refuse_damaged(error, "tar's end mark is missing");
    return reader->data_end <= end || refuse_damaged(error, "data follows tar's end mark");
}

/* Only the list at a zip's end has its modes and links, so a cut one must not be streamed. */
static bool open_zip(struct archive_reader *reader, GError **error)
{
    archive_read_support_format_zip_seekable(reader->archive);
    return archive_read_open_fd(reader->archive, reader->fd, CHUNK_BYTES) == ARCHIVE_OK ||
           refuse_damaged(error, "zip's list of files is missing");
}

static bool describe(struct archive_entry *entry, struct member *member, GError **error)
{
    *member = (struct member){
        .path = archive_entry_pathname(entry),
        .type = MEMBER_SPECIAL,
        .mode = archive_entry_perm(entry),
        .link = archive_entry_hardlink(entry),
    };
    if (!member->path)
        return refuse_damaged(error, "a name cannot be read");
    if (archive_entry_is_encrypted(entry))
        return fail(error, FAULT_INVALID, "\"%s\" is encrypted: make the zip without a password",
                    show_path(member->path).text);
    if (member->link) {
        member->type = MEMBER_HARD_LINK;
    } else if (archive_entry_filetype(entry) == AE_IFDIR) {
        member->type = MEMBER_FOLDER;
    } else if (archive_entry_filetype(entry) == AE_IFREG) {
        member->type = MEMBER_FILE;
        member->size = archive_entry_size(entry);
    } else if (archive_entry_filetype(entry) == AE_IFLNK) {
        member->type = MEMBER_SYMLINK;
        member->link = archive_entry_symlink(entry) ? archive_entry_symlink(entry) : "";
    }
    return true;
}

static bool visit_all(struct archive_reader *reader, member_fn *visit, void *context,
                      GError **error)
{
    int64_t bytes = 0;
    for (int count = 0; count < MOST_MEMBERS && bytes <= MOST_BYTES; count++) {
        struct archive_entry *entry = NULL;
        int result = archive_read_next_header(reader->archive, &entry);
        if (result == ARCHIVE_EOF)
            return true;
        /* In the C locale, a tar's name that is not ASCII keeps its bytes, with this warning. */
        bool has_raw_name = result == ARCHIVE_WARN && reader->decompressor &&
                            archive_errno(reader->archive) == EILSEQ;
        if (result != ARCHIVE_OK && !has_raw_name)
            return pass_failure(reader, error);
        struct member member;
        if (!describe(entry, &member, error))
            return false;
        reader->member_size = member.size;
        if (!visit(context, reader, &member, error))
            return false;
        bytes += CLAMP(member.size, 0, MOST_BYTES + 1);
        progress_note();
    }
    return refuse_excess(error);
}

bool archive_reader_run(int fd, member_fn *visit, void *context, GError **error)
{
    struct stat file;
    char magic[4] = "";
    if (fstat(fd, &file) != 0 || pread(fd, magic, sizeof magic, 0) < 0)
        return fail_io(error, "read", "the archive");
    if (file.st_size == 0)
        return refuse_damaged(error, "it is empty");
    bool is_zip = memcmp(magic, "PK\3\4", 4) == 0 || memcmp(magic, "PK\5\6", 4) == 0;
    /* A zip's names in UTF-8 are lost in any other locale. A tar's would be normalised in this. */
    (void)setlocale(LC_CTYPE, is_zip ? "C.UTF-8" : "C");

    struct archive_reader reader = {
        .fd = fd,
        .file_size = file.st_size,
        .archive = archive_read_new(),
    };
    bool is_read = (is_zip ? open_zip(&reader, error) : open_tar(&reader, error)) &&
                   visit_all(&reader, visit, context, error) &&
                   (is_zip || check_end_of_tar(&reader, error));
    if (is_read)
        count_progress(&reader, reader.file_size);
    archive_read_free(reader.archive);
    g_clear_pointer(&reader.decompressor, decompressor_free);
    g_clear_error(&reader.failure);
    return is_read;
}

bool archive_reader_copy(struct archive_reader *reader, int fd, int64_t offset, const char *name,
                         GError **error)
{
    int64_t end = 0;
    for (;;) {
        const void *bytes = NULL;
        size_t length = 0;
        la_int64_t at = 0;
        int result = archive_read_data_block(reader->archive, &bytes, &length, &at);
        if (result == ARCHIVE_EOF)
            break;
        if (result != ARCHIVE_OK)
            return pass_failure(reader, error);
        if (length == 0)
            continue;
        if (at < end || at > reader->member_size - (int64_t)length)
            return refuse_damaged(error, "a file is longer than its header says");
        if (!files_write_at(fd, offset + at, bytes, length))
            return fail_io(error, "write", name);
        end = at + (int64_t)length;
        if (!reader->decompressor)
            count_progress(reader, lseek(reader->fd, 0, SEEK_CUR));
    }
    /* A sparse file may end in a hole. */
    if (end < reader->member_size && ftruncate(fd, offset + reader->member_size) != 0)
        return fail_io(error, "write", name);
    return true;
}
