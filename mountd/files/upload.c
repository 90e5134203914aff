#include "upload.h"

#include "../backend_call.h"
#include "../transfer_call.h"

#include "topofs/base/log.h"

struct upload {
    struct upload_config config;
    bool is_dry_run; /* the command is not ours to read once on_end has run */
    char *object;    /* the new name, which the package has unless an older object will do */
    struct backend_call recording;
    struct transfer_call transfer;
};

static void name_object(struct upload *upload, const char *object)
{
    g_free(upload->config.package->object);
    upload->config.package->object = g_strdup(object);
}

static bool reuses_object(const struct upload *upload)
{
    return strcmp(upload->config.package->object, upload->object) != 0;
}

/* The back end tries the command first, so that a refusal does not wait for a long upload. */
static struct command *copy_command(const struct upload_config *config)
{
    const struct command *command = config->command;
    struct command *copy =
        command_parse(command->line, strlen(command->line), command->control,
                      command->control == CONTROL_ROOT ? NULL : command->name, ALL_VERBS, NULL);
    g_assert(copy);
    copy->id = g_strdup(command->id);
    copy->user = g_strdup(command->user);
    copy->host = g_strdup(command->host);
    g_autoptr(GBytes) files = package_encode(config->package);
    command_attach_files(copy, config->spec, files, NULL);
    return copy;
}

static void record(struct upload *upload, bool may_reuse)
{
    struct mount *mount = upload->config.mount;
    msec deadline = clock_steady() + mount->settings->command_timeout;
    name_object(upload, upload->object);
    backend_call_begin(&upload->recording, deadline);
    mount->backend_kind->begin_upload(mount->backend, upload->recording.id,
                                      copy_command(&upload->config), may_reuse, deadline);
}

/*
 * A script may apply the same files every minute, and must not fill the store with copies. So we
 * only read the version's object back, and upload a new one if that is missing or damaged. A dry
 * run asks for the new object, only to hear whether the store answers.
 */
static bool begin_transfer(struct upload *upload, GError **error)
{
    const struct upload_config *config = &upload->config;
    const struct transfer_job job = {
        .kind = reuses_object(upload) || upload->is_dry_run ? TRANSFER_GET : TRANSFER_PUT,
        .settings = config->mount->settings,
        .stall_timeout = config->mount->settings->command_timeout,
        .file = config->archive,
        .object = config->package->object,
        .sha256 = config->package->sha256,
    };
    return transfer_call_begin(&upload->transfer, &job, error);
}

static void on_recorded(void *context, const struct update *done)
{
    struct upload *upload = context;
    g_autoptr(GError) error = NULL;
    if (!done || done->fault == FAULT_INTERRUPTED) {
        fail(&error, FAULT_UNAVAILABLE, "no answer within command-timeout: nothing was done");
    } else if (done->fault != FAULT_NONE) {
        fail(&error, done->fault, "%s", done->message);
    } else {
        name_object(upload, done->message);
        if (begin_transfer(upload, &error))
            return;
    }
    upload->config.on_end(upload->config.context, error);
}

/* S3 denies a key that is missing, to a user who may not list the bucket. */
static bool says_missing(const struct upload *upload, const GError *error)
{
    return fault_of(error) == FAULT_NOT_FOUND ||
           (fault_of(error) == FAULT_DENIED &&
            g_str_has_prefix(upload->config.mount->settings->store, "s3+"));
}

static void on_transferred(void *context, const struct transfer_status *status)
{
    struct upload *upload = context;
    if (upload->is_dry_run && says_missing(upload, status->error)) {
        upload->config.on_end(upload->config.context, NULL);
        return;
    }
    if (!status->error || !reuses_object(upload) || fault_of(status->error) == FAULT_UNAVAILABLE) {
        upload->config.on_end(upload->config.context, status->error);
        return;
    }
    log_warning("%s; uploading the files again", status->error->message);
    record(upload, false);
}

struct upload *upload_begin(const struct upload_config *config)
{
    g_autofree char *id = g_uuid_string_random();
    struct upload *upload = g_new(struct upload, 1);
    *upload = (struct upload){
        .config = *config,
        .is_dry_run = config->command->dry_run,
        .object = g_strdup_printf("%s-%s.tar", config->command->name, id),
        .recording = { .mount = config->mount, .answer = on_recorded, .context = upload },
        .transfer = { .mount = config->mount, .answer = on_transferred, .context = upload },
    };
    record(upload, true);
    return upload;
}

void upload_end(struct upload *upload)
{
    struct mount *mount = upload->config.mount;
    backend_call_abandon(&upload->recording);
    transfer_call_abandon(&upload->transfer);
    if (!upload->is_dry_run)
        mount->backend_kind->end_upload(mount->backend, upload->object);
    g_free(upload->object);
    g_free(upload);
}
