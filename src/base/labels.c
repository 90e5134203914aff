#include "topofs/base/labels.h"

#include "topofs/base/inifile.h"
#include "topofs/base/limits.h"
#include "topofs/base/text.h"

/* Part of a longer text. Matching allocates nothing, since it runs for every host. */
struct span {
    const char *text;
    size_t length;
};

static struct span span_of(const char *text)
{
    return (struct span){ text ? text : "", text ? strlen(text) : 0 };
}

static bool span_equal(struct span a, struct span b)
{
    return a.length == b.length && memcmp(a.text, b.text, a.length) == 0;
}

/* Returns what precedes the separator, and leaves what follows it in `rest`. */
static struct span cut(struct span *rest, char separator)
{
    const char *end = memchr(rest->text, separator, rest->length);
    struct span first = { rest->text, end ? (size_t)(end - rest->text) : rest->length };
    size_t used = first.length + (end != NULL);
    *rest = (struct span){ rest->text + used, rest->length - used };
    return first;
}

static bool find_value(const char *labels, struct span key, struct span *value)
{
    for (struct span rest = span_of(labels); rest.length > 0;) {
        *value = cut(&rest, ' ');
        if (span_equal(cut(value, '='), key))
            return true;
    }
    return false;
}

char *labels_value(const char *labels, const char *key)
{
    struct span value;
    return find_value(labels, span_of(key), &value) ? g_strndup(value.text, value.length) : NULL;
}

static bool has_either(const char *labels, struct span term)
{
    struct span value;
    bool is_pair = memchr(term.text, '=', term.length);
    if (is_pair && !find_value(labels, cut(&term, '='), &value))
        return false;
    while (term.length > 0) {
        struct span choice = cut(&term, ',');
        if (is_pair ? span_equal(choice, value) : find_value(labels, choice, &value))
            return true;
    }
    return false;
}

static struct span first_failure(const char *selector, const char *labels)
{
    for (struct span rest = span_of(selector); rest.length > 0;) {
        struct span term = cut(&rest, ' ');
        bool negates = term.length > 0 && term.text[0] == '!';
        if (has_either(labels, (struct span){ term.text + negates, term.length - negates }) ==
            negates)
            return term;
    }
    return (struct span){ 0 };
}

bool selector_matches(const char *selector, const char *labels)
{
    return !first_failure(selector, labels).text;
}

char *selector_failed_term(const char *selector, const char *labels)
{
    struct span term = first_failure(selector, labels);
    return g_strndup(term.text, term.length);
}

/* "Zone = a, b  ! gpu" becomes the words "zone=a,b" and "!gpu". */
static char **split_words(const char *text)
{
    g_autofree char *spaced = inifile_plain_spaces(text);
    g_autoptr(GString) out = g_string_new(NULL);
    bool follows_space = false;
    for (const char *at = spaced; *at; follows_space = g_ascii_isspace(*at), at++) {
        if (g_ascii_isspace(*at))
            continue;
        bool joins = out->len == 0 || strchr("=,!", out->str[out->len - 1]) || strchr("=,", *at) ||
                     g_str_has_prefix(at, "!=");
        if (follows_space && !joins)
            g_string_append_c(out, ' ');
        g_string_append_c(out, g_ascii_tolower(*at));
    }
    return g_strsplit(out->str, " ", 0);
}

static bool check_name(const char *name, const char *word, GError **error)
{
    return text_is_word(name, "-./", LIMIT_NAME) ||
           fail(error, FAULT_INVALID,
                "\"%s\" is not a label such as ssd or zone=a: each part is 1 to %d of "
                "A-Za-z0-9_-./",
                word, LIMIT_NAME);
}

static bool check_count(char **words, GError **error)
{
    return g_strv_length(words) <= LIMIT_LABELS ||
           fail(error, FAULT_TOO_BIG, "over the limit of %d labels", LIMIT_LABELS);
}

static bool check_label(const char *earlier, const char *word, GError **error)
{
    if (strchr(word, ','))
        return fail(error, FAULT_INVALID,
                    "\"%s\" has a comma: put spaces between labels, and give a key one value",
                    word);
    g_auto(GStrv) parts = g_strsplit(word, "=", 2);
    if (!check_name(parts[0], word, error) || (parts[1] && !check_name(parts[1], word, error)))
        return false;
    if (strcmp(parts[0], "id") == 0 || strcmp(parts[0], "arch") == 0)
        return fail(error, FAULT_INVALID, "every host has %s= already: leave it out", parts[0]);
    g_autofree char *repeated = labels_value(earlier, parts[0]);
    return !repeated || fail(error, FAULT_INVALID, "%s is given twice: keep one", parts[0]);
}

static void append_word(GString *out, const char *word)
{
    g_string_append_printf(out, "%s%s", out->len > 0 ? " " : "", word);
}

char *labels_parse(const char *text, GError **error)
{
    g_autoptr(GString) listed = g_string_new(text_same_keyword(text, "none") ? NULL : text);
    g_string_replace(listed, ", ", " ", 0);
    g_auto(GStrv) words = split_words(listed->str);
    g_autoptr(GString) labels = g_string_new(NULL);
    if (!check_count(words, error))
        return NULL;
    for (char **word = words; *word; word++) {
        if (!check_label(labels->str, *word, error))
            return NULL;
        append_word(labels, *word);
    }
    return g_strdup(labels->str);
}

char *labels_add_builtin(const char *labels, const char *id, const char *arch)
{
    g_autofree char *all = g_strdup_printf("%s id=%s arch=%s", labels ? labels : "", id, arch);
    return g_ascii_strdown(g_strchug(all), -1);
}

char *labels_parse_key(const char *text, GError **error)
{
    if (text_is_word(text, "-./", LIMIT_NAME))
        return g_ascii_strdown(text, -1);
    fail(error, FAULT_INVALID, "\"%s\" is not one label's key, such as zone for zone=a", text);
    return NULL;
}

/* Also takes "zone==a" and "zone!=a". */
static char *standard_term(const char *word)
{
    GString *term = g_string_new(word);
    g_string_replace(term, "==", "=", 1);
    if (g_string_replace(term, "!=", "=", 1) > 0)
        g_string_prepend_c(term, '!');
    return g_string_free(term, false);
}

static bool check_term(const char *term, const char *word, GError **error)
{
    const char *body = term + (term[0] == '!');
    const char *comma = strchr(body, ',');
    if (comma && strpbrk(comma, "=!"))
        return fail(error, FAULT_INVALID,
                    "in \"%s\" a comma means either, as in zone=a,b: put a space between terms "
                    "that must all hold",
                    word);
    const char *equals = strchr(body, '=');
    g_autofree char *key = equals ? g_strndup(body, (size_t)(equals - body)) : NULL;
    g_auto(GStrv) choices = g_strsplit(equals ? equals + 1 : body, ",", 0);
    if (!choices[0])
        return check_name("", word, error);
    if (key && !check_name(key, word, error))
        return false;
    for (char **choice = choices; *choice; choice++) {
        if (!check_name(*choice, word, error))
            return false;
    }
    return true;
}

static bool check_can_hold_with(const char *earlier, const char *term, GError **error)
{
    bool negates = term[0] == '!';
    size_t key = strcspn(term, "=");
    if (!negates && term[key] && strncmp(earlier, term, key + 1) == 0 && strcmp(earlier, term) != 0)
        return fail(error, FAULT_INVALID,
                    "a host has one %.*s, and all terms must hold: for either, write %s,%s",
                    (int)key, term, earlier, term + key + 1);
    if (negates != (earlier[0] == '!') && strcmp(term + negates, earlier + !negates) == 0)
        return fail(error, FAULT_INVALID, "no host matches both %s and %s: remove one", earlier,
                    term);
    return true;
}

char *selector_parse(const char *text, GError **error)
{
    g_auto(GStrv) terms = split_words(text);
    if (!check_count(terms, error))
        return NULL;
    for (char **term = terms; *term; term++) {
        g_autofree char *word = *term;
        *term = standard_term(word);
        if (!check_term(*term, word, error))
            return NULL;
        for (char **earlier = terms; earlier < term; earlier++) {
            if (!check_can_hold_with(*earlier, *term, error))
                return NULL;
        }
    }
    return g_strjoinv(" ", terms);
}
