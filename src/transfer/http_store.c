#include "http_store.h"

#include "topofs/base/files.h"
#include "wording.h"

#include <curl/curl.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define S3_PREFIX "s3+"

enum {
    MOST_REDIRECTS = 10,
    MOST_NETRC_BYTES = MIB,
};

/* NULL if the job's store is not on S3. */
static const char *s3_address(const struct transfer_job *job)
{
    const char *store = job->settings->store;
    return store && g_str_has_prefix(store, S3_PREFIX) ? store + strlen(S3_PREFIX) : NULL;
}

static bool is_signed(const struct transfer_job *job)
{
    return job->object && s3_address(job);
}

/* It asks libcurl, since another parser might see another host than the one that is called. */
static char *host_of(const char *url)
{
    CURLU *parsed = curl_url();
    char *found = NULL;
    if (curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK)
        curl_url_get(parsed, CURLUPART_HOST, &found, 0);
    char *host =
        found && found[0] == '[' ? g_strndup(found + 1, strlen(found) - 2) : g_strdup(found);
    curl_free(found);
    curl_url_cleanup(parsed);
    return host;
}

static bool read_netrc(const char *path, const char *host, struct netrc_entry *found,
                       GError **error)
{
    g_autofree char *text = g_malloc(MOST_NETRC_BYTES);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, text, MOST_NETRC_BYTES);
    if (length < 0)
        return fail(error, FAULT_DENIED,
                    "cannot read netrc-file %s: %s: put it there for this daemon's user",
                    show_path(path).text, g_strerror(errno));
    if (netrc_find(text, (size_t)length, host, found, error))
        return true;
    g_prefix_error(error, "netrc-file %s: ", show_path(path).text);
    return false;
}

static bool find_credentials(const struct transfer_job *job, struct http_exchange *exchange,
                             GError **error)
{
    /* An S3 key only signs. A download from that host would send it as a password. */
    g_autofree char *s3_host = s3_address(job) ? host_of(s3_address(job)) : NULL;
    if (!is_signed(job) && s3_host && g_ascii_strcasecmp(s3_host, exchange->host) == 0)
        return true;
    const char *path = job->settings->netrc_file;
    if (path && !read_netrc(path, exchange->host, &exchange->credentials, error))
        return false;
    if (is_signed(job) && !exchange->credentials.login)
        return fail(error, FAULT_DENIED,
                    "there is no S3 key: add \"machine %s login KEY_ID password SECRET_KEY\" to "
                    "netrc-file",
                    show_path(exchange->host).text);
    return true;
}

/* S3's name for a failure, or "". The rest of a body may repeat the request, and is not shown. */
static char *s3_code(const struct http_exchange *exchange)
{
    g_autoptr(GRegex) pattern =
        g_regex_new("<Code>([A-Za-z0-9]{1,64})</Code>", G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    bool has_code = g_regex_match(pattern, exchange->body->str, 0, &match);
    return has_code ? g_match_info_fetch(match, 1) : g_strdup("");
}

static bool refuse_access(const struct transfer_job *job, const struct http_exchange *exchange,
                          GError **error)
{
    const char *host = exchange->host;
    if (is_signed(job))
        return fail(error, FAULT_DENIED,
                    "check the key for %s in netrc-file, its rights, store-region and the clock",
                    show_path(host).text);
    if (exchange->credentials.login)
        return fail(error, FAULT_DENIED, "check the password for %s in netrc-file, and its rights",
                    show_path(host).text);
    return fail(
        error, FAULT_DENIED,
        "if it needs a password, add \"machine %s login USER password PASSWORD\" to netrc-file",
        show_path(host).text);
}

static bool advise(const struct transfer_job *job, const struct http_exchange *exchange,
                   const char *code, GError **error)
{
    long status = exchange->status;
    if (status == 507 || strstr(code, "QuotaExceeded") || strstr(code, "StorageFull"))
        return fail(error, FAULT_NO_ROOM, "it is full, so make room there");
    if (status == 401 || status == 403)
        return refuse_access(job, exchange, error);
    if (status == 413 || strcmp(code, "EntityTooLarge") == 0)
        return fail(error, FAULT_TOO_BIG,
                    "raise its limit on an upload's size, which in nginx is client_max_body_size");
    if (strcmp(code, "NoSuchBucket") == 0)
        return fail(error, FAULT_NOT_FOUND, "make the bucket, or correct the setting store");
    if ((status == 404 || status == 410) && exchange->method == HTTP_GET)
        return job->object
                   ? fail(error, FAULT_NOT_FOUND, MISSING_OBJECT, job->object)
                   : fail(error, FAULT_NOT_FOUND, "there is no such file, so check the URL");
    if (status == 404 || status == 409)
        return fail(error, FAULT_NOT_FOUND, "make its folder, or correct the setting store");
    if (status == 405 || status == 501)
        return fail(error, FAULT_UNSUPPORTED,
                    "allow GET, PUT and DELETE, as with nginx's dav_methods");
    if (status >= 500 || status == 408 || status == 429)
        return fail(error, FAULT_UNAVAILABLE, "see its log, and try again");
    if (is_signed(job))
        return fail(error, FAULT_INVALID, "check the settings store and store-region");
    if (exchange->location)
        return fail(error, FAULT_INVALID, "it redirects to %s, so correct the setting store",
                    show_url(exchange->location).text);
    return fail(error, FAULT_INVALID, "check the address, and see the server's log");
}

static bool check_status(const struct transfer_job *job, const struct http_exchange *exchange,
                         GError **error)
{
    long status = exchange->status;
    if (status == 200 || (exchange->method != HTTP_GET && (status == 201 || status == 204)))
        return true;
    g_autofree char *code = s3_code(exchange);
    bool is_absent = (status == 404 || status == 410) && strcmp(code, "NoSuchBucket") != 0;
    if (exchange->method == HTTP_DELETE && (is_absent || status == 202))
        return true;
    advise(job, exchange, code, error);
    g_prefix_error(error, "the server answered %ld%s%s: ", status, *code ? " " : "", code);
    return false;
}

static bool has_scheme(const char *url, const char *scheme)
{
    return g_strcmp0(g_uri_peek_scheme(url), scheme) == 0;
}

static bool check_redirect(const char *from, const char *to, GError **error)
{
    if (has_scheme(to, "https") || (has_scheme(to, "http") && has_scheme(from, "http")))
        return true;
    return fail(error, FAULT_DENIED, "it redirects to %s, which is not %s: mend the server",
                show_url(to).text, has_scheme(from, "http") ? "http or https" : "https");
}

/* Sets `*next` if the answer is a redirect to follow. */
static bool request_once(const struct transfer_job *job, struct http_exchange exchange, char **next,
                         GError **error)
{
    g_autofree char *host = host_of(exchange.url);
    if (!host || !(has_scheme(exchange.url, "http") || has_scheme(exchange.url, "https")))
        return fail(error, FAULT_INVALID, "the address is no http or https URL: correct it");
    exchange.host = host;
    bool is_done = find_credentials(job, &exchange, error) && http_exchange_run(&exchange, error);
    if (is_done && exchange.location && exchange.method == HTTP_GET && !is_signed(job)) {
        is_done = check_redirect(exchange.url, exchange.location, error);
        *next = g_steal_pointer(&exchange.location);
    } else if (is_done) {
        is_done = check_status(job, &exchange, error);
    }
    http_exchange_clear(&exchange);
    return is_done;
}

static char *first_url(const struct transfer_job *job)
{
    if (!job->object)
        return g_strdup(job->url);
    const char *store = is_signed(job) ? s3_address(job) : job->settings->store;
    return g_strconcat(store, g_str_has_suffix(store, "/") ? "" : "/", job->object, NULL);
}

/* Each hop is a request of its own, so that it has only its own host's password. */
bool http_store_request(const struct transfer_job *job, enum http_method method, chunk_fn *take,
                        void *context, GError **error)
{
    g_autofree char *next = first_url(job);
    for (int redirects = 0; next; redirects++) {
        if (redirects > MOST_REDIRECTS)
            return fail(error, FAULT_INVALID, "it redirects more than %d times: mend the server",
                        MOST_REDIRECTS);
        g_autofree char *url = g_steal_pointer(&next);
        struct http_exchange exchange = {
            .method = method,
            .url = url,
            .s3_region = is_signed(job) ? job->settings->store_region : NULL,
            .file = job->file,
            .sha256 = job->sha256,
            .take = take,
            .context = context,
        };
        if (!request_once(job, exchange, &next, error))
            return false;
    }
    return true;
}
