#include "submission.h"

#include "../fs/access.h"

#include "topofs/base/each.h"
#include "topofs/base/limits.h"
#include "topofs/base/text.h"
#include "topofs/spec/bundle.h"
#include "topofs/spec/spec.h"

#include <unistd.h>

#define SPEC_NAME "topology.ini"

/*
 * --from accepts a path as well as a name, as `mktemp -d` prints one. The caller frees the result.
 */
static char *entry_name(const struct command *command, GError **error)
{
    if (!command->from)
        return g_strdup(command->name);
    g_autofree char *path = g_canonicalize_filename(command->from, "/");
    g_autofree char *folder = g_path_get_dirname(path);
    bool bare = strcmp(folder, "/") == 0 && command->from[0] != '/';
    if (bare || g_str_has_suffix(folder, "/inbox"))
        return g_path_get_basename(path);
    fail(error, FAULT_NOT_FOUND, "\"%s\" is not at the top of inbox/: copy it there",
         command->from);
    return NULL;
}

static bool fail_missing(const struct mount *mount, const struct command *command, const char *name,
                         GError **error)
{
    /* Most likely the same submit has already run, and removed the entry. */
    if (command->verb == VERB_SUBMIT && mount->cluster.link.connected &&
        node_child(mount->topologies, command->name))
        return fail(error, FAULT_EXISTS, "%s exists already: use \"apply\" to change it",
                    command->name);
    if (command->from)
        return fail(error, FAULT_NOT_FOUND, "there is no inbox/%s: write it first", name);
    return fail(error, FAULT_NOT_FOUND,
                "there is no inbox/%s.ini, nor a folder inbox/%s: write one first", name, name);
}

static const struct node *find_entry(const struct mount *mount, const struct command *command,
                                     GError **error)
{
    g_autofree char *name = entry_name(command, error);
    if (!name)
        return NULL;
    g_autofree char *file_name = g_strconcat(name, ".ini", NULL);
    const struct node *inbox = node_child(mount->root, "inbox");
    const struct node *exact = node_child(inbox, name);
    const struct node *file = node_child(inbox, file_name);
    if (exact && file && !command->from) {
        fail(error, FAULT_INVALID,
             "both inbox/%s and inbox/%s exist: remove one, or choose with --from", name,
             file_name);
        return NULL;
    }
    if (!exact && !file)
        fail_missing(mount, command, name, error);
    return exact ? exact : file;
}

static bool check_plain(const struct node *node, GError **error)
{
    if (S_ISREG(node->mode) || S_ISDIR(node->mode))
        return true;
    g_autofree char *path = node_path(node);
    if (!S_ISLNK(node->mode))
        return fail(error, FAULT_INVALID, "%s is a pipe or a socket: remove it", path);
    return fail(error, FAULT_INVALID, "%s is a symbolic link: copy the file itself (cp -rL)", path);
}

static char *read_spec(const struct node *entry, GPtrArray *warnings, GError **error)
{
    const struct node *file = entry->children ? node_child(entry, SPEC_NAME) : entry;
    if (!file || file->children) {
        fail(error, FAULT_INVALID, "inbox/%s has no file " SPEC_NAME ": write one", entry->name);
        return NULL;
    }
    if (!check_plain(file, error))
        return NULL;
    g_autofree char *path = node_path(file);
    if (inbox_size(file) > LIMIT_BUNDLE_BYTES) {
        fail(error, FAULT_TOO_BIG, "%s is over the limit of 64 KiB for a topology file", path);
        return NULL;
    }
    g_autoptr(GBytes) text = inbox_read(file, error);
    if (!text)
        return NULL;
    size_t size = g_bytes_get_size(text);
    const char *origin = path + strlen("inbox/");
    SCOPED(spec) *spec =
        spec_parse(origin, size > 0 ? g_bytes_get_data(text, NULL) : "", size, error);
    if (!spec)
        return NULL;
    spec_find_warnings(origin, spec->text, warnings);
    return g_strdup(spec->text);
}

/*
 * With CRLF, the kernel looks for an interpreter whose name ends in CR, and says only "not found".
 */
static const char *script_mistake(GBytes *content)
{
    size_t size = 0;
    const char *bytes = g_bytes_get_data(content, &size);
    g_autofree char *start = g_strndup(size > 0 ? bytes : "", MIN(size, (size_t)KIB));
    size_t mark = text_mark_length(start, strlen(start));
    if (!g_str_has_prefix(start + mark, "#!"))
        return NULL;
    if (start[strcspn(start, "\r\n")] == '\r')
        return "the #! line ends in CRLF, so the file cannot be run: save it with LF line ends";
    return mark ? "a byte order mark hides the #! line: save the file without one" : NULL;
}

static void warn_of_scripts(const struct node *entry, const GPtrArray *bundle, GPtrArray *warnings)
{
    EACH (const struct bundle_entry, file, bundle) {
        const char *mistake = file->content ? script_mistake(file->content) : NULL;
        if (mistake)
            g_ptr_array_add(warnings,
                            g_strdup_printf("%s/%s:1: %s", entry->name, file->path, mistake));
    }
}

/* `prefix` is the folder's path within the entry. The topology file is sent separately. */
static bool collect(GPtrArray *bundle, const struct node *folder, const char *prefix,
                    GError **error)
{
    g_autoptr(GPtrArray) children = node_children(folder);
    EACH (const struct node, child, children) {
        g_autofree char *path = g_strconcat(prefix, child->name, NULL);
        if (strcmp(child->name, ".git") == 0 || strcmp(path, SPEC_NAME) == 0)
            continue;
        if (!check_plain(child, error))
            return false;
        g_autoptr(GBytes) content = child->children ? NULL : inbox_read(child, error);
        if (!child->children && !content)
            return false;
        bundle_add(bundle, path, content && (child->mode & S_IXUSR), content);
        g_autofree char *inner = g_strconcat(path, "/", NULL);
        if (child->children && !collect(bundle, child, inner, error))
            return false;
    }
    return true;
}

bool submission_attach(struct mount *mount, fuse_req_t request, struct command *command,
                       struct inbox_receipt *receipt, GPtrArray *warnings, GError **error)
{
    const struct node *entry = find_entry(mount, command, error);
    if (!entry)
        return false;
    if (access_check(mount, request, entry, W_OK) != 0)
        return fail(error, FAULT_DENIED,
                    "inbox/%s is %s's: write your own, and name it with --from", entry->name,
                    access_user_name(mount->access, entry->owner));
    g_autofree char *spec = read_spec(entry, warnings, error);
    g_autoptr(GPtrArray) bundle = bundle_new();
    if (!spec || (entry->children && !collect(bundle, entry, "", error)))
        return false;
    warn_of_scripts(entry, bundle, warnings);
    g_autoptr(GBytes) files = bundle_pack(bundle, error);
    if (!files)
        return false;
    command_attach_files(command, spec, files, NULL);
    *receipt = inbox_receipt(entry);
    return true;
}
