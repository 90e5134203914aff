#include "submission.h"

#include "../backend_call.h"
#include "../fs/access.h"
#include "../transfer_call.h"
#include "inbox_entry.h"
#include "spool_folder.h"
#include "upload.h"

#include "topofs/base/each.h"
#include "topofs/base/files.h"
#include "topofs/base/format.h"
#include "topofs/base/thread.h"
#include "topofs/spec/bundle.h"

#include <sys/mman.h>
#include <unistd.h>

#define UPGRADE_ADVICE \
    "upgrade every daemon, and then write \"upgrade-format 2\" to the control at the mount's root"
#define STORE_ADVICE "for more, give every mount and supervisor the setting \"store\""

struct submission {
    struct submission_config config;
    struct inbox_receipt receipt;

    /* The rest is for an entry that needs a package. */
    bool is_working; /* on_ready has yet to run */
    char *entry_name;
    char *spec;
    struct package *package;
    int archive; /* the unlinked file that the entry is packed into, or -1 */
    struct transfer_call packing;
    struct upload *upload;
    struct timeout give_up;
    bool is_interrupted;
};

static void *close_archive(void *argument)
{
    close(GPOINTER_TO_INT(argument));
    return NULL;
}

/* The last close frees gigabytes of the disk, for which the loop must not wait. */
static void discard_archive(struct submission *submission)
{
    if (submission->archive < 0)
        return;
    pthread_t closer;
    thread_start(&closer, "closer", close_archive,
                 GINT_TO_POINTER(g_steal_fd(&submission->archive)));
    pthread_detach(closer);
}

static bool is_of_jar(const struct submission *submission)
{
    return mount_has_feature(submission->config.mount, FEATURE_JARS);
}

/* This may free the submission. */
static void finish(void *context, const GError *error)
{
    struct submission *submission = context;
    submission->is_working = false;
    timeout_cancel(&submission->give_up);
    discard_archive(submission);
    if (!error && !is_of_jar(submission)) {
        g_autoptr(GBytes) files = package_encode(submission->package);
        command_attach_files(submission->config.command, submission->spec, files, NULL);
    }
    submission->config.on_ready(submission->config.context, error);
}

static void give_up(void *context)
{
    struct submission *submission = context;
    g_autoptr(GError) error = NULL;
    if (submission->is_interrupted)
        fail(&error, FAULT_INTERRUPTED, "interrupted by a signal: nothing was done");
    else
        fail(&error, FAULT_UNAVAILABLE,
             "nothing was done: the kernel limits a write's time, and the upload needs longer: "
             "raise the time-outs in sysctl fs.fuse");
    finish(submission, error);
}

void submission_interrupt(struct submission *submission)
{
    if (!submission->is_working || submission->is_interrupted)
        return;
    submission->is_interrupted = true;
    timeout_set(submission->config.mount->timeouts, &submission->give_up,
                MIN(clock_steady() + SIGNAL_GRACE, submission->config.deadline));
}

static GBytes *read_archive(int archive, GError **error)
{
    g_autoptr(GMappedFile) mapped = g_mapped_file_new_from_fd(archive, false, error);
    return mapped
               ? g_bytes_new(g_mapped_file_get_contents(mapped), g_mapped_file_get_length(mapped))
               : NULL;
}

/* A jar stays on this host, so its tar is mapped whatever its size. A lone topology file has none.
 */
static bool attach_jar(struct submission *submission, GError **error)
{
    struct command *command = submission->config.command;
    g_autoptr(GMappedFile) tar = NULL;
    if (submission->archive >= 0 &&
        !(tar = g_mapped_file_new_from_fd(submission->archive, false, error)))
        return false;
    command->spec = g_strdup(submission->spec);
    command->files = tar ? g_mapped_file_get_bytes(tar) : g_bytes_new(NULL, 0);
    return true;
}

static bool take_package(struct submission *submission, const struct transfer_status *packed,
                         GError **error)
{
    const struct submission_config *config = &submission->config;
    if (!inbox_is_unchanged(config->mount, &submission->receipt))
        return fail(error, FAULT_BUSY,
                    "inbox/%s changed while it was being packed: let the copy end, and write the "
                    "command again",
                    submission->entry_name);
    if (packed->error)
        return fail(error, fault_of(packed->error), "%s", packed->error->message);
    if (!submission->spec) {
        g_autofree char *origin = g_strconcat(submission->entry_name, "/" SPEC_NAME, NULL);
        submission->spec =
            inbox_entry_check_spec(config->mount, origin, packed->spec, config->warnings, error);
    }
    if (!submission->spec)
        return false;
    if (is_of_jar(submission))
        return attach_jar(submission, error);
    EACH (const char, warning, packed->warnings)
        g_ptr_array_add(config->warnings, g_strdup(warning));

    struct package *package = submission->package;
    package->sha256 = g_strdup(packed->sha256);
    package->size = packed->size;
    if (packed->is_inline)
        package->archive = read_archive(submission->archive, error);
    return !packed->is_inline || package->archive;
}

static void on_packed(void *context, const struct transfer_status *packed)
{
    struct submission *submission = context;
    g_autoptr(GError) error = NULL;
    if (!take_package(submission, packed, &error) || packed->is_inline || is_of_jar(submission)) {
        finish(submission, error);
        return;
    }
    submission->upload = upload_begin(&(struct upload_config){
        .mount = submission->config.mount,
        .command = submission->config.command,
        .spec = submission->spec,
        .package = submission->package,
        .archive = submission->archive,
        .on_end = finish,
        .context = submission,
    });
}

static bool takes_large_entries(const struct mount *mount)
{
    return mount->settings->store || mount_has_feature(mount, FEATURE_JARS);
}

/* What must fit in ZooKeeper is packed in memory, so that it needs no disk. */
static int open_archive(const struct mount *mount, bool is_small, GError **error)
{
    if (!is_small && takes_large_entries(mount))
        return spool_folder_open_file(mount, error);
    int archive = memfd_create("package", MFD_CLOEXEC);
    if (archive < 0)
        fail_errno(error, "cannot make a file to pack into");
    return archive;
}

static bool begin_packing(struct submission *submission, const struct node *entry, bool is_small,
                          GError **error)
{
    struct mount *mount = submission->config.mount;
    if (!submission->config.on_ready)
        return fail(error, FAULT_BUSY, "inbox/%s must be packed first", entry->name);
    submission->entry_name = g_strdup(entry->name);
    submission->archive = open_archive(mount, is_small, error);
    g_autofree char *label = node_path(entry);
    g_autofree char *path = g_build_filename(mount->mountpoint, label, NULL);
    const struct transfer_job job = {
        .kind = TRANSFER_PACK,
        .settings = mount->settings,
        .stall_timeout = mount->settings->command_timeout,
        .path = path,
        .file = submission->archive,
        .label = label,
        .device = mount->device,
        .no_store_advice = takes_large_entries(mount) ? NULL : STORE_ADVICE,
    };
    if (submission->archive < 0 || !transfer_call_begin(&submission->packing, &job, error))
        return false;
    submission->is_working = true;
    if (submission->config.deadline != NEVER)
        timeout_set(mount->timeouts, &submission->give_up, submission->config.deadline);
    return true;
}

/* A private cluster upgrades itself when a command needs that. */
static bool may_use_package(const struct mount *mount)
{
    return mount->cluster.format >= FORMAT_2 || mount->is_private;
}

static bool fail_in_format_1(const struct node *node, const char *kind, GError **error)
{
    g_autofree char *path = node_path(node);
    return fail(error, FAULT_UNSUPPORTED, "%s is %s, which needs format 2: " UPGRADE_ADVICE, path,
                kind);
}

/* Says why an entry that no bundle can hold is refused, or returns true if it may be packed. */
static bool check_packable(const struct mount *mount, const struct entry_survey *survey,
                           const GError *no_bundle, GError **error)
{
    if (!may_use_package(mount) && survey->symbolic_link)
        return fail_in_format_1(survey->symbolic_link, "a symbolic link", error);
    if (!may_use_package(mount))
        return fail(error, fault_of(no_bundle), "%s%s", no_bundle->message,
                    fault_of(no_bundle) == FAULT_TOO_BIG ? ": for more, " UPGRADE_ADVICE
                                                           ", and set \"store\""
                                                         : "");
    g_autoptr(GError) too_large = NULL;
    return mount->settings->store ||
           bundle_check_limits(survey->bytes, survey->files, survey->folders, &too_large) ||
           fail(error, FAULT_TOO_BIG, "%s: " STORE_ADVICE, too_large->message);
}

static bool take_folder_or_file(struct submission *submission, const struct node *entry,
                                GError **error)
{
    const struct submission_config *config = &submission->config;
    struct entry_survey survey;
    submission->spec = inbox_entry_read_spec(config->mount, entry, config->warnings, error);
    if (!submission->spec || !inbox_entry_survey(entry, &survey, error))
        return false;

    /* Format 1 keeps only the run bit of a mode, and makes copies of hard links. */
    bool wants_bundle = !survey.has_more_than_bundle || config->mount->cluster.format < FORMAT_2;
    g_autoptr(GError) no_bundle = NULL;
    g_autoptr(GBytes) bundle =
        survey.symbolic_link
            ? NULL
            : inbox_entry_pack_bundle(entry, &survey, wants_bundle ? config->warnings : NULL,
                                      &no_bundle);
    if (bundle && wants_bundle) {
        command_attach_files(config->command, submission->spec, bundle, NULL);
        return true;
    }
    if (bundle)
        submission->package->format_1_digest = command_bundle_digest(submission->spec, bundle);
    return check_packable(config->mount, &survey, no_bundle, error) &&
           begin_packing(submission, entry, entry_survey_is_small(&survey), error);
}

static bool take_jar(struct submission *submission, const struct node *entry, GError **error)
{
    const struct submission_config *config = &submission->config;
    if (inbox_entry_is_archive(entry))
        return begin_packing(submission, entry, false, error);
    submission->spec = inbox_entry_read_spec(config->mount, entry, config->warnings, error);
    return submission->spec && (entry->children ? begin_packing(submission, entry, false, error)
                                                : attach_jar(submission, error));
}

/* Checks that this mount can run a jar's main for the sender of the request. */
static bool prepare_main(const struct submission_config *config, fuse_req_t request, GError **error)
{
    if (!config->mount->settings->storm_home)
        return fail(error, FAULT_UNSUPPORTED,
                    "a jar's main needs Storm's client: mount with -o storm-home=FOLDER");
    const struct fuse_ctx *caller = fuse_req_ctx(request);
    config->command->account = account_of_user(caller->uid, caller->gid, error);
    if (!config->command->account)
        g_prefix_error(error,
                       "a jar's main runs as the user who submits it, and this mount cannot become "
                       "%s: use a mount of your own, as ",
                       config->command->user);
    return config->command->account;
}

static bool take_entry(struct submission *submission, const struct node *entry, GError **error)
{
    if (is_of_jar(submission))
        return take_jar(submission, entry, error);
    if (!inbox_entry_is_archive(entry))
        return take_folder_or_file(submission, entry, error);
    if (!may_use_package(submission->config.mount))
        return fail_in_format_1(entry, "an archive", error);
    return begin_packing(submission, entry, false, error);
}

struct submission *submission_begin(const struct submission_config *config, fuse_req_t request,
                                    GError **error)
{
    struct mount *mount = config->mount;
    if (mount_has_feature(mount, FEATURE_JARS) && !prepare_main(config, request, error))
        return NULL;
    const struct node *entry = inbox_entry_find(mount, config->command, config->warnings, error);
    if (!entry)
        return NULL;
    /* Not R_OK: the mount's own user may read every entry, so that it can be packed. */
    if (access_check(mount, request, entry, W_OK) != 0) {
        fail(error, FAULT_DENIED, "inbox/%s is %s's: write your own, and name it with --from",
             entry->name, access_user_name(mount->access, entry->owner));
        return NULL;
    }
    struct submission *submission = g_new(struct submission, 1);
    *submission = (struct submission){
        .config = *config,
        .receipt = inbox_receipt(entry),
        .package = g_new0(struct package, 1),
        .archive = -1,
        .packing = { .mount = mount, .answer = on_packed, .context = submission },
        .give_up = { .callback = give_up, .context = submission },
    };
    inbox_hold(mount, &submission->receipt);
    if (take_entry(submission, entry, error))
        return submission;
    submission_end(submission, false);
    return NULL;
}

bool submission_has_same_entry(const struct submission *one, const struct submission *other)
{
    return one && other && one->receipt.entry == other->receipt.entry;
}

void submission_end(struct submission *submission, bool accepted)
{
    struct mount *mount = submission->config.mount;
    timeout_cancel(&submission->give_up);
    transfer_call_abandon(&submission->packing);
    g_clear_pointer(&submission->upload, upload_end);
    inbox_release(mount, &submission->receipt);
    if (accepted)
        inbox_consume(mount, &submission->receipt);
    discard_archive(submission);
    package_free(submission->package);
    g_free(submission->spec);
    g_free(submission->entry_name);
    g_free(submission);
}
