#include "fields.h"

#include "topofs/base/text.h"

/* printf would take most of the time that a large `index` or `metrics` needs. */
void append_number(GString *out, int64_t number)
{
    if (number < 0)
        g_string_append_c(out, '-');
    if (number == UNKNOWN)
        return;
    char digits[sizeof "9223372036854775807"];
    char *end = digits + sizeof digits;
    char *first = end;
    for (int64_t rest = ABS(number); rest > 0 || first == end; rest /= 10)
        *--first = (char)('0' + rest % 10);
    g_string_append_len(out, first, end - first);
}

size_t number_length(int64_t number)
{
    if (number == UNKNOWN)
        return strlen("-");
    size_t length = number < 0 ? 2 : 1;
    for (int64_t rest = ABS(number); rest >= 10; rest /= 10)
        length++;
    return length;
}

msec elapsed(msec then, msec now)
{
    return then == UNKNOWN ? UNKNOWN : MAX(now - then, 0);
}

static bool is_text(const struct view_field *field)
{
    return field->kind == FIELD_WORD || field->kind == FIELD_PROSE;
}

static bool is_absent(const struct view_field *field)
{
    return is_text(field) ? !field->text || !field->text[0] : field->number == UNKNOWN;
}

static bool needs_no_quotes(const char *text)
{
    for (; *text; text++) {
        if (!g_ascii_isgraph(*text) || *text == '"' || *text == '\\' || *text == '=')
            return false;
    }
    return true;
}

static void append_value(GString *out, const struct view_field *field)
{
    if (is_absent(field)) {
        g_string_append_c(out, '-');
    } else if (field->kind == FIELD_NUMBER) {
        append_number(out, field->number);
    } else if (field->kind == FIELD_TENTHS) {
        append_number(out, field->number / SECOND);
        g_string_append_c(out, '.');
        append_number(out, field->number % SECOND / (SECOND / 10));
    } else if (field->kind == FIELD_THOUSANDTHS) {
        g_string_append(out, text_seconds(field->number).text);
    } else if (field->kind == FIELD_TIME) {
        g_string_append(out, text_time(field->number).text);
    } else if (field->kind == FIELD_WORD && needs_no_quotes(field->text)) {
        g_string_append(out, field->text);
    } else {
        text_append_quoted(out, field->text);
    }
}

void fields_append(GString *out, const struct view_field *fields, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (out->len > 0 && out->str[out->len - 1] != '\n')
            g_string_append_c(out, ' ');
        g_string_append(out, fields[i].key);
        g_string_append_c(out, '=');
        append_value(out, &fields[i]);
    }
}

void fields_logfmt(GString *out, const struct view_field *fields, size_t count)
{
    fields_append(out, fields, count);
    g_string_append_c(out, '\n');
}

void fields_lines(GString *out, const struct view_field *fields, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        g_string_append(out, fields[i].key);
        g_string_append_c(out, ' ');
        /* The value is the rest of the line, so it needs no quotes. */
        if (is_text(&fields[i]) && !is_absent(&fields[i]))
            text_append_escaped(out, fields[i].text);
        else
            append_value(out, &fields[i]);
        g_string_append_c(out, '\n');
    }
}

static json_t *json_value(const struct view_field *field)
{
    if (is_absent(field))
        return json_null();
    if (field->kind == FIELD_TIME)
        return json_string(text_time(field->number).text);
    if (!is_text(field))
        return json_integer(field->number);
    /* Jansson refuses bad UTF-8. */
    g_autofree char *valid = g_utf8_make_valid(field->text, -1);
    return json_string(valid);
}

void fields_json(json_t *object, const struct view_field *fields, size_t count)
{
    for (size_t i = 0; i < count; i++)
        json_object_set_new_nocheck(object, fields[i].key, json_value(&fields[i]));
}

static size_t json_value_length(const struct view_field *field)
{
    if (is_absent(field))
        return strlen("null");
    if (field->kind == FIELD_NUMBER)
        return number_length(field->number);
    if (is_text(field) && needs_no_quotes(field->text))
        return strlen(field->text) + strlen("\"\"");
    json_auto_t *value = json_value(field);
    return json_dumpb(value, NULL, 0, JSON_STYLE | JSON_ENCODE_ANY);
}

size_t fields_json_length(const struct view_field *fields, size_t count)
{
    size_t length = 0;
    for (size_t i = 0; i < count; i++)
        length += strlen(fields[i].key) + strlen("\"\": , ") + json_value_length(&fields[i]);
    return length;
}
