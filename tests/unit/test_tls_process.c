/* A daemon's side of its topofs-tls, with a socket in place of the program. */
#include "../../src/zk/tls_process.h"

#include <unistd.h>

/* The program may die between the daemon's poll and its send. */
static void test_a_send_does_not_hide_a_death(void)
{
    int ends[2];
    g_assert_no_errno(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends));
    close(ends[1]);
    struct tls_process process = { .program = -1, .pidfd = -1, .socket = ends[0] };

    g_autoptr(GError) error = NULL;
    tls_process_send(&process, &(struct tls_request){ 0 }, STDOUT_FILENO, &error);
    g_assert_no_error(error);
    g_assert_cmpint(process.socket, ==, ends[0]);
    g_assert_false(tls_process_receive(&process, &(struct tls_news){ 0 }));
    g_assert_cmpint(process.socket, ==, -1);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/tls-process/death-before-send", test_a_send_does_not_hide_a_death);
    return g_test_run();
}
