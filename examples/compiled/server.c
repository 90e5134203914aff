/* A web server that answers every request with its worker's number. */
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static int listen_on(const char *port)
{
    const struct sockaddr_in address = {
        .sin_family = AF_INET,
        .sin_port = htons((uint16_t)strtol(port, NULL, 10)),
        .sin_addr = { htonl(INADDR_LOOPBACK) },
    };
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (listener < 0 ||
        setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) != 0 ||
        bind(listener, (const struct sockaddr *)&address, sizeof address) != 0 ||
        listen(listener, SOMAXCONN) != 0)
        return -1;
    return listener;
}

/* Reads the request up to its blank line, answers, and closes the connection. */
static void serve(int client, const char *worker)
{
    FILE *request = fdopen(client, "r");
    if (!request) {
        close(client);
        return;
    }
    char line[1024];
    while (fgets(line, sizeof line, request) && strcmp(line, "\r\n") != 0)
        continue;
    dprintf(client, "HTTP/1.0 200 OK\r\nContent-Type: text/plain\r\n\r\nhello from worker %s\n",
            worker);
    (void)fclose(request);
}

int main(void)
{
    const char *port = getenv("TOPOFS_PORT");
    const char *worker = getenv("TOPOFS_WORKER");
    if (!port || !worker) {
        (void)fputs("TOPOFS_PORT and TOPOFS_WORKER are not set: run this as a worker\n", stderr);
        return EXIT_FAILURE;
    }
    int listener = listen_on(port);
    if (listener < 0) {
        perror("cannot listen");
        return EXIT_FAILURE;
    }
    (void)signal(SIGPIPE, SIG_IGN);
    for (;;) {
        int client = accept(listener, NULL, NULL);
        if (client >= 0)
            serve(client, worker);
    }
}
