#include "pack.h"

#include "hasher.h"
#include "pack_source.h"
#include "progress.h"
#include "topofs/base/files.h"
#include "topofs/base/text.h"
#include "topofs/spec/script.h"
#include "wording.h"

#include <archive.h>
#include <archive_entry.h>
#include <locale.h>
#include <unistd.h>

enum {
    MOST_WARNINGS = 10
};

struct packer {
    const struct pack_source *entry;
    struct archive *tar;
    GError *failure; /* why the output stopped, which libarchive cannot pass on */
    struct hasher *hasher;
    int64_t size;
    GPtrArray *warnings;
    int mistakes;
    const char *unchecked; /* the current file's path, until its first line has been seen */
};

static la_ssize_t write_output(struct archive *tar, void *context, const void *bytes, size_t length)
{
    (void)tar;
    struct packer *packer = context;
    if (packer->failure)
        return -1;
    if (packer->size + (int64_t)length > LIMIT_ARCHIVE_BYTES)
        fail(&packer->failure, FAULT_TOO_BIG, "with its paths it passes %s: leave some files out",
             text_size(LIMIT_ARCHIVE_BYTES).text);
    else if (!files_write_at(packer->entry->job->file, packer->size, bytes, length))
        fail_io(&packer->failure, "write", "the package in state-dir");
    hasher_add(packer->hasher, bytes, length);
    packer->size += (int64_t)length;
    return packer->failure ? -1 : (la_ssize_t)length;
}

static bool pass_failure(const struct packer *packer, GError **error)
{
    if (!packer->failure)
        return fail(error, FAULT_SYSTEM, "cannot pack it: %s", archive_error_string(packer->tar));
    g_propagate_error(error, g_error_copy(packer->failure));
    return false;
}

static const char *entry_name(const struct transfer_job *job)
{
    const char *label = job->label ? job->label : job->path;
    return g_str_has_prefix(label, "inbox/") ? label + strlen("inbox/") : label;
}

static bool write_data(void *context, const void *bytes, size_t length, GError **error)
{
    struct packer *packer = context;
    const char *path = g_steal_pointer(&packer->unchecked);
    const char *mistake = path ? script_find_mistake(bytes, length) : NULL;
    if (mistake && ++packer->mistakes <= MOST_WARNINGS)
        g_ptr_array_add(packer->warnings,
                        g_strdup_printf("%s/%s:1: %s", entry_name(packer->entry->job),
                                        show_path(path).text, mistake));
    return archive_write_data(packer->tar, bytes, length) == (la_ssize_t)length ||
           pass_failure(packer, error);
}

static bool write_header(struct packer *packer, const struct manifest_entry *item, const char *path,
                         GError **error)
{
    const struct manifest_content *content = item->content;
    struct archive_entry *header = archive_entry_new();
    archive_entry_copy_pathname(header, path);
    if (!content) {
        archive_entry_set_mode(header, AE_IFDIR | item->mode);
    } else if (content->type == MEMBER_SYMLINK) {
        archive_entry_set_mode(header, AE_IFLNK | content->mode);
        archive_entry_copy_symlink(header, content->link);
    } else {
        g_autofree char *first = content->first ? manifest_path(content->first) : NULL;
        archive_entry_set_mode(header, AE_IFREG | content->mode);
        archive_entry_set_size(header, first ? 0 : content->size);
        archive_entry_copy_hardlink(header, first);
    }
    int result = archive_write_header(packer->tar, header);
    archive_entry_free(header);
    progress_note();
    return result == ARCHIVE_OK || pass_failure(packer, error);
}

static bool write_item(struct packer *packer, int parent_fd, const struct manifest_entry *item,
                       GError **error)
{
    g_autofree char *path = manifest_path(item);
    if (!write_header(packer, item, path, error))
        return false;
    if (!item->content || item->content->first)
        return true;
    item->content->first = item;
    packer->unchecked = path;
    return pack_source_read(packer->entry, parent_fd, item, write_data, packer, error);
}

static bool write_folder(struct packer *packer, int parent_fd, const struct manifest_entry *folder,
                         GError **error)
{
    AUTO_CLOSE int fd = -1;
    if (!packer->entry->is_archive && (fd = pack_source_enter(parent_fd, folder, error)) < 0)
        return false;
    EACH_CHILD (child, folder) {
        if (!write_item(packer, fd, child, error) ||
            (child->children && !write_folder(packer, fd, child, error)))
            return false;
    }
    return true;
}

/* GNU's format takes names of any length as bytes, where pax wants to know their encoding. */
static bool open_tar(struct packer *packer, GError **error)
{
    struct archive *tar = packer->tar;
    (void)setlocale(LC_CTYPE, "C");
    archive_write_set_format_gnutar(tar);
    archive_write_set_bytes_per_block(tar, CHUNK_BYTES);
    archive_write_set_bytes_in_last_block(tar, 1);
    if (pack_source_is_small(packer->entry) &&
        (archive_write_add_filter_gzip(tar) != ARCHIVE_OK ||
         archive_write_set_filter_option(tar, "gzip", "timestamp", NULL) != ARCHIVE_OK))
        return pass_failure(packer, error);
    return archive_write_open(tar, packer, NULL, write_output, NULL) == ARCHIVE_OK ||
           pass_failure(packer, error);
}

static bool write_tar(struct packer *packer, GError **error)
{
    const struct pack_source *entry = packer->entry;
    if (!open_tar(packer, error) || !write_folder(packer, entry->fd, entry->manifest->root, error))
        return false;
    if (archive_write_close(packer->tar) != ARCHIVE_OK || packer->failure)
        return pass_failure(packer, error);
    if (packer->mistakes > MOST_WARNINGS)
        g_ptr_array_add(packer->warnings,
                        g_strdup_printf("%s: %d more scripts cannot be run", entry_name(entry->job),
                                        packer->mistakes - MOST_WARNINGS));
    return true;
}

static bool pack(const struct transfer_job *job, struct transfer_status *result, GError **error)
{
    SCOPED(pack_source) *entry = pack_source_open(job, error);
    if (!entry)
        return false;
    SCOPED(hasher) *hasher = hasher_new();
    result->warnings = g_ptr_array_new_with_free_func(g_free);
    struct packer packer = {
        .entry = entry,
        .tar = archive_write_new(),
        .hasher = hasher,
        .warnings = result->warnings,
    };
    bool is_written = write_tar(&packer, error);
    /* Or freeing it would pad a file that was cut short to its full size. */
    if (!is_written && !packer.failure)
        fault_set(&packer.failure, FAULT_CANCELED, "canceled");
    archive_write_free(packer.tar);
    g_clear_error(&packer.failure);
    if (!is_written)
        return false;

    result->spec = g_bytes_ref(entry->spec);
    result->sha256 = hasher_finish(hasher);
    result->size = packer.size;
    result->is_inline = pack_source_is_small(entry) && packer.size <= LIMIT_INLINE_PACKAGE_BYTES;
    return result->is_inline || !job->no_store_advice || refuse_without_store(job, error);
}

bool pack_run(const struct transfer_job *job, struct transfer_status *result, GError **error)
{
    /* Not if it is empty already: on ext4, truncating to nothing makes the close write it out. */
    if (lseek(job->file, 0, SEEK_END) != 0 &&
        (ftruncate(job->file, 0) != 0 || lseek(job->file, 0, SEEK_SET) != 0))
        return fail_io(error, "write", "the package in state-dir");
    bool is_packed = pack(job, result, error);
    if (ftruncate(job->file, is_packed ? result->size : 0) != 0 && is_packed)
        return fail_io(error, "write", "the package in state-dir");
    return is_packed;
}
