/* Reads just enough of the shell's grammar to find the program in a simple command. */
#include "topofs/spec/shell.h"

#include <glib.h>
#include <stdbool.h>

/* Reserved words, and the built-in commands that are not programs too. */
static const char *const shell_words[] = {
    "!",      "{",        "case",     "for",     "if",      "until", "while", ".",
    ":",      "alias",    "bg",       "break",   "cd",      "eval",  "exec",  "command",
    "exit",   "continue", "export",   "fg",      "getopts", "hash",  "jobs",  "read",
    "return", "set",      "readonly", "shift",   "trap",    "times", "type",  "umask",
    "unset",  "ulimit",   "wait",     "unalias", "chdir",   "local", NULL,
};

/* The character that closes a quotation or substitution that opens at `at`, or 0 if none opens. */
static char closer_of(const char *at, char inside)
{
    if (at[0] == '$' && (at[1] == '(' || at[1] == '{'))
        return at[1] == '(' ? ')' : '}';
    if (at[0] == '(' && inside == ')')
        return ')';
    if (at[0] == '"' || at[0] == '`' || (at[0] == '\'' && inside != '"'))
        return at[0];
    return 0;
}

static bool is_long_redirection(const char *at)
{
    return (at[0] == '>' || at[0] == '<') && (at[1] == '&' || at[1] == '|');
}

/* Where the word ends; NULL if it meets an operator or leaves a quote open. */
static const char *word_end(const char *word)
{
    g_autoptr(GString) closers = g_string_new(NULL);
    const char *at = word;
    for (; *at && (closers->len > 0 || (*at != ' ' && *at != '\t')); at++) {
        char inside = closers->str[closers->len > 0 ? closers->len - 1 : 0];
        char closer = closer_of(at, inside);
        if (*at == inside) {
            g_string_truncate(closers, closers->len - 1);
        } else if (inside == '\'') {
            continue;
        } else if ((*at == '\\' && at[1]) || (!inside && is_long_redirection(at))) {
            at++;
        } else if (closer) {
            g_string_append_c(closers, closer);
            at += *at == '$';
        } else if (!inside && strchr(";&|()\n", *at)) {
            return NULL;
        }
    }
    return closers->len == 0 ? at : NULL;
}

static bool is_assignment(const char *word)
{
    const char *at = word;
    while (g_ascii_isalnum(*at) || *at == '_')
        at++;
    return at > word && *at == '=' && !g_ascii_isdigit(*word);
}

static bool is_redirection(const char *word)
{
    const char *at = word + (g_ascii_isdigit(*word) ? 1 : 0);
    return *at == '<' || *at == '>';
}

/* Quotes do not hide a built-in command, and a redirection may follow with no space. */
static bool is_shell_word(const char *word, const char *end)
{
    g_autofree char *quoted = g_strndup(word, MIN((size_t)(end - word), strcspn(word, "<>")));
    g_autofree char *name = g_shell_unquote(quoted, NULL);
    return name && g_strv_contains(shell_words, name);
}

/* The word that names the program; NULL unless the command is simple and has one. */
static const char *find_program(const char *command)
{
    const char *program = NULL;
    bool is_target = false; /* of the redirection before it */
    for (const char *word = command + strspn(command, " \t"); *word && *word != '#';) {
        const char *end = word_end(word);
        if (!end)
            return NULL;
        if (!program && !is_target && !is_redirection(word) && !is_assignment(word)) {
            if (is_shell_word(word, end))
                return NULL;
            program = word;
        }
        is_target = strchr("<>&|", end[-1]) && (end - word < 2 || end[-2] != '\\');
        word = end + strspn(end, " \t");
    }
    return program;
}

char *shell_script_for(const char *command)
{
    GString *script = g_string_new(command);
    const char *program = find_program(command);
    if (program)
        g_string_insert(script, program - command, "exec ");
    return g_string_free(script, false);
}
