#include "objects.h"

#include "draft.h"
#include "folder_store.h"
#include "hasher.h"
#include "http_store.h"
#include "progress.h"
#include "topofs/base/text.h"
#include "topofs/spec/package.h"
#include "wording.h"

struct received_file {
    struct draft *draft; /* NULL if it is only checked */
    struct hasher *hasher;
    int64_t size;
};

static bool check_object(const struct transfer_job *job, GError **error)
{
    if (!job->settings->store)
        return fail(error, FAULT_INVALID,
                    "it is in a store, and this host has none: set store as on the other hosts");
    return object_name_is_valid(job->object) ||
           fail(error, FAULT_INVALID, "\"%s\" is no object's name", show_path(job->object).text);
}

static bool is_in_folder(const struct transfer_job *job)
{
    return job->object && job->settings->store[0] == '/';
}

bool objects_put(const struct transfer_job *job, GError **error)
{
    return check_object(job, error) &&
           (is_in_folder(job) ? folder_store_put(job, error)
                              : http_store_request(job, HTTP_PUT, NULL, NULL, error));
}

bool objects_delete(const struct transfer_job *job, GError **error)
{
    return check_object(job, error) &&
           (is_in_folder(job) ? folder_store_delete(job, error)
                              : http_store_request(job, HTTP_DELETE, NULL, NULL, error));
}

static bool receive(void *context, const void *bytes, size_t length, GError **error)
{
    struct received_file *file = context;
    file->size += (int64_t)length;
    if (MAX(file->size, progress_current().total) > LIMIT_ARCHIVE_BYTES)
        return fail(error, FAULT_TOO_BIG, "the file is larger than %s: ship a smaller one",
                    text_size(LIMIT_ARCHIVE_BYTES).text);
    hasher_add(file->hasher, bytes, length);
    return !file->draft || draft_append(file->draft, bytes, length, error);
}

static bool check_digest(const struct transfer_job *job, struct hasher *hasher, GError **error)
{
    g_autofree char *digest = hasher_finish(hasher);
    return strcmp(digest, job->sha256) == 0 ||
           fail(error, FAULT_INVALID, "wrong digest: expected sha256:%s, but got sha256:%s: %s",
                job->sha256, digest,
                job->object ? "the object is damaged, so deploy again"
                            : "correct the URL or the digest");
}

static bool get_once(const struct transfer_job *job, GError **error)
{
    SCOPED(draft) *draft = job->path ? draft_new(job->path, 0600, error) : NULL;
    if (job->path && !draft)
        return false;
    SCOPED(hasher) *hasher = hasher_new();
    struct received_file file = { .draft = draft, .hasher = hasher };
    return (is_in_folder(job) ? folder_store_get(job, receive, &file, error)
                              : http_store_request(job, HTTP_GET, receive, &file, error)) &&
           check_digest(job, hasher, error) && (!draft || draft_commit(draft, error));
}

bool objects_get(const struct transfer_job *job, GError **error)
{
    static const msec pauses[] = { 200, 800 };
    if (job->object && !check_object(job, error))
        return false;
    for (size_t tries = 0;; tries++) {
        g_autoptr(GError) failure = NULL;
        if (get_once(job, &failure))
            return true;
        /* A pause that ran into the stall timeout would hide the cause. */
        if (fault_of(failure) != FAULT_UNAVAILABLE || is_in_folder(job) ||
            tries == G_N_ELEMENTS(pauses) || progress_time_left() < 2 * pauses[tries]) {
            g_propagate_error(error, g_steal_pointer(&failure));
            return false;
        }
        g_usleep((gulong)pauses[tries] * 1000);
        if (progress_current().done > 0)
            progress_set_done(0);
    }
}
