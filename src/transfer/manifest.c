#include "manifest.h"

#include "topofs/base/limits.h"
#include "topofs/base/text.h"
#include "wording.h"

#include <limits.h>
#include <sys/stat.h>

enum {
    KEPT_MODE_BITS = S_ISVTX | 0777,
    IMPLIED_FOLDER_MODE = 0755,
    MOST_LINK_BYTES = 64 * MIB,
};

static bool refuse(GError **error, const char *path, const char *cause)
{
    return fail(error, FAULT_INVALID, "\"%s\" %s", show_path(path).text, cause);
}

static void release_content(struct manifest *manifest, struct manifest_content *content)
{
    manifest->totals.files--;
    if (--content->names > 0)
        return;
    manifest->totals.bytes -= content->size;
    manifest->totals.link_bytes -= (int64_t)strlen(content->link);
    g_free(content);
}

static void free_entry(struct manifest *manifest, struct manifest_entry *entry)
{
    if (entry->children) {
        EACH_CHILD (child, entry)
            free_entry(manifest, child);
        g_tree_unref(entry->children);
        manifest->totals.folders--;
    } else {
        release_content(manifest, entry->content);
    }
    g_free(entry);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(a, b);
}

static struct manifest_entry *new_entry(struct manifest_entry *parent, const char *name)
{
    size_t size = strlen(name) + 1;
    struct manifest_entry *entry = g_malloc0(sizeof *entry + size);
    memcpy(entry->name, name, size);
    entry->parent = parent;
    if (parent)
        g_tree_insert(parent->children, entry->name, entry);
    return entry;
}

static struct manifest_entry *new_folder(struct manifest_entry *parent, const char *name)
{
    struct manifest_entry *folder = new_entry(parent, name);
    folder->children = g_tree_new(compare_names);
    folder->mode = IMPLIED_FOLDER_MODE;
    return folder;
}

struct manifest *manifest_new(void)
{
    struct manifest *manifest = g_new0(struct manifest, 1);
    manifest->root = new_folder(NULL, "");
    return manifest;
}

void manifest_free(struct manifest *manifest)
{
    free_entry(manifest, manifest->root);
    g_free(manifest);
}

static size_t path_length(const struct manifest_entry *entry)
{
    size_t length = 0;
    for (; entry->parent; entry = entry->parent)
        length += strlen(entry->name) + (length > 0);
    return length;
}

char *manifest_path(const struct manifest_entry *entry)
{
    size_t end = path_length(entry);
    char *path = g_malloc0(end + 1);
    for (; entry->parent; entry = entry->parent) {
        size_t length = strlen(entry->name);
        end -= length;
        memcpy(path + end, entry->name, length);
        if (end > 0)
            path[--end] = '/';
    }
    return path;
}

static const char *path_mistake(const char *path, char **names)
{
    if (path[0] == '/')
        return "is an absolute path: make the archive from inside its folder, as with tar -C";
    for (char **name = names; *name; name++) {
        if (strcmp(*name, "..") == 0)
            return "has \"..\" in it: make the archive from a folder that holds all its files";
        if (strlen(*name) > NAME_MAX)
            return "has a name of more than 255 bytes: shorten it";
    }
    return NULL;
}

/* The names in a path, less "." and empty ones. */
static GStrv split_path(const char *path)
{
    GStrv names = g_strsplit(path, "/", -1);
    char **kept = names;
    for (char **name = names; *name; name++) {
        if (**name && strcmp(*name, ".") != 0)
            *kept++ = *name;
        else
            g_free(*name);
    }
    *kept = NULL;
    return names;
}

struct manifest_entry *manifest_find(struct manifest_entry *base, const char *path)
{
    if (path[0] == '/' || strlen(path) >= PATH_MAX)
        return NULL;
    g_auto(GStrv) names = split_path(path);
    struct manifest_entry *entry = base;
    for (char **name = names; entry && *name; name++)
        entry = entry->children ? g_tree_lookup(entry->children, *name) : NULL;
    return entry && entry->content ? entry : NULL;
}

static struct manifest_entry *enter_folder(struct manifest *manifest, struct manifest_entry *parent,
                                           const char *name, const char *path, GError **error)
{
    struct manifest_entry *folder = g_tree_lookup(parent->children, name);
    if (folder && folder->content) {
        g_autofree char *obstacle = manifest_path(folder);
        fail(error, FAULT_INVALID, "\"%s\" leads through the %s \"%s\": give its real path",
             show_path(path).text, folder->content->type == MEMBER_SYMLINK ? "link" : "file",
             show_path(obstacle).text);
        return NULL;
    }
    if (folder)
        return folder;
    folder = new_folder(parent, name);
    manifest->totals.folders++;
    if (!manifest->make_folder)
        return folder;
    g_autofree char *full_path = manifest_path(folder);
    return manifest->make_folder(manifest->context, full_path, error) ? folder : NULL;
}

static const char *member_mistake(const struct member *member)
{
    if (member->type == MEMBER_SPECIAL)
        return "is a device, a pipe or a socket, which cannot be shipped: leave it out";
    if (member->type == MEMBER_FILE && member->size < 0)
        return "has a negative size: make the archive again";
    if (member->type == MEMBER_SYMLINK && (!member->link[0] || strlen(member->link) >= PATH_MAX))
        return "is a link whose target is empty or too long: leave it out";
    return NULL;
}

static struct manifest_content *content_of(struct manifest *manifest, struct manifest_entry *base,
                                           const struct member *member, GError **error)
{
    if (member->type == MEMBER_HARD_LINK) {
        const struct manifest_entry *target = manifest_find(base, member->link);
        if (!target)
            fail(error, FAULT_INVALID,
                 "\"%s\" is a hard link to \"%s\", which is no earlier file of the program: use "
                 "tar --hard-dereference",
                 show_path(member->path).text, show_path(member->link).text);
        return target ? target->content : NULL;
    }
    bool is_file = member->type == MEMBER_FILE;
    size_t link_length = is_file ? 0 : strlen(member->link);
    struct manifest_content *content = g_malloc0(sizeof *content + link_length + 1);
    memcpy(content->link, is_file ? "" : member->link, link_length);
    content->type = member->type;
    content->mode = is_file ? member->mode & KEPT_MODE_BITS : 0777;
    /* Any size past the limit is refused alike, and this one cannot overflow the total. */
    content->size = is_file ? MIN(member->size, 2 * LIMIT_PACKAGE_BYTES) : 0;
    manifest->totals.bytes += content->size;
    manifest->totals.link_bytes += (int64_t)link_length;
    return content;
}

static struct manifest_entry *add_leaf(struct manifest *manifest, struct manifest_entry *base,
                                       struct manifest_entry *parent, const char *name,
                                       const struct member *member, GError **error)
{
    struct manifest_entry *entry = name ? g_tree_lookup(parent->children, name) : parent;
    if (entry && entry->children) {
        refuse(error, member->path, "is both a folder and a file: leave one of them out");
        return NULL;
    }
    struct manifest_content *content = content_of(manifest, base, member, error);
    if (!content)
        return NULL;
    /* First, because tar stores a file that it is given twice as a hard link to itself. */
    content->names++;
    manifest->totals.files++;
    if (entry)
        release_content(manifest, entry->content);
    else
        entry = new_entry(parent, name);
    entry->content = content;
    return entry;
}

static struct manifest_entry *add_member(struct manifest *manifest, struct manifest_entry *base,
                                         const struct member *member, GError **error)
{
    if (path_length(base) + 1 + strlen(member->path) >= PATH_MAX) {
        refuse(error, member->path, "is a longer path than Linux allows: shorten it");
        return NULL;
    }
    g_auto(GStrv) names = split_path(member->path);
    const char *mistake = path_mistake(member->path, names);
    if (mistake || (mistake = member_mistake(member))) {
        refuse(error, member->path, mistake);
        return NULL;
    }
    bool is_folder = member->type == MEMBER_FOLDER;
    struct manifest_entry *folder = base;
    char **name = names;
    for (; *name && (is_folder || name[1]); name++) {
        if (!(folder = enter_folder(manifest, folder, *name, member->path, error)))
            return NULL;
    }
    return is_folder ? folder : add_leaf(manifest, base, folder, *name, member, error);
}

struct manifest_entry *manifest_make_folder(struct manifest *manifest, const char *path,
                                            GError **error)
{
    struct member member = { .path = path, .type = MEMBER_FOLDER };
    return add_member(manifest, manifest->root, &member, error);
}

struct manifest_entry *manifest_add(struct manifest *manifest, struct manifest_entry *base,
                                    const struct member *member, GError **error)
{
    struct manifest_entry *entry = add_member(manifest, base, member, error);
    /* The mode of "./" is that of wherever the archive was made, often mktemp's 0700. */
    if (entry && entry->children && entry != base)
        entry->mode = member->mode & KEPT_MODE_BITS;
    return entry;
}

void manifest_remove(struct manifest *manifest, struct manifest_entry *entry)
{
    g_tree_remove(entry->parent->children, entry->name);
    free_entry(manifest, entry);
}

void manifest_descend(struct manifest *manifest, struct manifest_entry *folder)
{
    g_assert(folder->parent == manifest->root);
    g_tree_remove(manifest->root->children, folder->name);
    free_entry(manifest, manifest->root);
    folder->parent = NULL;
    manifest->root = folder;
}

bool manifest_check_limits(struct manifest_totals totals, GError **error)
{
    if (totals.bytes > LIMIT_PACKAGE_BYTES)
        return fail(error, FAULT_TOO_BIG, "its files hold more than %s, unpacked: leave some out",
                    text_size(LIMIT_PACKAGE_BYTES).text);
    if (totals.files > LIMIT_PACKAGE_FILES || totals.folders > LIMIT_PACKAGE_FILES)
        return fail(error, FAULT_TOO_BIG, "it has more than %d %s: leave some out",
                    LIMIT_PACKAGE_FILES, totals.files > LIMIT_PACKAGE_FILES ? "files" : "folders");
    if (totals.link_bytes > MOST_LINK_BYTES)
        return fail(error, FAULT_TOO_BIG, "its links' targets hold more than %s: leave some out",
                    text_size(MOST_LINK_BYTES).text);
    return true;
}
