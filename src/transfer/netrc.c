#include "netrc.h"

#include "topofs/base/text.h"

#define SPACES " \t\r\n"

struct netrc_scanner {
    const char *next;
    int line;
};

void netrc_entry_clear(struct netrc_entry *credentials)
{
    g_clear_pointer(&credentials->login, g_free);
    g_clear_pointer(&credentials->password, g_free);
}

static void skip_spaces(struct netrc_scanner *scanner)
{
    for (; *scanner->next && strchr(SPACES, *scanner->next); scanner->next++)
        scanner->line += *scanner->next == '\n';
}

static char unescape(char letter)
{
    static const char letters[] = "nrt";
    const char *found = strchr(letters, letter);
    return found ? "\n\r\t"[found - letters] : letter;
}

/* A word, or a text in double quotes with curl's escapes. NULL at the end, or for an open quote. */
static char *read_word(struct netrc_scanner *scanner)
{
    skip_spaces(scanner);
    const char *at = scanner->next;
    if (*at != '"') {
        scanner->next += strcspn(at, SPACES);
        return *at ? g_strndup(at, (size_t)(scanner->next - at)) : NULL;
    }
    g_autoptr(GString) word = g_string_new(NULL);
    for (at++; *at != '"'; at++) {
        if (!*at || *at == '\n')
            return NULL;
        g_string_append_c(word, *at == '\\' && at[1] ? unescape(*++at) : *at);
    }
    scanner->next = at + 1;
    return g_strdup(word->str);
}

static bool skip_to_keyword(struct netrc_scanner *scanner)
{
    for (skip_spaces(scanner); *scanner->next == '#'; skip_spaces(scanner))
        scanner->next = strchrnul(scanner->next, '\n');
    return *scanner->next;
}

/* A macro, which only ftp uses, ends at a blank line. */
static void skip_macro(struct netrc_scanner *scanner)
{
    for (int line = scanner->line; *scanner->next && scanner->line - line < 2;) {
        scanner->next = strchrnul(scanner->next, '\n');
        line = scanner->line;
        skip_spaces(scanner);
    }
}

static bool read_entries(struct netrc_scanner *scanner, const char *host, struct netrc_entry *found)
{
    enum {
        DEFAULT,
        MACHINE,
        LOGIN,
        PASSWORD,
        ACCOUNT,
        MACDEF
    };
    static const char *const keywords[] = { "default",  "machine", "login",
                                            "password", "account", "macdef" };
    bool is_ours = false;
    while (skip_to_keyword(scanner)) {
        g_autofree char *word = read_word(scanner);
        int keyword = word ? text_find(word, TEXT_TABLE(keywords)) : -1;
        g_autofree char *value = keyword > DEFAULT ? read_word(scanner) : NULL;
        if (keyword != DEFAULT && !value)
            return false;
        if (keyword == DEFAULT || keyword == MACHINE)
            is_ours =
                value && !found->login && !found->password && g_ascii_strcasecmp(value, host) == 0;
        else if (keyword == MACDEF)
            skip_macro(scanner);
        else if (is_ours && keyword == LOGIN && !found->login)
            found->login = g_steal_pointer(&value);
        else if (is_ours && keyword == PASSWORD && !found->password)
            found->password = g_steal_pointer(&value);
    }
    return true;
}

bool netrc_find(const char *text, size_t length, const char *host, struct netrc_entry *found,
                GError **error)
{
    if (memchr(text, '\0', length))
        return fail(error, FAULT_INVALID, "it is not plain text: save it as UTF-8");
    size_t mark = text_mark_length(text, length);
    g_autofree char *copy = g_strndup(text + mark, length - mark);
    struct netrc_scanner scanner = { .next = copy, .line = 1 };
    if (!read_entries(&scanner, host, found)) {
        netrc_entry_clear(found);
        return fail(error, FAULT_INVALID,
                    "line %d: write machine HOST login USER password PASSWORD, with double quotes "
                    "around a word that has spaces",
                    scanner.line);
    }
    if (!found->login != !found->password)
        *(found->login ? &found->password : &found->login) = g_strdup("");
    return true;
}
