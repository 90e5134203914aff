#include "port_check.h"

#include "http_check.h"
#include "resolver.h"

#include "topofs/base/files.h"
#include "topofs/base/text.h"

#include <errno.h>
#include <unistd.h>

/* How old the addresses of a name may be, after a pass and after a miss. */
#define ADDRESS_AGE MINUTE
#define DOUBTED_ADDRESS_AGE SECOND
/*
 * The rest of an answer is read and dropped, since many servers log an error when a client hangs up
 * early. It has no bearing on the result, and ends after this time or DRAIN_BYTES.
 */
#define DRAIN_TIME (SECOND / 4)

enum {
    DRAIN_BYTES = 256 * KIB,
    CHUNK_BYTES = 4 * KIB,
};

enum port_check_stage {
    STAGE_IDLE,
    STAGE_RESOLVING,
    STAGE_CONNECTING,
    STAGE_SENDING,
    STAGE_READING,
    STAGE_DRAINING,
};

struct port_check {
    const struct spec *spec;
    struct check_result *result;
    struct resolver resolver;
    int address; /* the index of the one to try, which stays while it works */
    bool has_missed;

    enum port_check_stage stage;
    int socket; /* or -1 */
    int addresses_tried;
    size_t sent;
    struct http_reader reader;
    size_t drained;
    msec drain_until;
};

struct port_check *port_check_new(const struct worker_config *config, struct check_result *result)
{
    struct port_check *check = g_new(struct port_check, 1);
    *check = (struct port_check){ .spec = config->spec, .result = result, .socket = -1 };
    resolver_init(&check->resolver, config->host ? config->host : g_get_host_name(),
                  config->report->port);
    return check;
}

static void hang_up(struct port_check *check)
{
    files_close(&check->socket);
    check->stage = STAGE_IDLE;
}

void port_check_cancel(struct port_check *check)
{
    hang_up(check);
    resolver_cancel(&check->resolver);
}

void port_check_free(struct port_check *check)
{
    hang_up(check);
    resolver_clear(&check->resolver);
    g_free(check);
}

/* Takes ownership of `cause`, which is NULL for a pass. */
static void conclude(struct port_check *check, char *cause)
{
    *check->result = (struct check_result){ .is_known = true, .cause = cause };
    check->has_missed = cause != NULL;
    if (check->stage != STAGE_DRAINING)
        hang_up(check);
}

/* The cause leaves out the path, which may hold a secret. */
G_GNUC_PRINTF(2, 3) static void miss(struct port_check *check, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *what = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *address = resolver_describe(&check->resolver);
    conclude(check, g_strconcat(address, " ", what, NULL));
}

/* Connecting. */

/* While nothing listens, the kernel may give us the worker's port, and connect it to itself. */
static bool took_workers_port(const struct port_check *check)
{
    union socket_address ours = { 0 };
    socklen_t length = sizeof ours;
    if (getsockname(check->socket, &ours.any, &length) != 0)
        return false;
    in_port_t port = ours.any.sa_family == AF_INET ? ours.v4.sin_port : ours.v6.sin6_port;
    return ntohs(port) == check->resolver.port;
}

/* Returns 0 or an errno. */
static int open_connection(struct port_check *check)
{
    const struct address_list *addresses = &check->resolver.addresses;
    const union socket_address *address = &addresses->list[check->address % addresses->count];
    files_close(&check->socket);
    check->socket = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (check->socket < 0 ||
        (connect(check->socket, &address->any, sizeof *address) != 0 && errno != EINPROGRESS))
        return errno;
    if (!took_workers_port(check))
        return 0;
    /* A reset frees the port at once. */
    setsockopt(check->socket, SOL_SOCKET, SO_LINGER, &(struct linger){ .l_onoff = 1 },
               sizeof(struct linger));
    return ECONNREFUSED;
}

static void pass_over_address(struct port_check *check)
{
    check->address = (check->address + 1) % check->resolver.addresses.count;
    check->addresses_tried++;
}

/* `failure` is the errno of the last address that was tried, or 0 before the first. */
static void try_addresses(struct port_check *check, int failure)
{
    check->stage = STAGE_CONNECTING;
    do {
        if (failure)
            pass_over_address(check);
        if (check->addresses_tried >= check->resolver.addresses.count) {
            miss(check, "takes no connection: %s", g_strerror(failure));
            return;
        }
        failure = open_connection(check);
    } while (failure);
}

static void connect_if_resolved(struct port_check *check)
{
    const struct resolver *resolver = &check->resolver;
    if (resolver->addresses.count > 0)
        try_addresses(check, 0);
    else if (resolver->lookup.pid == 0)
        miss(check, "cannot be looked up: %s", resolver->addresses.failure);
}

void port_check_begin(struct port_check *check)
{
    hang_up(check);
    check->stage = STAGE_RESOLVING;
    check->addresses_tried = 0;
    check->sent = 0;
    check->reader = (struct http_reader){ 0 };
    check->drained = 0;
    resolver_refresh(&check->resolver, check->has_missed ? DOUBTED_ADDRESS_AGE : ADDRESS_AGE);
    connect_if_resolved(check);
}

void port_check_collect(struct port_check *check, pid_t child)
{
    if (resolver_collect(&check->resolver, child) && check->stage == STAGE_RESOLVING)
        connect_if_resolved(check);
}

void port_check_set_host(struct port_check *check, const char *host)
{
    if (strcmp(host, check->resolver.host) == 0)
        return;
    int port = check->resolver.port;
    resolver_clear(&check->resolver);
    resolver_init(&check->resolver, host, port);
    if (check->stage != STAGE_IDLE && check->stage != STAGE_DRAINING)
        port_check_begin(check);
}

static void finish_connecting(struct port_check *check)
{
    int failure = 0;
    getsockopt(check->socket, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){ sizeof failure });
    if (failure)
        try_addresses(check, failure);
    else if (check->spec->heartbeat == HEARTBEAT_TCP)
        conclude(check, NULL);
    else
        check->stage = STAGE_SENDING;
}

/* The request and its answer. */

static void send_request(struct port_check *check)
{
    g_autoptr(GString) address = resolver_endpoint(&check->resolver);
    g_autofree char *request = http_check_request(address->str, check->spec->check_target);
    const char *rest = request + check->sent;
    ssize_t length = send(check->socket, rest, strlen(rest), MSG_NOSIGNAL);
    check->sent += (size_t)MAX(length, 0);
    /* A server that has hung up may have answered first. */
    if (length < 0 ? errno != EAGAIN : rest[length] == '\0')
        check->stage = STAGE_READING;
}

static void judge_status(struct port_check *check)
{
    check->stage = STAGE_DRAINING;
    check->drain_until = clock_steady() + DRAIN_TIME;
    if (http_check_passes(check->reader.status))
        conclude(check, NULL);
    else
        miss(check, "answered with status %03d", check->reader.status);
}

static void read_answer(struct port_check *check)
{
    char chunk[CHUNK_BYTES];
    ssize_t length = recv(check->socket, chunk, sizeof chunk, 0);
    if (length <= 0) {
        if (length == 0 || errno != EAGAIN)
            miss(check, "closed the connection without an answer");
        return;
    }
    switch (http_check_read(&check->reader, chunk, (size_t)length)) {
    case HTTP_INCOMPLETE:
        break;
    case HTTP_HAS_STATUS:
        judge_status(check);
        break;
    case HTTP_MALFORMED:
        miss(check, "answered with something other than plain HTTP/1");
        break;
    case HTTP_TOO_LONG:
        miss(check, "sent %s with no final status", text_size(HTTP_STATUS_WITHIN_BYTES).text);
        break;
    }
}

static void drain_answer(struct port_check *check)
{
    char chunk[CHUNK_BYTES];
    ssize_t length = recv(check->socket, chunk, sizeof chunk, 0);
    check->drained += (size_t)MAX(length, 0);
    if (length == 0 || (length < 0 && errno != EAGAIN) || check->drained >= DRAIN_BYTES)
        hang_up(check);
}

void port_check_advance(struct port_check *check)
{
    if (check->stage == STAGE_CONNECTING)
        finish_connecting(check);
    if (check->stage == STAGE_SENDING)
        send_request(check);
    else if (check->stage == STAGE_READING)
        read_answer(check);
    else if (check->stage == STAGE_DRAINING)
        drain_answer(check);
}

struct pollfd port_check_pollfd(const struct port_check *check)
{
    bool writes = check->stage == STAGE_CONNECTING || check->stage == STAGE_SENDING;
    return (struct pollfd){ .fd = check->socket, .events = writes ? POLLOUT : POLLIN };
}

void port_check_expire(struct port_check *check)
{
    const char *what = "gave no answer";
    if (check->stage == STAGE_RESOLVING) {
        what = "could not be looked up";
    } else if (check->stage == STAGE_CONNECTING) {
        what = "took no connection";
        pass_over_address(check);
    }
    miss(check, "%s within %s", what, text_duration(check->spec->check_timeout).text);
}

msec port_check_run_timers(struct port_check *check)
{
    if (check->stage == STAGE_DRAINING && clock_steady() >= check->drain_until)
        hang_up(check);
    return check->stage == STAGE_DRAINING ? check->drain_until : NEVER;
}
