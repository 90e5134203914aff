/* A probe that answers a worker's HTTP checks itself, and so knows when their result changes. */
#include "probe.h"

#include <netinet/in.h>
#include <sys/inotify.h>
#include <sys/socket.h>
#include <unistd.h>

struct server {
    int listener;
    int inotify;
};

static struct server *start_server(const char *port, const char *endpoints)
{
    const struct sockaddr_in address = {
        .sin_family = AF_INET,
        .sin_port = htons((uint16_t)g_ascii_strtoull(port, NULL, 10)),
        .sin_addr = { htonl(INADDR_LOOPBACK) },
    };
    struct server *server = g_new(struct server, 1);
    server->inotify = inotify_init1(IN_CLOEXEC);
    if (server->inotify < 0 || inotify_add_watch(server->inotify, endpoints, IN_CLOSE_WRITE) < 0)
        err(EXIT_FAILURE, "cannot watch %s", endpoints);
    server->listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    /* Without SO_REUSEADDR, closed connections would keep the slot's next worker from binding. */
    if (server->listener < 0 ||
        setsockopt(server->listener, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) != 0 ||
        bind(server->listener, (const struct sockaddr *)&address, sizeof address) != 0 ||
        listen(server->listener, 1) != 0)
        err(EXIT_FAILURE, "cannot listen on port %s", port);
    return server;
}

/* Returns the time just before the answer was sent. */
static nsec answer_check(const struct server *server, bool passes)
{
    const char *answer = passes ? "HTTP/1.0 200 OK\r\n\r\n" : "HTTP/1.0 500 Error\r\n\r\n";
    char request[4096];
    int client = accept4(server->listener, NULL, NULL, SOCK_CLOEXEC);
    if (client < 0 || read(client, request, sizeof request) <= 0)
        err(EXIT_FAILURE, "cannot take a check");
    nsec now = nsec_now();
    if (write(client, answer, strlen(answer)) < 0 || close(client) != 0)
        err(EXIT_FAILURE, "cannot answer a check");
    return now;
}

/* Even runs list the worker, and odd runs delist it. Between runs, a check waits for its answer. */
static nsec run_check(struct probe *probe)
{
    const char *endpoints = probe->words[1];
    if (!probe->state)
        probe->state = start_server(probe->words[0], endpoints);
    const struct server *server = probe->state;
    bool passes = probe->runs % 2 == 0;
    /* The first miss changes nothing. */
    if (!passes)
        answer_check(server, false);
    nsec began = answer_check(server, passes);

    struct inotify_event event;
    g_autofree char *listed = NULL;
    if (read(server->inotify, &event, sizeof event) < 0 ||
        !g_file_get_contents(endpoints, &listed, NULL, NULL))
        errx(EXIT_FAILURE, "cannot hear of %s, or read it", endpoints);
    nsec time = nsec_now() - began;
    if ((*listed != '\0') != passes)
        errx(EXIT_FAILURE, "the event on %s came before its change", endpoints);
    return time;
}

const struct probe_kind check_probes[] = {
    { "check", "PORT ENDPOINTS", run_check },
    { 0 },
};
