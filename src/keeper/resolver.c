#include "resolver.h"

#include "topofs/model/endpoint.h"

#include <errno.h>
#include <netdb.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {
    LOOKUP_TIMEOUT_SECONDS = 60
};

static struct address_list look_up(const struct resolver *resolver, int flags)
{
    struct address_list found = { 0 };
    g_autofree char *port = g_strdup_printf("%d", resolver->port);
    const struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = flags };
    struct addrinfo *first = NULL;
    int code = getaddrinfo(resolver->host, port, &hints, &first);
    if (code != 0) {
        g_strlcpy(found.failure, code == EAI_SYSTEM ? g_strerror(errno) : gai_strerror(code),
                  sizeof found.failure);
        return found;
    }
    for (const struct addrinfo *each = first; each; each = each->ai_next) {
        if (found.count < RESOLVER_MOST_ADDRESSES && each->ai_addrlen <= sizeof found.list[0])
            memcpy(&found.list[found.count++], each->ai_addr, each->ai_addrlen);
    }
    freeaddrinfo(first);
    return found;
}

static void look_up_in_child(const void *resolver, int socket)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    alarm(LOOKUP_TIMEOUT_SECONDS);
    struct address_list found = look_up(resolver, 0);
    send(socket, &found, sizeof found, MSG_NOSIGNAL);
}

void resolver_init(struct resolver *resolver, const char *host, int port)
{
    *resolver = (struct resolver){
        .host = g_strdup(host), .port = port, .lookup = CHILD_TASK_NONE, .asked_at = UNKNOWN
    };
    struct address_list found = look_up(resolver, AI_NUMERICHOST);
    resolver->is_numeric = found.count > 0;
    if (resolver->is_numeric)
        resolver->addresses = found;
}

void resolver_cancel(struct resolver *resolver)
{
    if (resolver->lookup.pid == 0)
        return;
    kill(resolver->lookup.pid, SIGKILL);
    child_task_hang_up(&resolver->lookup);
    resolver->lookup = CHILD_TASK_NONE;
    resolver->asked_at = UNKNOWN;
}

void resolver_clear(struct resolver *resolver)
{
    resolver_cancel(resolver);
    g_clear_pointer(&resolver->host, g_free);
}

static void note_failure(struct resolver *resolver, const char *cause)
{
    g_strlcpy(resolver->addresses.failure, cause, sizeof resolver->addresses.failure);
}

void resolver_refresh(struct resolver *resolver, msec age)
{
    msec now = clock_steady();
    bool is_fresh = resolver->asked_at != UNKNOWN && now - resolver->asked_at < age;
    if (resolver->is_numeric || resolver->lookup.pid || is_fresh)
        return;
    resolver->asked_at = now;
    g_autoptr(GError) error = NULL;
    if (!child_task_start(&resolver->lookup, "topofs-lookup", look_up_in_child, resolver, &error))
        note_failure(resolver, error->message);
}

bool resolver_collect(struct resolver *resolver, pid_t child)
{
    if (child != resolver->lookup.pid)
        return false;
    struct address_list found;
    if (!child_task_collect(&resolver->lookup, &found, sizeof found))
        note_failure(resolver, "the look-up did not end");
    else if (found.count == 0)
        note_failure(resolver, found.failure);
    else
        resolver->addresses = found;
    return true;
}

GString *resolver_endpoint(const struct resolver *resolver)
{
    GString *line = g_string_new(NULL);
    endpoint_append(line, resolver->host, resolver->port);
    return g_string_truncate(line, line->len - 1);
}

char *resolver_describe(const struct resolver *resolver)
{
    GString *text = resolver_endpoint(resolver);
    int count = resolver->is_numeric ? 0 : resolver->addresses.count;
    for (int i = 0; i < count; i++) {
        const union socket_address *address = &resolver->addresses.list[i];
        char number[NI_MAXHOST] = "";
        getnameinfo(&address->any, sizeof *address, number, sizeof number, NULL, 0, NI_NUMERICHOST);
        g_string_append_printf(text, "%s%s%s", i ? ", " : " (", number, i + 1 < count ? "" : ")");
    }
    return g_string_free(text, false);
}
