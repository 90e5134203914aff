#include "tunnel.h"

#include "tls_process.h"

#include "topofs/base/files.h"
#include "topofs/base/log.h"
#include "topofs/base/mailbox.h"
#include "topofs/base/ports.h"
#include "topofs/base/text.h"
#include "topofs/base/thread.h"

#include <poll.h>

enum {
    /* One alone may come from a server that is shutting down. */
    REFUSALS_TO_GIVE_UP = 2
};

struct tunnel_route {
    int listener;
    struct tls_request request;
};

/* How TLS has last failed with one server of the source. */
struct server_refusal {
    char *text; /* or NULL */
    struct sockaddr_storage address;
    int count;
    char *logged; /* the last text that went to the log, or NULL */
};

struct tunnel {
    const struct zk_source *source;
    zk_notice_fn on_notice;
    void *context;
    pthread_t thread;
    struct mailbox *new_routes; /* an empty array ends the thread */

    /* Only the thread uses these. */
    struct tls_process process;
    GArray *routes;

    pthread_mutex_t lock;            /* the thread holds it to change what is below */
    struct server_refusal *refusals; /* one for each server */
    msec expires;
    msec server_expires;
    char *warning;
};

static void route_clear(void *route)
{
    files_close(&((struct tunnel_route *)route)->listener);
}

static GArray *routes_new(void)
{
    GArray *routes = g_array_new(false, false, sizeof(struct tunnel_route));
    g_array_set_clear_func(routes, route_clear);
    return routes;
}

/* Returns whether the text has changed. */
static bool replace_text(char **text, const char *trouble)
{
    g_autofree char *old = *text;
    *text = trouble[0] ? text_from_bytes(trouble, strlen(trouble), TLS_TROUBLE_BYTES) : NULL;
    return g_strcmp0(old, *text) != 0;
}

static bool take_files(struct tunnel *tunnel, const struct tls_news *news)
{
    if (news->expires != tunnel->expires && news->expires != 0)
        log_info("the zk-tls-cert in use is now valid until %s", text_time(news->expires).text);
    tunnel->expires = news->expires;
    tunnel->server_expires = news->server_expires;
    if (replace_text(&tunnel->warning, news->trouble) && tunnel->warning)
        log_warning("%s", tunnel->warning);
    return true;
}

/* While no server accepts us, the daemon reports a refusal as the cause of its outage. */
static void log_other_refusals(struct tunnel *tunnel)
{
    for (guint i = 0; i < tunnel->source->hosts->len; i++) {
        struct server_refusal *refusal = &tunnel->refusals[i];
        if (refusal->text && replace_text(&refusal->logged, refusal->text))
            log_warning("%s", refusal->text);
        replace_text(&refusal->text, "");
        refusal->count = 0;
    }
}

static bool take_outcome(struct tunnel *tunnel, const struct tls_news *news)
{
    g_assert(news->request.server < tunnel->source->hosts->len);
    struct server_refusal *refusal = &tunnel->refusals[news->request.server];
    /* A name may have an address on which nothing listens, as localhost often has. */
    if (news->kind == TLS_UNREACHABLE &&
        memcmp(&refusal->address, &news->request.address, news->request.address_length) != 0)
        return false;
    refusal->address = news->request.address;
    refusal->count = news->kind == TLS_REFUSED ? refusal->count + 1 : 0;
    bool has_changed = replace_text(&refusal->text, news->trouble);
    if (news->kind == TLS_ACCEPTED) {
        replace_text(&refusal->logged, "");
        log_other_refusals(tunnel);
    }
    return has_changed || refusal->count == REFUSALS_TO_GIVE_UP;
}

static void take_news(struct tunnel *tunnel, const struct tls_news *news)
{
    pthread_mutex_lock(&tunnel->lock);
    bool has_changed = (news->kind == TLS_FILES ? take_files : take_outcome)(tunnel, news);
    pthread_mutex_unlock(&tunnel->lock);
    if (has_changed)
        tunnel->on_notice(tunnel->context, ZK_TLS_CHANGED, NULL);
}

static void receive_news(struct tunnel *tunnel)
{
    struct tls_news news;
    if (tls_process_receive(&tunnel->process, &news))
        take_news(tunnel, &news);
    else
        log_warning(TLS_PROGRAM " has died, and is started again");
}

static void accept_client(struct tunnel *tunnel, const struct tunnel_route *route)
{
    AUTO_CLOSE int client = accept4(route->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    g_autoptr(GError) error = NULL;
    if (client < 0 || !port_peer_is_this_process(client) ||
        tls_process_send(&tunnel->process, &route->request, client, &error))
        return;
    struct tls_news news = { TLS_REFUSED, .request = route->request };
    g_strlcpy(news.trouble, error->message, sizeof news.trouble);
    take_news(tunnel, &news);
}

static void poll_once(struct tunnel *tunnel)
{
    const struct tunnel_route *routes = (struct tunnel_route *)tunnel->routes->data;
    guint count = tunnel->routes->len;
    g_autofree struct pollfd *polled = g_new(struct pollfd, count + 2);
    for (guint i = 0; i < count; i++)
        polled[i] = (struct pollfd){ .fd = routes[i].listener, .events = POLLIN };
    polled[count] = (struct pollfd){ .fd = tunnel->process.socket, .events = POLLIN };
    polled[count + 1] = (struct pollfd){ .fd = mailbox_fd(tunnel->new_routes), .events = POLLIN };
    poll(polled, count + 2, -1);

    if (polled[count].revents)
        receive_news(tunnel);
    for (guint i = 0; i < count; i++) {
        if (polled[i].revents)
            accept_client(tunnel, &routes[i]);
    }
}

static void *run(void *context)
{
    struct tunnel *tunnel = context;
    for (;; poll_once(tunnel)) {
        GArray *routes = mailbox_take(tunnel->new_routes);
        if (!routes)
            continue;
        g_array_unref(tunnel->routes);
        tunnel->routes = routes;
        if (routes->len == 0)
            return NULL;
    }
}

struct tunnel *tunnel_open(const struct zk_source *source, const struct settings *settings,
                           zk_notice_fn on_notice, void *context, GError **error)
{
    struct tls_process process;
    struct tls_news first;
    if (!tls_process_init(&process, settings, &first, error)) {
        tls_process_clear(&process);
        return NULL;
    }
    struct tunnel *tunnel = g_new(struct tunnel, 1);
    *tunnel = (struct tunnel){
        .source = source,
        .on_notice = on_notice,
        .context = context,
        .new_routes = mailbox_new((GDestroyNotify)g_array_unref),
        .process = process,
        .routes = routes_new(),
        .refusals = g_new0(struct server_refusal, source->hosts->len),
        .expires = first.expires,
    };
    pthread_mutex_init(&tunnel->lock, NULL);
    thread_start(&tunnel->thread, "tls", run, tunnel);
    return tunnel;
}

void tunnel_close(struct tunnel *tunnel)
{
    mailbox_post(tunnel->new_routes, routes_new());
    pthread_join(tunnel->thread, NULL);
    tls_process_clear(&tunnel->process);
    for (guint i = 0; i < tunnel->source->hosts->len; i++) {
        g_free(tunnel->refusals[i].text);
        g_free(tunnel->refusals[i].logged);
    }
    pthread_mutex_destroy(&tunnel->lock);
    mailbox_free(tunnel->new_routes);
    g_array_unref(tunnel->routes);
    g_free(tunnel->refusals);
    g_free(tunnel->warning);
    g_free(tunnel);
}

GArray *tunnel_route(struct tunnel *tunnel, const GArray *addresses, GError **error)
{
    g_assert(addresses->len > 0);
    g_autoptr(GArray) routes = routes_new();
    g_autoptr(GArray) entrances = g_array_copy((GArray *)addresses);
    for (guint i = 0; i < entrances->len; i++) {
        struct zk_address *at = &g_array_index(entrances, struct zk_address, i);
        int port = 0;
        struct tunnel_route route = {
            .listener = port_listen(&port, error),
            .request = { .server = at->server,
                         .port = g_array_index(tunnel->source->ports, int, at->server),
                         .address = at->socket,
                         .address_length = at->length },
        };
        if (route.listener < 0)
            return NULL;
        g_strlcpy(route.request.host, tunnel->source->hosts->pdata[at->server],
                  sizeof route.request.host);
        g_array_append_val(routes, route);
        at->length = sizeof at->socket;
        getsockname(route.listener, (struct sockaddr *)&at->socket, &at->length);
    }
    mailbox_post(tunnel->new_routes, g_steal_pointer(&routes));
    return g_steal_pointer(&entrances);
}

struct zk_tls tunnel_describe(struct tunnel *tunnel)
{
    pthread_mutex_lock(&tunnel->lock);
    struct zk_tls tls = { .is_on = true,
                          .expires = tunnel->expires,
                          .server_expires = tunnel->server_expires,
                          .warning = g_strdup(tunnel->warning),
                          .is_refused_by_all = true };
    for (guint i = 0; i < tunnel->source->hosts->len; i++) {
        if (!tls.refusal)
            tls.refusal = g_strdup(tunnel->refusals[i].text);
        tls.is_refused_by_all &= tunnel->refusals[i].count >= REFUSALS_TO_GIVE_UP;
    }
    pthread_mutex_unlock(&tunnel->lock);
    return tls;
}

bool zk_check_tls(const struct settings *settings, GError **error)
{
    if (!settings_use_tls(settings))
        return true;
    struct tls_process process;
    struct tls_news first;
    bool ok = tls_process_init(&process, settings, &first, error);
    tls_process_clear(&process);
    return ok;
}
