/* A line is a member: a letter for its type, then its path. A link's target is the next line. */
#include "fuzz.h"

#include "../../src/transfer/manifest.h"

static void check_folder(struct manifest *manifest, struct manifest_entry *folder,
                         struct manifest_totals *counted)
{
    EACH_CHILD (child, folder) {
        g_autofree char *path = manifest_path(child);
        g_autofree char *joined = g_strconcat("/folder/", path, NULL);
        g_autofree char *resolved = g_canonicalize_filename(path, "/folder");
        g_assert_cmpstr(resolved, ==, joined);
        if (child->children) {
            counted->folders++;
            check_folder(manifest, child, counted);
        } else {
            counted->files++;
            g_assert_true(manifest_find(manifest->root, path) == child);
            g_assert_cmpuint(child->content->mode & 06000, ==, 0);
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char letters[] = "dfsh"; /* in the order of enum member_type */
    g_autofree char *text = g_strndup((const char *)data, size);
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    SCOPED(manifest) *manifest = manifest_new();
    for (char **line = lines; *line && **line; line++) {
        enum member_type type = (enum member_type)(strchrnul(letters, **line) - letters);
        struct member member = { *line + 1, type, 07777, 1, "" };
        if ((type == MEMBER_SYMLINK || type == MEMBER_HARD_LINK) && line[1])
            member.link = *++line;
        g_autoptr(GError) error = NULL;
        bool is_added = manifest_add(manifest, manifest->root, &member, &error);
        if (!accepted(is_added, error))
            return 0;
    }
    struct manifest_totals counted = { 0 };
    check_folder(manifest, manifest->root, &counted);
    g_assert_cmpint(counted.files, ==, manifest->totals.files);
    g_assert_cmpint(counted.folders, ==, manifest->totals.folders);
    return 0;
}
