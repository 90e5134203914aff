#include "http_exchange.h"

#include "progress.h"
#include "wording.h"

#include <curl/curl.h>
#include <sys/stat.h>
#include <unistd.h>

#define EMPTY_SHA256 "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

enum {
    MOST_BODY_BYTES = 4 * KIB
};

struct curl_call {
    struct http_exchange *exchange;
    CURL *curl;
    struct curl_slist *headers;
    int64_t read;    /* of a PUT's file */
    int64_t moved;   /* over the network */
    bool has_enough; /* we ended an answer whose body does not matter */
    GError *failure; /* why a callback stopped it */
    char detail[CURL_ERROR_SIZE];
};

static size_t receive_body(char *bytes, size_t one, size_t length, void *context)
{
    (void)one;
    struct curl_call *call = context;
    struct http_exchange *exchange = call->exchange;
    curl_easy_getinfo(call->curl, CURLINFO_RESPONSE_CODE, &exchange->status);
    if (exchange->method != HTTP_GET || exchange->status != 200) {
        g_string_append_len(exchange->body, bytes, (gssize)length);
        call->has_enough = exchange->body->len >= MOST_BODY_BYTES;
        return call->has_enough ? 0 : length;
    }
    curl_off_t total = -1;
    curl_easy_getinfo(call->curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &total);
    progress_set_total(total < 0 ? UNKNOWN : total);
    if (!exchange->take(exchange->context, bytes, length, &call->failure))
        return 0;
    progress_add((int64_t)length);
    return length;
}

static size_t send_body(char *bytes, size_t one, size_t room, void *context)
{
    (void)one;
    struct curl_call *call = context;
    ssize_t length = pread(call->exchange->file, bytes, room, call->read);
    if (length < 0) {
        fail_io(&call->failure, "read", "the package");
        return CURL_READFUNC_ABORT;
    }
    call->read += length;
    return (size_t)length;
}

static int watch_progress(void *context, curl_off_t to_receive, curl_off_t received,
                          curl_off_t to_send, curl_off_t sent)
{
    (void)to_receive, (void)received, (void)to_send;
    struct curl_call *call = context;
    if (sent > call->moved)
        progress_set_done(call->moved = sent);
    return progress_time_left() < 0;
}

static bool set_upload(struct curl_call *call, GError **error)
{
    struct stat file;
    if (fstat(call->exchange->file, &file) != 0)
        return fail_io(error, "read", "the package");
    progress_set_total(file.st_size);
    curl_easy_setopt(call->curl, CURLOPT_UPLOAD, 1L);
    curl_easy_setopt(call->curl, CURLOPT_INFILESIZE_LARGE, (curl_off_t)file.st_size);
    curl_easy_setopt(call->curl, CURLOPT_UPLOAD_BUFFERSIZE, (long)CHUNK_BYTES);
    curl_easy_setopt(call->curl, CURLOPT_READFUNCTION, send_body);
    curl_easy_setopt(call->curl, CURLOPT_READDATA, call);
    return true;
}

static void set_credentials(struct curl_call *call)
{
    const struct http_exchange *exchange = call->exchange;
    if (!exchange->credentials.login)
        return;
    curl_easy_setopt(call->curl, CURLOPT_USERNAME, exchange->credentials.login);
    curl_easy_setopt(call->curl, CURLOPT_PASSWORD, exchange->credentials.password);
    if (!exchange->s3_region)
        return;
    g_autofree char *scope = g_strdup_printf("aws:amz:%s:s3", exchange->s3_region);
    curl_easy_setopt(call->curl, CURLOPT_AWS_SIGV4, scope);
    /* Amazon requires this header, and libcurl 7.88 does not add it. */
    g_autofree char *digest = g_strconcat(
        "x-amz-content-sha256: ", exchange->method == HTTP_PUT ? exchange->sha256 : EMPTY_SHA256,
        NULL);
    call->headers = curl_slist_append(call->headers, digest);
    curl_easy_setopt(call->curl, CURLOPT_HTTPHEADER, call->headers);
}

/* libcurl reads the proxy variables itself, but those for certificates only in the curl tool. */
static void apply_environment(CURL *curl, const char *host)
{
    const char *bundle = g_getenv("CURL_CA_BUNDLE");
    bundle = bundle && *bundle ? bundle : g_getenv("SSL_CERT_FILE");
    if (bundle && *bundle)
        curl_easy_setopt(curl, CURLOPT_CAINFO, bundle);
    const char *folder = g_getenv("SSL_CERT_DIR");
    if (folder && *folder)
        curl_easy_setopt(curl, CURLOPT_CAPATH, folder);
    /* A proxy's loopback is not ours. */
    if (g_ascii_strcasecmp(host, "localhost") == 0 || strcmp(host, "::1") == 0 ||
        (g_str_has_prefix(host, "127.") && g_hostname_is_ip_address(host)))
        curl_easy_setopt(curl, CURLOPT_PROXY, "");
}

static bool prepare(struct curl_call *call, GError **error)
{
    const struct http_exchange *exchange = call->exchange;
    CURL *curl = call->curl;
    if (!curl)
        return fail(error, FAULT_SYSTEM, "libcurl cannot start");
    curl_easy_setopt(curl, CURLOPT_URL, exchange->url);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "topofs/" TOPOFS_VERSION);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, call->detail);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    /* The digest is that of the file as it is served, even with Content-Encoding: gzip. */
    curl_easy_setopt(curl, CURLOPT_HTTP_CONTENT_DECODING, 0L);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)CHUNK_BYTES);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, call);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, watch_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, call);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    apply_environment(curl, exchange->host);
    set_credentials(call);
    if (exchange->method == HTTP_DELETE)
        curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, "DELETE");
    return exchange->method != HTTP_PUT || set_upload(call, error);
}

/* libcurl's own detail is shown only for TLS. Elsewhere it may quote a URL or a proxy's password.
 */
static bool explain(struct curl_call *call, CURLcode code, GError **error)
{
    if (call->failure) {
        g_propagate_error(error, g_steal_pointer(&call->failure));
        return false;
    }
    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE)
        return fail(error, FAULT_DENIED,
                    "its certificate is not trusted (%s): add its CA to this host, or set "
                    "SSL_CERT_FILE",
                    show_path(call->detail).text);
    if (code == CURLE_URL_MALFORMAT)
        return fail(error, FAULT_INVALID, "the URL is malformed: correct it");
    long number = 0;
    curl_easy_getinfo(call->curl, CURLINFO_OS_ERRNO, &number);
    const char *cause = curl_easy_strerror(code);
    if (code == CURLE_COULDNT_CONNECT && number != 0)
        cause = g_strerror((int)number);
    else if (code == CURLE_SSL_CONNECT_ERROR)
        cause = call->detail;
    return fail(error, FAULT_UNAVAILABLE, "%s (%s): check the server and the network",
                call->exchange->status == 0 ? "no answer came" : "the transfer was cut",
                show_path(cause).text);
}

static bool perform(struct curl_call *call, GError **error)
{
    struct http_exchange *exchange = call->exchange;
    CURLcode code = curl_easy_perform(call->curl);
    curl_easy_getinfo(call->curl, CURLINFO_RESPONSE_CODE, &exchange->status);
    char *location = NULL;
    curl_easy_getinfo(call->curl, CURLINFO_REDIRECT_URL, &location);
    exchange->location = g_strdup(location);
    /* A server that refuses an upload may hang up on the rest of it. */
    return code == CURLE_OK || call->has_enough || exchange->status >= 300 ||
           explain(call, code, error);
}

bool http_exchange_run(struct http_exchange *exchange, GError **error)
{
    exchange->body = g_string_new(NULL);
    struct curl_call call = { .exchange = exchange, .curl = curl_easy_init() };
    bool is_answered = prepare(&call, error) && perform(&call, error);
    curl_easy_cleanup(call.curl);
    curl_slist_free_all(call.headers);
    g_clear_error(&call.failure);
    return is_answered;
}

void http_exchange_clear(struct http_exchange *exchange)
{
    netrc_entry_clear(&exchange->credentials);
    g_free(exchange->location);
    if (exchange->body)
        g_string_free(exchange->body, true);
}
