#include "server.h"

#include "topofs/base/ports.h"

#include "topofs/base/files.h"

#include <poll.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define SERVER_JAR "/usr/share/java/zookeeper.jar"
#define SERVER_CLASS "org.apache.zookeeper.server.ZooKeeperServerMain"
#define PURGE_CLASS "org.apache.zookeeper.server.PurgeTxnLog"
#define CONFIGURATION "zoo.cfg"
#define SERVING "Zookeeper version"
#define REPLY_TIMEOUT (SECOND / 5)
#define INSTALL_ADVICE "run `sudo apt install %s`, or name a ZooKeeper as SOURCE"

enum {
    SECRET_BYTES = 24,
    LOG_HEADER_BYTES = 16,
};

static bool is_ready_for(int fd, short events)
{
    return poll(&(struct pollfd){ .fd = fd, .events = events }, 1, REPLY_TIMEOUT) > 0;
}

bool server_answers(int port)
{
    AUTO_CLOSE int fd = port_connect(port);
    char text[sizeof SERVING] = "";
    return fd >= 0 && is_ready_for(fd, POLLOUT) &&
           send(fd, "srvr", strlen("srvr"), MSG_NOSIGNAL) > 0 && is_ready_for(fd, POLLIN) &&
           recv(fd, text, strlen(SERVING), 0) > 0 && strcmp(text, SERVING) == 0;
}

/* Java reads its properties as Latin-1, with backslashes as escapes. */
static void append_property_text(GString *out, const char *text)
{
    g_autofree gunichar2 *units = g_utf8_to_utf16(text, -1, NULL, NULL, NULL);
    for (const gunichar2 *unit = units; unit && *unit; unit++) {
        if (*unit < 0x80 && g_ascii_isgraph(*unit) && *unit != '\\')
            g_string_append_c(out, (char)*unit);
        else
            g_string_append_printf(out, "\\u%04x", *unit);
    }
}

static bool write_configuration(const char *path, const char *folder, int port,
                                msec session_timeout, GError **error)
{
    if (!g_utf8_validate(folder, -1, NULL))
        return fail(error, FAULT_INVALID, "Java needs a state-dir whose name is UTF-8");
    g_autoptr(GString) text = g_string_new("dataDir=");
    append_property_text(text, folder);
    g_string_append_printf(text,
                           "/data\n"
                           "clientPortAddress=127.0.0.1\n"
                           "clientPort=%d\n"
                           "tickTime=500\n"
                           "maxSessionTimeout=%d\n"
                           "maxClientCnxns=0\n"
                           "admin.enableServer=false\n"
                           "4lw.commands.whitelist=srvr\n"
                           "preAllocSize=4096\n"
                           "snapCount=20000\n"
                           "snapSizeLimitInKb=16384\n",
                           port, (int)CLAMP(session_timeout, 10 * SECOND, DAY));
    return files_replace(path, text->str, 0600, false, error);
}

/* `arguments` ends with NULL. */
static GPtrArray *java_command(const char *java, const char *const *arguments)
{
    static const char class_path[] = SERVER_JAR ":/usr/share/java/slf4j-simple.jar";
    const char *const words[] = {
        java,
        "-Xms32m",
        "-Xmx2g", /* ZooKeeper caches its last 500 commits, and each may be near 1 MB */
        "-XX:+UseSerialGC",
        "-XX:TieredStopAtLevel=1",
        "-XX:+ExitOnOutOfMemoryError",
        "-XX:-UsePerfData", /* or each kill leaves a file in /tmp */
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
        /* ZooKeeper logs a stack trace each time that server_answers asks too early. */
        "-Dorg.slf4j.simpleLogger.log.org.apache.zookeeper.server.ServerCnxn=off",
        "-cp",
        class_path,
    };
    GPtrArray *argv = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        g_ptr_array_add(argv, g_strdup(words[i]));
    for (; *arguments; arguments++)
        g_ptr_array_add(argv, g_strdup(*arguments));
    return argv;
}

GPtrArray *server_command(const char *folder, GError **error)
{
    g_autofree char *java = g_find_program_in_path("java");
    g_autofree char *configuration = g_build_filename(folder, CONFIGURATION, NULL);
    if (!java || access(SERVER_JAR, R_OK) != 0) {
        fail(error, FAULT_NOT_FOUND, "a private cluster needs %s: " INSTALL_ADVICE,
             java ? "ZooKeeper (" SERVER_JAR ")" : "Java, and there is no java on PATH",
             java ? "zookeeper" : "default-jre-headless zookeeper");
        return NULL;
    }
    return java_command(java, (const char *[]){ SERVER_CLASS, configuration, NULL });
}

GPtrArray *server_purge_command(const char *java, const char *folder)
{
    g_autofree char *data = g_build_filename(folder, "data", NULL);
    return java_command(java, (const char *[]){ PURGE_CLASS, data, "-n", NULL });
}

static char *data_folder(const char *folder)
{
    return g_build_filename(folder, "data", "version-2", NULL);
}

/*
 * A full disk can leave a transaction log without a whole header. It has no transaction in it, but
 * ZooKeeper would never start again.
 */
static void remove_truncated_logs(const char *folder)
{
    g_autofree char *data = data_folder(folder);
    g_autoptr(GDir) files = g_dir_open(data, 0, NULL);
    for (const char *name; files && (name = g_dir_read_name(files));) {
        g_autofree char *path = g_build_filename(data, name, NULL);
        struct stat log;
        if (g_str_has_prefix(name, "log.") && stat(path, &log) == 0 &&
            log.st_size < LOG_HEADER_BYTES)
            unlink(path);
    }
}

bool server_prepare(const char *folder, int port, msec session_timeout, GError **error)
{
    remove_truncated_logs(folder);
    g_autofree char *configuration = g_build_filename(folder, CONFIGURATION, NULL);
    return write_configuration(configuration, folder, port, session_timeout, error);
}

int server_count_snapshots(const char *folder)
{
    g_autofree char *path = data_folder(folder);
    g_autoptr(GDir) files = g_dir_open(path, 0, NULL);
    int count = 0;
    for (const char *name; files && (name = g_dir_read_name(files));)
        count += g_str_has_prefix(name, "snapshot.");
    return count;
}

char *server_secret_file(const char *folder, GError **error)
{
    g_autofree char *path = g_build_filename(folder, "secret", NULL);
    if (access(path, F_OK) == 0)
        return g_steal_pointer(&path);

    guchar bytes[SECRET_BYTES];
    if (getrandom(bytes, sizeof bytes, 0) != sizeof bytes) {
        fail_errno(error, "cannot make a secret");
        return NULL;
    }
    g_autofree char *password = g_base64_encode(bytes, sizeof bytes);
    g_autofree char *text = g_strconcat("topofs:", password, "\n", NULL);
    return files_replace(path, text, 0600, true, error) ? g_steal_pointer(&path) : NULL;
}
