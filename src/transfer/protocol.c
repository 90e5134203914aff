/* Messages are GVariant dictionaries. Texts are byte strings, as a path need not be UTF-8. */
#include "protocol.h"

#include "topofs/base/files.h"

#include <unistd.h>

/* An upgrade replaces the program under a running daemon. Change this if a key changes meaning. */
static const int32_t protocol_version = 1;

static const struct {
    const char *key;
    size_t offset;
} job_texts[] = {
    { "path", offsetof(struct transfer_job, path) },
    { "object", offsetof(struct transfer_job, object) },
    { "url", offsetof(struct transfer_job, url) },
    { "sha256", offsetof(struct transfer_job, sha256) },
    { "label", offsetof(struct transfer_job, label) },
    { "no-store-advice", offsetof(struct transfer_job, no_store_advice) },
};

static void put_text(GVariantDict *dict, const char *key, const char *text)
{
    if (text)
        g_variant_dict_insert(dict, key, "^ay", text);
}

/* The message owns the text. */
static char *get_text(GVariant *message, const char *key)
{
    char *text = NULL;
    g_variant_lookup(message, key, "^&ay", &text);
    return text;
}

static bool write_message(int fd, GVariantDict *dict)
{
    g_autoptr(GVariant) message = g_variant_ref_sink(g_variant_dict_end(dict));
    return ftruncate(fd, 0) == 0 && lseek(fd, 0, SEEK_SET) == 0 &&
           files_write_all(fd, g_variant_get_data(message), g_variant_get_size(message));
}

static GVariant *read_message(int fd)
{
    g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(fd, false, NULL);
    g_autoptr(GBytes) copy = g_bytes_new(file ? g_mapped_file_get_contents(file) : NULL,
                                         file ? g_mapped_file_get_length(file) : 0);
    return g_variant_ref_sink(g_variant_new_from_bytes(G_VARIANT_TYPE_VARDICT, copy, false));
}

static void put_account(GVariantDict *dict, const struct account *account)
{
    GVariant *groups = g_variant_new_fixed_array(G_VARIANT_TYPE_UINT32, account->groups->data,
                                                 account->groups->len, sizeof(gid_t));
    g_variant_dict_insert(dict, "account", "(uu@au)", account->uid, account->gid, groups);
}

static struct account *get_account(GVariant *message)
{
    uid_t uid = 0;
    gid_t gid = 0;
    g_autoptr(GVariant) groups = NULL;
    if (!g_variant_lookup(message, "account", "(uu@au)", &uid, &gid, &groups))
        return NULL;
    struct account *account = account_new(uid, gid);
    size_t count = 0;
    const gid_t *ids = g_variant_get_fixed_array(groups, &count, sizeof *ids);
    g_array_append_vals(account->groups, ids, (guint)count);
    return account;
}

static void put_parts(GVariantDict *dict, const struct transfer_part *parts, size_t count)
{
    GVariantBuilder list;
    g_variant_builder_init(&list, G_VARIANT_TYPE("a(ayayay)"));
    for (const struct transfer_part *part = parts; count-- > 0; part++)
        g_variant_builder_add(&list, "(^ay^ay^ay)", part->source, part->target,
                              part->label ? part->label : part->target);
    g_variant_dict_insert_value(dict, "parts", g_variant_builder_end(&list));
}

static GArray *get_parts(GVariant *message)
{
    GArray *parts = g_array_new(false, false, sizeof(struct transfer_part));
    g_autoptr(GVariantIter) list = NULL;
    struct transfer_part part;
    if (g_variant_lookup(message, "parts", "a(ayayay)", &list)) {
        while (g_variant_iter_next(list, "(^&ay^&ay^&ay)", &part.source, &part.target, &part.label))
            g_array_append_val(parts, part);
    }
    return parts;
}

bool protocol_write_job(int fd, const struct transfer_job *job)
{
    g_autoptr(GVariantDict) dict = g_variant_dict_new(NULL);
    g_variant_dict_insert(dict, "job", "(iuxt)", protocol_version, job->kind, job->stall_timeout,
                          (guint64)job->device);
    for (size_t i = 0; i < G_N_ELEMENTS(job_texts); i++)
        put_text(dict, job_texts[i].key, G_STRUCT_MEMBER(const char *, job, job_texts[i].offset));
    if (job->settings) {
        put_text(dict, "store", job->settings->store);
        put_text(dict, "store-region", job->settings->store_region);
        put_text(dict, "netrc-file", job->settings->netrc_file);
    }
    if (job->account)
        put_account(dict, job->account);
    put_parts(dict, job->parts, job->part_count);
    return write_message(fd, dict);
}

struct received_job *protocol_read_job(int fd)
{
    g_autoptr(GVariant) message = read_message(fd);
    int32_t version = 0;
    uint32_t kind = 0;
    msec stall_timeout = 0;
    guint64 device = 0;
    g_variant_lookup(message, "job", "(iuxt)", &version, &kind, &stall_timeout, &device);
    if (version != protocol_version || kind >= TRANSFER_KIND_COUNT)
        return NULL;

    struct received_job *received = g_new0(struct received_job, 1);
    received->message = g_variant_ref(message);
    received->account = get_account(message);
    received->parts = get_parts(message);
    received->settings.store = get_text(message, "store");
    received->settings.store_region = get_text(message, "store-region");
    received->settings.netrc_file = get_text(message, "netrc-file");
    received->job = (struct transfer_job){
        .kind = kind,
        .settings = &received->settings,
        .stall_timeout = stall_timeout,
        .file = PROTOCOL_FILE_FD,
        .device = device,
        .parts = (void *)received->parts->data,
        .part_count = received->parts->len,
        .account = received->account,
    };
    for (size_t i = 0; i < G_N_ELEMENTS(job_texts); i++)
        G_STRUCT_MEMBER(const char *, &received->job, job_texts[i].offset) =
            get_text(message, job_texts[i].key);
    return received;
}

void received_job_free(struct received_job *received)
{
    g_clear_pointer(&received->account, account_free);
    g_array_unref(received->parts);
    g_variant_unref(received->message);
    g_free(received);
}

bool protocol_write_outcome(int fd, const struct transfer_status *status)
{
    g_autoptr(GVariantDict) dict = g_variant_dict_new(NULL);
    put_text(dict, "outcome", fault_name(fault_of(status->error)));
    g_variant_dict_insert(dict, "progress", "(xx)", status->done, status->total);
    if (status->error) {
        put_text(dict, "message", status->error->message);
    } else if (status->spec) {
        GVariant *spec = g_variant_new_from_bytes(G_VARIANT_TYPE_BYTESTRING, status->spec, true);
        GVariant *warnings =
            g_variant_new_bytestring_array((void *)status->warnings->pdata, status->warnings->len);
        g_variant_dict_insert(dict, "package", "(@ay@aaysxb)", spec, warnings, status->sha256,
                              status->size, (gboolean)status->is_inline);
    }
    return write_message(fd, dict);
}

static void get_package(GVariant *message, struct transfer_status *status)
{
    g_autoptr(GVariant) spec = NULL;
    g_autofree char **warnings = NULL;
    gboolean is_inline = false;
    if (!g_variant_lookup(message, "package", "(@ay^aaysxb)", &spec, &warnings, &status->sha256,
                          &status->size, &is_inline))
        return;
    status->spec = g_bytes_new(g_variant_get_data(spec), g_variant_get_size(spec));
    status->is_inline = is_inline;
    status->warnings = g_ptr_array_new_with_free_func(g_free);
    for (char **warning = warnings; *warning; warning++)
        g_ptr_array_add(status->warnings, *warning);
}

bool protocol_read_outcome(int fd, struct transfer_status *status)
{
    g_autoptr(GVariant) message = read_message(fd);
    const char *outcome = get_text(message, "outcome");
    if (!outcome)
        return false;
    g_variant_lookup(message, "progress", "(xx)", &status->done, &status->total);
    const char *cause = get_text(message, "message");
    if (cause)
        fault_set(&status->error, fault_from_name(outcome), "%s", cause);
    else
        get_package(message, status);
    return true;
}

void transfer_status_clear(struct transfer_status *status)
{
    g_clear_error(&status->error);
    g_clear_pointer(&status->spec, g_bytes_unref);
    g_clear_pointer(&status->warnings, g_ptr_array_unref);
    g_clear_pointer(&status->sha256, g_free);
}
