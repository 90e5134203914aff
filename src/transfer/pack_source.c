#include "pack_source.h"

#include "archive_reader.h"
#include "progress.h"
#include "topofs/base/files.h"
#include "topofs/base/text.h"
#include "wording.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    /* O_NONBLOCK, or a pipe in a file's place would block the open. */
    READ_FLAGS = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC,
    /* With no store the job's file may be memory, which replaced members must not fill. */
    MOST_SPOOLED_WITHOUT_STORE = 16 * LIMIT_BUNDLE_BYTES,
};

struct entry_scan {
    struct pack_source *entry;
    GHashTable *linked; /* a folder's files that have several names: the first entry, by inode */
    int64_t spooled;    /* bytes of an archive's files */
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(DIR, closedir)

static bool is_small(struct manifest_totals totals)
{
    return totals.bytes <= LIMIT_BUNDLE_BYTES && totals.files <= LIMIT_BUNDLE_FILES &&
           totals.folders <= LIMIT_BUNDLE_FILES;
}

bool pack_source_is_small(const struct pack_source *entry)
{
    return is_small(entry->manifest->totals);
}

bool refuse_without_store(const struct transfer_job *job, GError **error)
{
    return fail(error, FAULT_TOO_BIG, "ZooKeeper holds at most %s in %d files and %d folders: %s",
                text_size(LIMIT_BUNDLE_BYTES).text, LIMIT_BUNDLE_FILES, LIMIT_BUNDLE_FILES,
                job->no_store_advice);
}

static bool check_totals(const struct pack_source *entry, struct manifest_totals totals,
                         GError **error)
{
    if (entry->job->no_store_advice && !is_small(totals))
        return refuse_without_store(entry->job, error);
    return manifest_check_limits(totals, error);
}

static bool refuse_large_spec(GError **error)
{
    return fail(error, FAULT_TOO_BIG, SPEC_NAME " is larger than %s: shorten it",
                text_size(LIMIT_SPEC_BYTES).text);
}

/* Until the list is whole, it allows for topology.ini and the one folder, which do not count. */
static bool check_addition(const struct pack_source *entry, const struct manifest_entry *added,
                           GError **error)
{
    if (added->parent == entry->manifest->root && strcmp(added->name, SPEC_NAME) == 0 &&
        added->content && added->content->size > LIMIT_SPEC_BYTES)
        return refuse_large_spec(error);
    struct manifest_totals totals = entry->manifest->totals;
    totals.bytes -= LIMIT_SPEC_BYTES;
    totals.files--;
    totals.folders--;
    return check_totals(entry, totals, error);
}

int pack_source_enter(int parent_fd, const struct manifest_entry *folder, GError **error)
{
    g_autofree char *path = manifest_path(folder);
    int fd = openat(parent_fd, folder->parent ? folder->name : ".", READ_FLAGS | O_DIRECTORY);
    if (fd < 0)
        fail_io(error, "read the folder", path);
    return fd;
}

static enum member_type type_of(mode_t mode)
{
    if (S_ISDIR(mode))
        return MEMBER_FOLDER;
    if (S_ISREG(mode))
        return MEMBER_FILE;
    return S_ISLNK(mode) ? MEMBER_SYMLINK : MEMBER_SPECIAL;
}

/* What the names of one file share, or NULL if it has only one. */
static char *inode_key(const struct stat *file)
{
    if (!S_ISREG(file->st_mode) || file->st_nlink < 2)
        return NULL;
    return g_strdup_printf("%ju:%ju", (uintmax_t)file->st_dev, (uintmax_t)file->st_ino);
}

static bool list_child(struct entry_scan *scan, int fd, const char *name, const char *path,
                       GError **error)
{
    struct stat file;
    g_autofree char *link = NULL;
    if (fstatat(fd, name, &file, AT_SYMLINK_NOFOLLOW) != 0 ||
        (S_ISLNK(file.st_mode) &&
         readlinkat(fd, name, link = g_malloc0(PATH_MAX + 1), PATH_MAX) < 0))
        return fail_io(error, "read", path);
    if (scan->entry->job->device && file.st_dev != scan->entry->job->device)
        return fail(error, FAULT_INVALID, "\"%s\" is another filesystem: unmount it",
                    show_path(path).text);
    g_autofree char *inode = inode_key(&file);
    const struct manifest_entry *first = inode ? g_hash_table_lookup(scan->linked, inode) : NULL;
    g_autofree char *earlier = first ? manifest_path(first) : NULL;
    struct member member = {
        .path = path,
        .type = earlier ? MEMBER_HARD_LINK : type_of(file.st_mode),
        .mode = file.st_mode,
        .size = file.st_size,
        .link = earlier ? earlier : link,
    };
    struct manifest *manifest = scan->entry->manifest;
    struct manifest_entry *added = manifest_add(manifest, manifest->root, &member, error);
    if (inode && !first)
        g_hash_table_insert(scan->linked, g_steal_pointer(&inode), added);
    return added && check_addition(scan->entry, added, error);
}

static bool list_folder(struct entry_scan *scan, int parent_fd, const struct manifest_entry *folder,
                        GError **error)
{
    g_autofree char *prefix = manifest_path(folder);
    int fd = pack_source_enter(parent_fd, folder, error);
    if (fd < 0)
        return false;
    g_autoptr(DIR) listing = fdopendir(fd);
    for (const struct dirent *item; listing && (errno = 0, item = readdir(listing));) {
        if (g_strv_contains((const char *[]){ ".", "..", ".git", NULL }, item->d_name))
            continue;
        g_autofree char *path = g_strconcat(prefix, *prefix ? "/" : "", item->d_name, NULL);
        if (!list_child(scan, fd, item->d_name, path, error))
            return false;
        progress_note();
    }
    if (errno != 0)
        return fail_io(error, "list the folder", prefix);
    EACH_CHILD (child, folder) {
        if (child->children && !list_folder(scan, fd, child, error))
            return false;
    }
    return true;
}

/* What macOS puts beside the folder that it is asked to archive. */
static bool is_macos_metadata(const char *name)
{
    return g_str_has_prefix(name, "._") || strcmp(name, ".DS_Store") == 0;
}

/* A path that breaks a rule is never ignored, so that it is refused. */
static bool is_ignored(const char *path)
{
    while (g_str_has_prefix(path, "./"))
        path += strlen("./");
    g_autofree char *enclosed = g_strconcat("/", path, "/", NULL);
    return path[0] != '/' && !strstr(enclosed, "/../") &&
           (g_str_has_prefix(enclosed, "/__MACOSX/") || strstr(enclosed, "/.git/"));
}

static bool spool_member(void *context, struct archive_reader *reader, const struct member *member,
                         GError **error)
{
    struct entry_scan *scan = context;
    struct pack_source *entry = scan->entry;
    if (is_ignored(member->path))
        return true;
    const struct manifest_entry *added =
        manifest_add(entry->manifest, entry->manifest->root, member, error);
    if (!added || !check_addition(entry, added, error))
        return false;
    if (member->type != MEMBER_FILE)
        return true;
    added->content->offset = LIMIT_ARCHIVE_BYTES + scan->spooled;
    scan->spooled += member->size;
    if (entry->job->no_store_advice && scan->spooled > MOST_SPOOLED_WITHOUT_STORE)
        return refuse_without_store(entry->job, error);
    return archive_reader_copy(reader, entry->job->file, added->content->offset,
                               "the package in state-dir", error);
}

static void enter_only_folder(struct manifest *manifest)
{
    struct manifest_entry *only = NULL;
    EACH_CHILD (child, manifest->root) {
        if (child->content && is_macos_metadata(child->name))
            continue;
        if (only || child->content || strcmp(child->name, SPEC_NAME) == 0)
            return;
        only = child;
    }
    if (only)
        manifest_descend(manifest, only);
}

bool pack_source_read(const struct pack_source *entry, int parent_fd,
                      const struct manifest_entry *file, chunk_fn *take, void *context,
                      GError **error)
{
    if (file->content->size == 0)
        return true;
    g_autofree char *path = manifest_path(file);
    AUTO_CLOSE int fd = entry->is_archive ? -1 : openat(parent_fd, file->name, READ_FLAGS);
    if (!entry->is_archive && fd < 0)
        return fail_io(error, "read", path);
    struct extent extent = {
        .fd = entry->is_archive ? entry->job->file : fd,
        .offset = file->content->offset,
        .size = file->content->size,
        .ends_file = !entry->is_archive,
        .name = path,
    };
    return chunks_read(&extent, take, context, error);
}

static const struct manifest_entry *find_folder_with_spec(const struct manifest_entry *folder)
{
    if (g_tree_lookup(folder->children, SPEC_NAME))
        return folder;
    EACH_CHILD (child, folder) {
        const struct manifest_entry *found = child->children ? find_folder_with_spec(child) : NULL;
        if (found)
            return found;
    }
    return NULL;
}

static bool refuse_missing_spec(const struct pack_source *entry, GError **error)
{
    EACH_CHILD (child, entry->manifest->root) {
        if (g_ascii_strncasecmp(child->name, SPEC_NAME, strlen(SPEC_NAME)) == 0)
            return fail(error, FAULT_INVALID, "it has no " SPEC_NAME ": rename \"%s\"",
                        show_path(child->name).text);
    }
    const struct manifest_entry *inner = find_folder_with_spec(entry->manifest->root);
    g_autofree char *path = inner ? manifest_path(inner) : NULL;
    if (path && entry->is_archive)
        return fail(error, FAULT_INVALID,
                    "it has no " SPEC_NAME " at its top, or in its one folder, but only in \"%s\": "
                    "make the archive from inside that folder, as with tar -C",
                    show_path(path).text);
    return fail(error, FAULT_INVALID, "it has no " SPEC_NAME "%s: add one",
                entry->is_archive ? " at its top, or in its one folder" : "");
}

static bool take_spec(struct pack_source *entry, GError **error)
{
    struct manifest_entry *file = g_tree_lookup(entry->manifest->root->children, SPEC_NAME);
    if (!file)
        return refuse_missing_spec(entry, error);
    if (!file->content || file->content->type != MEMBER_FILE)
        return fail(error, FAULT_INVALID, SPEC_NAME " is a %s: put the file itself there",
                    file->content ? "link" : "folder");
    if (file->content->size > LIMIT_SPEC_BYTES)
        return refuse_large_spec(error);
    GByteArray *text = g_byte_array_new();
    bool is_read = pack_source_read(entry, entry->fd, file, chunks_append, text, error);
    entry->spec = g_byte_array_free_to_bytes(text);
    manifest_remove(entry->manifest, file);
    return is_read;
}

static bool list_entry(struct pack_source *entry, GError **error)
{
    struct stat file;
    bool is_missing = entry->fd < 0 && errno == ENOENT;
    if (!is_missing && (entry->fd < 0 || fstat(entry->fd, &file) != 0))
        return fail_io(error, "read", entry->job->path);
    /* The mount itself notices an entry that was removed. */
    if (is_missing || (entry->job->device && file.st_dev != entry->job->device))
        return fail(error, FAULT_UNAVAILABLE,
                    "%s no longer leads to this mount: unmount what covers it, or mount again",
                    show_path(entry->job->path).text);
    g_autoptr(GHashTable) linked = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    struct entry_scan scan = { .entry = entry, .linked = linked };
    if (S_ISDIR(file.st_mode))
        return list_folder(&scan, entry->fd, entry->manifest->root, error);

    entry->is_archive = true;
    progress_set_total(file.st_size);
    if (!archive_reader_run(entry->fd, spool_member, &scan, error))
        return false;
    enter_only_folder(entry->manifest);
    return true;
}

struct pack_source *pack_source_open(const struct transfer_job *job, GError **error)
{
    SCOPED(pack_source) *entry = g_new0(struct pack_source, 1);
    entry->job = job;
    entry->manifest = manifest_new();
    entry->fd = open(job->path, READ_FLAGS);
    if (!list_entry(entry, error) || !take_spec(entry, error) ||
        !check_totals(entry, entry->manifest->totals, error))
        return NULL;
    if (!entry->is_archive)
        progress_set_total(progress_current().done + entry->manifest->totals.bytes);
    return g_steal_pointer(&entry);
}

void pack_source_free(struct pack_source *entry)
{
    files_close(&entry->fd);
    manifest_free(entry->manifest);
    g_bytes_unref(entry->spec);
    g_free(entry);
}
