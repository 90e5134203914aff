#include "unpack.h"

#include "archive_reader.h"
#include "chunks.h"
#include "progress.h"
#include "topofs/base/files.h"
#include "wording.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    RUNNABLE_MODE = 0755,
    MOST_ENTRIES = 3 * LIMIT_PACKAGE_FILES, /* of all parts together, to bound memory */
};

/* One manifest spans the parts, so it knows every link that a path could lead through. */
struct unpacker {
    int root;
    struct manifest *manifest;
    struct manifest_entry *base;   /* the current part's folder */
    struct manifest_totals before; /* of the earlier parts */
};

/* Folders get their modes last, since a read-only one could not be filled. */
static bool make_folder(void *context, const char *path, GError **error)
{
    const struct unpacker *unpacker = context;
    return mkdirat(unpacker->root, path, 0700) == 0 || fail_io(error, "make the folder", path);
}

static bool set_folder_modes(int root, const struct manifest_entry *folder, GError **error)
{
    EACH_CHILD (child, folder) {
        if (child->children && !set_folder_modes(root, child, error))
            return false;
    }
    progress_note();
    g_autofree char *path = manifest_path(folder);
    return !folder->parent || fchmodat(root, path, folder->mode, 0) == 0 ||
           fail_io(error, "set the mode of", path);
}

static bool check_limits(const struct unpacker *unpacker, GError **error)
{
    struct manifest_totals totals = unpacker->manifest->totals;
    if (totals.files + totals.folders > MOST_ENTRIES)
        return fail(error, FAULT_TOO_BIG,
                    "with the other parts it makes more than %d files and folders: leave some out",
                    MOST_ENTRIES);
    totals.bytes -= unpacker->before.bytes;
    totals.files -= unpacker->before.files;
    totals.folders -= unpacker->before.folders;
    return manifest_check_limits(totals, error);
}

/* Checks a member and makes its folders. Returns its path, where nothing is left in its way. */
static char *make_room(struct unpacker *unpacker, const struct member *member,
                       const struct manifest_entry **added, GError **error)
{
    bool replaces = manifest_find(unpacker->base, member->path);
    *added = manifest_add(unpacker->manifest, unpacker->base, member, error);
    if (!*added || !check_limits(unpacker, error))
        return NULL;
    g_autofree char *path = manifest_path(*added);
    if (replaces && unlinkat(unpacker->root, path, 0) != 0) {
        fail_io(error, "replace", path);
        return NULL;
    }
    return g_steal_pointer(&path);
}

static int create_file(int root, const char *path, mode_t mode, GError **error)
{
    AUTO_CLOSE int fd = openat(root, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    /* The umask, or a default ACL, would change a mode that open was given. */
    if (fd >= 0 && fchmod(fd, mode) == 0)
        return g_steal_fd(&fd);
    fail_io(error, "write", path);
    return -1;
}

static bool unpack_member(void *context, struct archive_reader *reader, const struct member *member,
                          GError **error)
{
    struct unpacker *unpacker = context;
    const struct manifest_entry *original =
        member->type == MEMBER_HARD_LINK ? manifest_find(unpacker->base, member->link) : NULL;
    if (original && original == manifest_find(unpacker->base, member->path))
        return true;
    const struct manifest_entry *added = NULL;
    g_autofree char *path = make_room(unpacker, member, &added, error);
    if (!path || member->type == MEMBER_FOLDER)
        return path != NULL;
    if (member->type == MEMBER_SYMLINK)
        return symlinkat(member->link, unpacker->root, path) == 0 ||
               fail_io(error, "make the link", path);
    if (original) {
        g_autofree char *from = manifest_path(original);
        return linkat(unpacker->root, from, unpacker->root, path, 0) == 0 ||
               fail_io(error, "make the link", path);
    }
    AUTO_CLOSE int fd = create_file(unpacker->root, path, added->content->mode, error);
    return fd >= 0 && archive_reader_copy(reader, fd, 0, path, error);
}

struct plain_copy {
    int fd;
    const char *path;
};

static bool write_chunk(void *context, const void *bytes, size_t length, GError **error)
{
    const struct plain_copy *copy = context;
    return files_write_all(copy->fd, bytes, length) || fail_io(error, "write", copy->path);
}

static bool copy_file(struct unpacker *unpacker, const struct extent *source, const char *target,
                      GError **error)
{
    struct member member = { target, MEMBER_FILE, RUNNABLE_MODE, source->size, NULL };
    const struct manifest_entry *added = NULL;
    g_autofree char *path = make_room(unpacker, &member, &added, error);
    AUTO_CLOSE int fd = path ? create_file(unpacker->root, path, RUNNABLE_MODE, error) : -1;
    return fd >= 0 && chunks_read(source, write_chunk, &(struct plain_copy){ fd, path }, error);
}

static bool unpack_part(struct unpacker *unpacker, const struct extent *source, const char *target,
                        GError **error)
{
    struct manifest *manifest = unpacker->manifest;
    unpacker->base = manifest->root;
    unpacker->before = manifest->totals;
    if (!g_str_has_suffix(target, "/"))
        return copy_file(unpacker, source, target, error);
    unpacker->base = manifest_make_folder(manifest, target, error);
    unpacker->before = manifest->totals;
    return unpacker->base && archive_reader_run(source->fd, unpack_member, unpacker, error);
}

static void close_source(void *source)
{
    files_close(&((struct extent *)source)->fd);
}

static bool open_sources(const struct transfer_job *job, GArray *sources, GError **error)
{
    int64_t total = 0;
    for (size_t i = 0; i < job->part_count; i++) {
        const char *path = job->parts[i].source;
        AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
        struct stat file;
        if (fd < 0 || fstat(fd, &file) != 0)
            return fail_io(error, "read", path);
        struct extent source = { .fd = g_steal_fd(&fd), .size = file.st_size, .name = path };
        g_array_append_val(sources, source);
        total += file.st_size;
    }
    progress_set_total(total);
    return true;
}

bool unpack_run(const struct transfer_job *job, GError **error)
{
    g_autoptr(GArray) sources = g_array_new(false, false, sizeof(struct extent));
    g_array_set_clear_func(sources, close_source);
    if (!open_sources(job, sources, error))
        return false;
    AUTO_CLOSE int root = open(job->path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (root < 0 || (job->account && !account_give(job->account, root)))
        return fail_io(error, "use the folder", job->path);
    if (job->account && !account_become_in_helper(job->account, error))
        return false;

    SCOPED(manifest) *manifest = manifest_new();
    struct unpacker unpacker = { .root = root, .manifest = manifest };
    manifest->make_folder = make_folder;
    manifest->context = &unpacker;
    for (guint i = 0; i < sources->len; i++) {
        const struct transfer_part *part = &job->parts[i];
        if (!unpack_part(&unpacker, &g_array_index(sources, struct extent, i), part->target,
                         error)) {
            g_prefix_error(error, "%s: ",
                           strstr(part->label, "://") ? show_url(part->label).text
                                                      : show_path(part->label).text);
            return false;
        }
    }
    return set_folder_modes(root, manifest->root, error);
}
