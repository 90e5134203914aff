#include "topofs/spec/named_ports.h"

#include "topofs/base/inifile.h"
#include "topofs/base/text.h"
#include "topofs/spec/spec.h"

static bool check_name(const GPtrArray *earlier, const char *name, GError **error)
{
    if (!component_name_is_valid(name) || g_ascii_isdigit(name[0]))
        return fail(error, FAULT_INVALID,
                    "\"%s\" is not a port's name such as admin: use 1 to %d of A-Za-z0-9_, and no "
                    "digit first. topofs picks the number",
                    name, LIMIT_COMPONENT_NAME);
    if (g_ptr_array_find_with_equal_func((GPtrArray *)earlier, name, g_str_equal, NULL))
        return fail(error, FAULT_INVALID, "%s is given twice: keep one", name);
    return earlier->len < LIMIT_NAMED_PORTS ||
           fail(error, FAULT_TOO_BIG, "over the limit of %d ports", LIMIT_NAMED_PORTS);
}

bool port_names_parse(const char *text, void *field, GError **error)
{
    g_autofree char *spaced = inifile_plain_spaces(text);
    g_auto(GStrv) words = g_strsplit_set(spaced, " \t,", 0);
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (char **word = words; *word && !text_same_keyword(text, "none"); word++) {
        if (**word && !check_name(names, *word, error))
            return false;
        if (**word)
            g_ptr_array_add(names, *word);
    }
    g_ptr_array_add(names, NULL);
    *(char **)field = names->len > 1 ? g_strjoinv(" ", (char **)names->pdata) : NULL;
    return true;
}

bool port_names_are_valid(const char *names)
{
    g_autofree char *parsed = NULL;
    return port_names_parse(names, &parsed, NULL) && g_strcmp0(parsed, names) == 0;
}

int port_names_count(const char *names)
{
    int count = 0;
    for (const char *at = names; at; at = strchr(at + 1, ' '))
        count++;
    return count;
}

char *named_ports_format(const char *names, const struct port_numbers *numbers)
{
    g_assert(numbers->count == port_names_count(names));
    if (!names)
        return NULL;
    g_auto(GStrv) split = g_strsplit(names, " ", 0);
    GString *out = g_string_new(NULL);
    for (int i = 0; i < numbers->count; i++)
        g_string_append_printf(out, "%s%s:%d", i > 0 ? "," : "", split[i], numbers->at[i]);
    return g_string_free(out, false);
}

bool named_ports_are_valid(const char *ports)
{
    g_auto(GStrv) pairs = g_strsplit(ports, ",", 0);
    for (char **pair = pairs; *pair; pair++) {
        g_auto(GStrv) parts = g_strsplit(*pair, ":", 2);
        if (g_strv_length(parts) != 2 || !component_name_is_valid(parts[0]) ||
            !g_ascii_string_to_unsigned(parts[1], 10, 1, LIMIT_PORT, NULL, NULL))
            return false;
    }
    return pairs[0] && g_strv_length(pairs) <= LIMIT_NAMED_PORTS;
}

struct port_numbers named_ports_numbers(const char *ports)
{
    struct port_numbers numbers = { 0 };
    for (const char *at = ports; at && (at = strchr(at, ':')); at++) {
        g_assert(numbers.count < LIMIT_NAMED_PORTS);
        numbers.at[numbers.count++] = (int)g_ascii_strtoll(at + 1, NULL, 10);
    }
    return numbers;
}
