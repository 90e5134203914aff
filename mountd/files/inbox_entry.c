#include "inbox_entry.h"

#include "topofs/base/each.h"
#include "topofs/base/limits.h"
#include "topofs/base/text.h"
#include "topofs/spec/bundle.h"
#include "topofs/spec/jar_spec.h"
#include "topofs/spec/script.h"
#include "topofs/spec/spec.h"
#include "topofs/transfer/transfer.h"

#define PROGRAM_ADVICE                                                                             \
    "put a program in a folder with its " SPEC_NAME ", or in an archive whose name ends in .tar, " \
    ".tar.gz, .tgz, .tar.xz, .tar.zst or .zip"

/* --from takes a path as well as a name, as `mktemp -d` prints one. The caller frees the result. */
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

/* An archive's name often has a version in it, as in web-1.2.tar.gz. */
static const struct node *find_similar_archive(const struct node *inbox, const char *name)
{
    for (const struct node *entry = node_first_child(inbox); entry;
         entry = node_next_sibling(entry)) {
        if (g_str_has_prefix(entry->name, name) && !g_ascii_isalpha(entry->name[strlen(name)]) &&
            inbox_entry_is_archive(entry))
            return entry;
    }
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
    if (mount_has_feature(mount, FEATURE_JARS))
        return fail(error, FAULT_NOT_FOUND,
                    "there is no folder inbox/%s: make it, with the jar and a " SPEC_NAME " in it",
                    name);
    const struct node *similar = find_similar_archive(node_child(mount->root, "inbox"), name);
    g_autofree char *choice =
        similar ? g_strdup_printf(", or add \"--from %s\"", similar->name) : g_strdup("");
    return fail(error, FAULT_NOT_FOUND,
                "there is no inbox/%s.ini, nor a folder inbox/%s, nor an archive such as "
                "inbox/%s.tar.gz: write one first%s",
                name, name, name, choice);
}

static void add_if_present(GPtrArray *entries, const struct node *inbox, const char *name,
                           const char *suffix)
{
    g_autofree char *whole = g_strconcat(name, suffix, NULL);
    struct node *entry = node_child(inbox, whole);
    if (entry)
        g_ptr_array_add(entries, entry);
}

const struct node *inbox_entry_find(const struct mount *mount, const struct command *command,
                                    GPtrArray *warnings, GError **error)
{
    g_autofree char *name = entry_name(command, error);
    if (!name)
        return NULL;
    const struct node *inbox = node_child(mount->root, "inbox");
    if (command->from && node_child(inbox, name))
        return node_child(inbox, name);

    g_autoptr(GPtrArray) entries = g_ptr_array_new();
    add_if_present(entries, inbox, name, "");
    add_if_present(entries, inbox, name, ".ini");
    guint unpacked = entries->len;
    for (int i = 0; i < ARCHIVE_SUFFIX_COUNT; i++)
        add_if_present(entries, inbox, name, archive_suffixes[i]);
    if (entries->len == 0) {
        fail_missing(mount, command, name, error);
        return NULL;
    }
    const struct node *entry = entries->pdata[0];
    const struct node *other = entries->len > 1 ? entries->pdata[1] : NULL;
    if (other && unpacked != 1) {
        fail(error, FAULT_INVALID,
             "both inbox/%s and inbox/%s exist: remove one, or choose with --from", entry->name,
             other->name);
        return NULL;
    }
    /* People unpack an archive where it lies, so that is no refusal. */
    if (other)
        g_ptr_array_add(warnings, g_strdup_printf("inbox/%s was used, and not inbox/%s",
                                                  entry->name, other->name));
    return entry;
}

bool inbox_entry_is_archive(const struct node *entry)
{
    g_autofree char *name = g_ascii_strdown(entry->name, -1);
    for (int i = 0; i < ARCHIVE_SUFFIX_COUNT; i++) {
        if (g_str_has_suffix(name, archive_suffixes[i]))
            return S_ISREG(entry->mode);
    }
    return false;
}

static bool check_storable(const struct node *node, GError **error)
{
    if (S_ISREG(node->mode) || S_ISDIR(node->mode) || S_ISLNK(node->mode))
        return true;
    g_autofree char *path = node_path(node);
    return fail(error, FAULT_INVALID, "%s is a pipe or a socket: remove it", path);
}

static char *check_jar_spec(const char *origin, GBytes *text, GError **error)
{
    size_t length = 0;
    const char *bytes = g_bytes_get_data(text, &length);
    SCOPED(jar_spec) *spec = jar_spec_parse(origin, bytes, length, error);
    return spec ? g_strndup(bytes, length) : NULL;
}

char *inbox_entry_check_spec(const struct mount *mount, const char *origin, GBytes *text,
                             GPtrArray *warnings, GError **error)
{
    if (mount_has_feature(mount, FEATURE_JARS))
        return check_jar_spec(origin, text, error);
    SCOPED(spec) *spec =
        spec_parse(origin, g_bytes_get_data(text, NULL), g_bytes_get_size(text), error);
    if (!spec)
        return NULL;
    spec_find_warnings(origin, spec->text, warnings);
    return g_strdup(spec->text);
}

/* `cp -r app inbox/web` makes inbox/web/app if inbox/web exists. */
static void fail_without_spec(const struct node *entry, GError **error)
{
    const struct node *inner = node_first_child(entry);
    while (inner && !(inner->children && node_child(inner, SPEC_NAME)))
        inner = node_next_sibling(inner);
    g_autofree char *path = inner ? node_path(inner) : NULL;
    g_autofree char *choice =
        path ? g_strdup_printf(", or move the files of %s up", path) : g_strdup("");
    fail(error, FAULT_INVALID, "inbox/%s has no file " SPEC_NAME ": write one%s", entry->name,
         choice);
}

static bool may_be_program(const struct node *entry)
{
    return !entry->children && !g_str_has_suffix(entry->name, ".ini");
}

/* A topology file in UTF-16 has zeros too, but not three in a row. */
static bool is_binary(GBytes *content)
{
    size_t size = 0;
    const char *bytes = g_bytes_get_data(content, &size);
    return size > 0 && memmem(bytes, size, "\0\0\0", 3);
}

char *inbox_entry_read_spec(const struct mount *mount, const struct node *entry,
                            GPtrArray *warnings, GError **error)
{
    const struct node *file = entry->children ? node_child(entry, SPEC_NAME) : entry;
    if (!file || file->children) {
        fail_without_spec(entry, error);
        return NULL;
    }
    g_autofree char *path = node_path(file);
    const char *origin = path + strlen("inbox/");
    g_autoptr(GBytes) text = NULL;
    if (S_ISLNK(file->mode))
        fail(error, FAULT_INVALID, "%s is a symbolic link: copy the file itself (cp -rL)", path);
    else if (inbox_size(file) > LIMIT_SPEC_BYTES)
        fail(error, FAULT_TOO_BIG, "%s: the file is over the limit of %d KiB%s", origin,
             LIMIT_SPEC_BYTES / KIB, may_be_program(entry) ? ": " PROGRAM_ADVICE : "");
    else if (check_storable(file, error))
        text = inbox_read(file, error);
    if (text && may_be_program(entry) && is_binary(text)) {
        fail(error, FAULT_INVALID, "%s is no topology file: " PROGRAM_ADVICE, path);
        return NULL;
    }
    return text ? inbox_entry_check_spec(mount, origin, text, warnings, error) : NULL;
}

/* The topology file travels by itself. */
static bool is_left_out(const struct node *node)
{
    bool is_at_top = !inbox_contains(node->parent->parent);
    return strcmp(node->name, ".git") == 0 || (is_at_top && strcmp(node->name, SPEC_NAME) == 0);
}

/* Whether the node's bytes count: those of several hard links count once. */
static bool is_first_link(const struct node *node, GHashTable *linked)
{
    if (!inbox_has_hard_links(node))
        return true;
    struct stat attributes = { 0 };
    inbox_describe(node, &attributes);
    return g_hash_table_add(linked, GSIZE_TO_POINTER(attributes.st_ino));
}

static bool survey_folder(const struct node *folder, struct entry_survey *survey,
                          GHashTable *linked, GError **error)
{
    g_autoptr(GPtrArray) children = node_children(folder);
    EACH (const struct node, child, children) {
        if (is_left_out(child))
            continue;
        if (!check_storable(child, error))
            return false;
        mode_t mode = child->mode & ACCESSPERMS;
        if (child->children) {
            survey->folders++;
            survey->has_more_than_bundle |= mode != 0755;
            if (!survey_folder(child, survey, linked, error))
                return false;
            continue;
        }
        bool is_link = S_ISLNK(child->mode);
        bool is_first = is_first_link(child, linked);
        survey->files++;
        survey->bytes += is_first && !is_link ? (int64_t)inbox_size(child) : 0;
        survey->has_more_than_bundle |= is_link || !is_first || (mode != 0644 && mode != 0755);
        if (is_link && !survey->symbolic_link)
            survey->symbolic_link = child;
    }
    return true;
}

bool inbox_entry_survey(const struct node *entry, struct entry_survey *survey, GError **error)
{
    *survey = (struct entry_survey){ 0 };
    g_autoptr(GHashTable) linked = g_hash_table_new(NULL, NULL);
    if (entry->children && !survey_folder(entry, survey, linked, error))
        return false;
    if (survey->bytes > LIMIT_PACKAGE_BYTES)
        return fail(error, FAULT_TOO_BIG,
                    "inbox/%s holds %" G_GINT64_FORMAT " bytes, over the limit of 2 GiB: put "
                    "large data on the hosts",
                    entry->name, survey->bytes);
    if (MAX(survey->files, survey->folders) > LIMIT_PACKAGE_FILES)
        return fail(error, FAULT_TOO_BIG,
                    "inbox/%s holds %d files in %d folders, over the limit of %d of each",
                    entry->name, survey->files, survey->folders, LIMIT_PACKAGE_FILES);
    return true;
}

bool entry_survey_is_small(const struct entry_survey *survey)
{
    return survey->bytes <= LIMIT_BUNDLE_BYTES &&
           MAX(survey->files, survey->folders) <= LIMIT_BUNDLE_FILES;
}

/* `prefix` is the folder's path within the entry. */
static bool collect(GPtrArray *bundle, const struct node *folder, const char *prefix,
                    GError **error)
{
    g_autoptr(GPtrArray) children = node_children(folder);
    EACH (const struct node, child, children) {
        if (is_left_out(child))
            continue;
        g_autofree char *path = g_strconcat(prefix, child->name, NULL);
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

static void warn_of_scripts(const struct node *entry, const GPtrArray *bundle, GPtrArray *warnings)
{
    EACH (const struct bundle_entry, file, bundle) {
        const char *mistake = file->content
                                  ? script_find_mistake(g_bytes_get_data(file->content, NULL),
                                                        g_bytes_get_size(file->content))
                                  : NULL;
        if (mistake)
            g_ptr_array_add(warnings,
                            g_strdup_printf("%s/%s:1: %s", entry->name, file->path, mistake));
    }
}

GBytes *inbox_entry_pack_bundle(const struct node *entry, const struct entry_survey *survey,
                                GPtrArray *warnings, GError **error)
{
    g_assert(!survey->symbolic_link);
    g_autoptr(GPtrArray) bundle = bundle_new();
    /* Checked first, so that a large entry is never read into memory. */
    if (!bundle_check_limits(survey->bytes, survey->files, survey->folders, error) ||
        (entry->children && !collect(bundle, entry, "", error)))
        return NULL;
    GBytes *files = bundle_pack(bundle, error);
    if (files && warnings)
        warn_of_scripts(entry, bundle, warnings);
    return files;
}
