#include "conf.h"

#include "topofs/base/text.h"

#include <jansson.h>

#define KRYO_REGISTER "topology.kryo.register"
#define WORKERS "topology.workers"
#define SPACES " \t\r\n"

static int compare_keys(const void *a, const void *b, G_GNUC_UNUSED void *context)
{
    return strcmp(a, b);
}

static bool take_character(const char **at, char wanted)
{
    *at += strspn(*at, SPACES);
    bool is_there = **at == wanted;
    *at += is_there;
    return is_there;
}

/* Parses the value at `*at`, and moves past it. Returns NULL if there is none. */
static json_t *take_value(const char **at)
{
    json_error_t end;
    json_t *value = json_loads(
        *at, JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL,
        &end);
    *at += value ? end.position : 0;
    return value;
}

static bool take_member(const char **at, GTree *members)
{
    json_auto_t *key = take_value(at);
    if (!json_is_string(key) || !take_character(at, ':'))
        return false;
    const char *start = *at += strspn(*at, SPACES);
    json_auto_t *value = take_value(at);
    if (value)
        g_tree_replace(members, g_strdup(json_string_value(key)),
                       g_strndup(start, (size_t)(*at - start)));
    return value;
}

/*
 * Returns each value's text as Java wrote it, by key. Written again, 0.05 would get 17 digits, and
 * Storm would then read it as a BigDecimal where its code expects a Double.
 */
static GTree *members_parse(const char *conf, GError **error)
{
    g_autoptr(GTree) members = g_tree_new_full(compare_keys, NULL, g_free, g_free);
    const char *at = conf;
    bool is_sound = take_character(&at, '{');
    for (bool is_first = true; is_sound && !take_character(&at, '}'); is_first = false)
        is_sound = (is_first || take_character(&at, ',')) && take_member(&at, members);
    if (is_sound)
        return g_steal_pointer(&members);
    fail(error, FAULT_INVALID, "its configuration is no JSON object: see byte %td", at - conf);
    return NULL;
}

static void append_json(GString *out, const json_t *value, size_t style)
{
    char *text = json_dumps(value, style | JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
    /* Jansson leaves this one control character as it is. */
    g_autoptr(GString) escaped = g_string_new(text);
    g_string_replace(escaped, "\x7f", "\\u007F", 0);
    g_string_append(out, escaped->str);
    free(text);
}

static char *members_format(GTree *members)
{
    GString *out = g_string_new("{");
    for (GTreeNode *node = g_tree_node_first(members); node; node = g_tree_node_next(node)) {
        json_auto_t *key = json_string(g_tree_node_key(node));
        g_string_append(out, out->len > 1 ? "," : "");
        append_json(out, key, 0);
        g_string_append_printf(out, ":%s", (const char *)g_tree_node_value(node));
    }
    return g_string_free(g_string_append_c(out, '}'), false);
}

char *storm_conf_describe(const char *conf, GError **error)
{
    g_autoptr(GTree) members = members_parse(conf, error);
    if (!members)
        return NULL;
    GString *out = g_string_new(NULL);
    for (GTreeNode *node = g_tree_node_first(members); node; node = g_tree_node_next(node)) {
        const char *written = g_tree_node_value(node);
        text_append_escaped(out, g_tree_node_key(node));
        g_string_append_c(out, ' ');
        /* Java writes each "/" as "\/", which grep would not find. */
        json_auto_t *value = strchr("\"[{", written[0])
                                 ? json_loads(written, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL)
                                 : NULL;
        if (value)
            append_json(out, value, JSON_SORT_KEYS | JSON_REAL_PRECISION(15));
        else
            text_append_escaped(out, written);
        g_string_append_c(out, '\n');
    }
    return g_string_free(out, false);
}

char *storm_conf_without(const char *conf, const char *const *keys, GError **error)
{
    g_autoptr(GTree) members = members_parse(conf, error);
    for (; members && *keys; keys++)
        g_tree_remove(members, *keys);
    return members ? members_format(members) : NULL;
}

/* Nimbus stores a map from class to serialiser. A submit takes a list of classes and of such maps.
 */
static void list_kryo_classes(GTree *members)
{
    const char *stored = g_tree_lookup(members, KRYO_REGISTER);
    json_auto_t *map = stored ? json_loads(stored, 0, NULL) : NULL;
    if (!json_is_object(map))
        return;
    json_auto_t *list = json_array();
    const char *class = NULL;
    json_t *serialiser = NULL;
    json_object_foreach(map, class, serialiser) json_array_append_new(
        list, json_is_null(serialiser) ? json_string(class) : json_pack("{sO}", class, serialiser));
    GString *text = g_string_new(NULL);
    append_json(text, list, JSON_COMPACT);
    g_tree_replace(members, g_strdup(KRYO_REGISTER), g_string_free(text, false));
}

char *storm_conf_with(const char *conf, const char *key, const char *text, GError **error)
{
    g_autoptr(GTree) members = members_parse(conf, error);
    if (!members)
        return NULL;
    g_tree_replace(members, g_strdup(key), g_strdup_printf("\"%s\"", text));
    return members_format(members);
}

char *storm_conf_for_submit(const char *conf, int workers, bool is_exact, GError **error)
{
    g_autoptr(GTree) members = members_parse(conf, error);
    if (!members)
        return NULL;
    list_kryo_classes(members);
    const char *stored = g_tree_lookup(members, WORKERS);
    if (workers > (is_exact || !stored ? 0 : g_ascii_strtoll(stored, NULL, 10)))
        g_tree_replace(members, g_strdup(WORKERS), g_strdup_printf("%d", workers));
    return members_format(members);
}
