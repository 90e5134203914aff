#include "java.h"

#include "topofs/base/process.h"

const char *const java_stand_in_keys[] = { "nimbus.seeds", "nimbus.thrift.port",
                                           "nimbus.thrift.transport",
                                           "nimbus.thrift.client.use.tls", NULL };

static bool has_client(const char *storm_home)
{
    g_autofree char *folder = g_build_filename(storm_home, "lib-worker", NULL);
    g_autoptr(GDir) jars = g_dir_open(folder, 0, NULL);
    const char *name = NULL;
    while (jars && (name = g_dir_read_name(jars)) && !g_str_has_prefix(name, "storm-client"))
        continue;
    return name;
}

bool java_check_storm_home(const char *storm_home, GError **error)
{
    return has_client(storm_home) ||
           fail(error, FAULT_INVALID,
                "storm-home: %s has no lib-worker/storm-client-*.jar: name the folder that Storm "
                "is installed in",
                storm_home);
}

static char *find_java(GError **error)
{
    const char *home = g_getenv("JAVA_HOME");
    g_autofree char *wanted =
        home && *home ? g_build_filename(home, "bin/java", NULL) : g_strdup("java");
    char *java = g_find_program_in_path(wanted);
    if (!java)
        fail(error, FAULT_UNSUPPORTED,
             "this host has no %s: install Java, or start the mount with JAVA_HOME", wanted);
    return java;
}

/*
 * These go in storm.options, which wins over storm.yaml and over whatever main sets. So a main that
 * names the real Nimbus itself still comes to the stand-in.
 */
static char *stand_in_options(int port)
{
    const char *const *keys = java_stand_in_keys;
    return g_strdup_printf("-Dstorm.options=%s=[\"127.0.0.1\"],%s=%d,"
                           "%s=org.apache.storm.security.auth.SimpleTransportPlugin,%s=false",
                           keys[0], keys[1], port, keys[2], keys[3]);
}

static void add_taken(GStrvBuilder *words, char *word)
{
    g_strv_builder_add(words, word);
    g_free(word);
}

static char **command_line(const char *java, const struct java_launch *launch)
{
    const char *home = launch->storm_home;
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    /* A main runs for a second or two, so these make the JVM start sooner. */
    g_strv_builder_add_many(words, java, "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC",
                            "-XX:-UsePerfData", "-cp", NULL);
    add_taken(words, g_strdup_printf("%s/*:%s/lib-worker/*:%s/extlib/*:%s:%s/conf", home, home,
                                     home, launch->jar, home));
    add_taken(words, g_strconcat("-Dstorm.home=", home, NULL));
    add_taken(words, g_strconcat("-Dstorm.log.dir=", launch->folder, NULL));
    add_taken(words, g_strconcat("-Dstorm.jar=", launch->jar, NULL));
    add_taken(words, stand_in_options(launch->stand_in_port));
    g_strv_builder_add(words, launch->spec->main);
    g_strv_builder_addv(words, (const char **)launch->spec->args);
    return g_strv_builder_end(words);
}

/* The mount's own variables may hold secrets, or name its Kerberos ticket. */
static char **environment_for(const struct java_launch *launch)
{
    const struct account *account = launch->account;
    const char *const variables[][2] = {
        { "PATH", g_getenv("PATH") },
        { "JAVA_HOME", g_getenv("JAVA_HOME") },
        { "HOME", account->home ? account->home : launch->folder },
        { "USER", account->name },
        { "LOGNAME", account->name },
        { "LANG", "C.UTF-8" },
    };
    char **environment = g_new0(char *, 1);
    for (size_t i = 0; i < G_N_ELEMENTS(variables); i++) {
        if (variables[i][1])
            environment = g_environ_setenv(environment, variables[i][0], variables[i][1], true);
    }
    return environment;
}

pid_t java_start_main(const struct java_launch *launch, GError **error)
{
    g_autofree char *java = find_java(error);
    if (!java)
        return -1;
    g_auto(GStrv) argv = command_line(java, launch);
    g_auto(GStrv) environment = environment_for(launch);
    const struct spawn spawn = { .program = java,
                                 .argv = argv,
                                 .output = launch->output,
                                 .dies_with_caller = true,
                                 .environment = environment,
                                 .account = launch->account,
                                 .folder = launch->folder };
    return process_spawn(&spawn, error);
}
