#include "sandbox/toolchains/config.h"

#include "base/strings.h"
#include "base/url.h"

#include <ctype.h>
#include <expat.h>
#include <fnmatch.h>
#include <limits.h>
#include <string.h>

#define KEY_SIZE 512
#define WORD_ENDS " \t\r\n\"'"

static bool holds(struct bytes text, const char *part)
{
    return text.len > 0 && memmem(text.ptr, text.len, part, strlen(part)) != NULL;
}

/* Whether a word has a user or password that url_scrub() did not know for one: it has no scheme, or
 * an unescaped slash or comma. An '@' is harmless in a scope, as in "/@acme", and after the user
 * name of an SSH URL; but not after a colon that is neither the scheme's nor a port's. */
static bool has_stray_password(struct bytes word)
{
    bool odd_colon = false;
    for (size_t i = 0; i < word.len; i++) {
        if (word.ptr[i] == ':') {
            size_t end = i + 1;
            while (end < word.len && isdigit(word.ptr[end]))
                end++;
            odd_colon |= end == word.len || word.ptr[end] != '/' ||
                         (end == i + 1 && (end + 1 == word.len || word.ptr[end + 1] != '/'));
        } else if (word.ptr[i] == '@' && i > 0 &&
                   (odd_colon || (word.ptr[i - 1] != '/' && !holds(word, "ssh://")))) {
            return true;
        }
    }
    return false;
}

/* Of text with no space or quote in it. A "key=" at its start is kept in any case. */
static void scrub_word(struct bytes word, struct buffer *out)
{
    struct bytes value = word;
    struct bytes key;
    if (!bytes_take_until(&value, '=', &key) || holds(key, "/") ||
        (holds(key, ":") && key.ptr[0] != '@'))
        value = word;
    buffer_append(out, bytes_before(word, value));
    if (has_stray_password(value))
        return;
    while (value.len > 0) { /* A list of URLs, each without its query. */
        struct bytes item = bytes_take_before(&value, ",|");
        struct bytes separator;
        buffer_append(out, holds(item, "://") ? bytes_take_before(&item, "?") : item);
        if (bytes_take(&value, 1, &separator))
            buffer_append(out, separator);
    }
}

bool config_scrub(struct bytes value, struct buffer *out)
{
    struct buffer plain = {0};
    size_t start = out->len;
    url_scrub(value, &plain);
    struct bytes rest = buffer_view(&plain);
    struct bytes separator;
    while (rest.len > 0) {
        scrub_word(bytes_take_before(&rest, WORD_ENDS), out);
        if (bytes_take(&rest, 1, &separator))
            buffer_append(out, separator);
    }
    out->failed |= plain.failed;
    buffer_free(&plain);
    return out->len - start != value.len;
}

bool config_holds_credential(struct bytes text)
{
    static const char *const keys[] = {
        "_authToken", "_auth=", "_auth =", "assword=", "assword =", "extraheader", "extraHeader"};
    struct buffer clean = {0};
    url_scrub(text, &clean);
    bool found = clean.len != text.len;
    buffer_free(&clean);
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        found |= holds(text, keys[i]);
    return found;
}

static bool matches(const char *key, const char *const *patterns)
{
    for (; *patterns != NULL; patterns++)
        if (fnmatch(*patterns, key, 0) == 0)
            return true;
    return false;
}

static struct bytes without_comment(struct bytes line)
{
    for (size_t i = 0; i < line.len; i++)
        if ((line.ptr[i] == '#' || line.ptr[i] == ';') &&
            (i == 0 || strchr(" \t\"'", line.ptr[i - 1]) != NULL))
            return bytes_trim(bytes_of(line.ptr, i));
    return bytes_trim(line);
}

static struct bytes unquoted(struct bytes text)
{
    if (bytes_skip_prefix(&text, "\""))
        return bytes_take_before(&text, "\"");
    return bytes_skip_prefix(&text, "'") ? bytes_take_before(&text, "'") : text;
}

struct lines {
    struct bytes rest;
    struct bytes header; /* The last one, as it was written. */
    struct bytes line;   /* The setting's first, without a comment. */
    struct bytes value;
    char key[KEY_SIZE];
};

static bool next_setting(struct lines *in)
{
    while (bytes_take_line(&in->rest, &in->line)) {
        struct bytes rest = in->line = without_comment(in->line);
        if (rest.len == 0)
            continue;
        if (rest.ptr[0] == '[') {
            in->header = rest;
            continue;
        }
        struct bytes name = bytes_take_before(&rest, "= \t");
        if (name.len > 0 && name.ptr[name.len - 1] == ':')
            name.len--;
        rest = bytes_trim(rest);
        bytes_skip_prefix(&rest, "=");
        in->value = bytes_trim(rest);

        struct bytes section = in->header;
        while (bytes_skip_prefix(&section, "["))
            continue;
        section = bytes_trim(bytes_take_before(&section, "]"));
        struct buffer key = {0};
        buffer_append(&key, section);
        buffer_append_str(&key, section.len > 0 ? "." : "");
        buffer_append(&key, unquoted(name));
        bool fits = !key.failed && bytes_to_string(buffer_view(&key), in->key, sizeof in->key);
        buffer_free(&key);
        if (fits)
            return true;
    }
    return false;
}

/* The lists that we copy are of URLs: one on each indented line, and in TOML a closing bracket. */
static bool take_continuation(struct bytes *in, struct bytes *line)
{
    struct bytes rest = *in;
    if (!bytes_take_line(&rest, line) || line->len == 0)
        return false;
    bool indented = line->ptr[0] == ' ' || line->ptr[0] == '\t';
    struct bytes text = *line = without_comment(*line);
    if (!bytes_is(text, "]") && !(indented && holds(bytes_take_before(&text, "= \t"), "://")))
        return false;
    *in = rest;
    return true;
}

static bool filter_lines(struct bytes text, const char *const *patterns, struct buffer *out)
{
    struct lines in = {.rest = text};
    const uint8_t *copied_header = NULL;
    bool had_password = false;
    while (next_setting(&in)) {
        if (!matches(in.key, patterns))
            continue;
        if (in.header.ptr != copied_header) {
            had_password |= config_scrub(in.header, out);
            buffer_append_str(out, "\n");
            copied_header = in.header.ptr;
        }
        had_password |= config_scrub(in.line, out);
        while (take_continuation(&in.rest, &in.line)) {
            buffer_append_str(out, "\n    ");
            had_password |= config_scrub(in.line, out);
        }
        buffer_append_str(out, "\n");
    }
    return had_password;
}

struct xml {
    const char *const *patterns;
    bool value_only; /* Of the first match. */
    bool had_password;
    struct strings open; /* The names of the elements that we are in, the root first. */
    size_t written;      /* The start tags of so many of them are in `out`. */
    struct buffer text;
    struct buffer out;
};

static void append_escaped(struct buffer *out, struct bytes text)
{
    for (size_t i = 0; i < text.len; i++) {
        if (text.ptr[i] == '<' || text.ptr[i] == '>' || text.ptr[i] == '&')
            buffer_printf(out, "&#%d;", text.ptr[i]);
        else
            buffer_append(out, bytes_of(&text.ptr[i], 1));
    }
}

static void on_start(void *context, const char *name, const char **attributes)
{
    struct xml *xml = context;
    (void)attributes;
    strings_add(&xml->open, name);
    buffer_clear(&xml->text);
}

static void on_text(void *context, const char *text, int len)
{
    buffer_append(&((struct xml *)context)->text, bytes_of(text, (size_t)len));
}

static void on_end(void *context, const char *name)
{
    struct xml *xml = context;
    if (xml->open.failed)
        return;
    struct buffer key = {0};
    struct buffer clean = {0};
    struct bytes value = bytes_trim(buffer_view(&xml->text));
    for (size_t i = 1; value.len > 0 && i < xml->open.count && key.len < KEY_SIZE; i++)
        buffer_printf(&key, "%s%s", i > 1 ? "." : "", xml->open.items[i]);
    bool wanted = key.len > 0 && key.len < KEY_SIZE && matches(buffer_str(&key), xml->patterns);
    if (wanted && xml->value_only && xml->out.len == 0)
        buffer_append(&xml->out, value);
    if (wanted && !xml->value_only) {
        while (xml->written < xml->open.count)
            buffer_printf(&xml->out, "<%s>", xml->open.items[xml->written++]);
        xml->had_password |= config_scrub(value, &clean);
        append_escaped(&xml->out, buffer_view(&clean));
    }
    if (xml->written == xml->open.count && xml->written > 1) {
        buffer_printf(&xml->out, "</%s>\n", name);
        xml->written--;
    }
    xml->out.failed |= key.failed || clean.failed || xml->text.failed;
    strings_remove_last(&xml->open);
    buffer_clear(&xml->text);
    buffer_free(&clean);
    buffer_free(&key);
}

/* Expat reads no external entity unless asked to, and caps the growth from internal ones. */
static bool filter_xml(struct bytes text, const char *const *patterns, bool value_only,
                       struct buffer *out)
{
    struct xml xml = {patterns, value_only, .written = 1};
    XML_Parser parser = XML_ParserCreate(NULL);
    if (parser != NULL && text.len <= INT_MAX) {
        XML_SetUserData(parser, &xml);
        XML_SetElementHandler(parser, on_start, on_end);
        XML_SetCharacterDataHandler(parser, on_text);
        if (XML_Parse(parser, (const char *)text.ptr, (int)text.len, true) == XML_STATUS_OK)
            buffer_append(out, buffer_view(&xml.out));
    }
    out->failed |= parser == NULL || xml.open.failed || xml.out.failed;
    XML_ParserFree(parser);
    strings_free(&xml.open);
    buffer_free(&xml.text);
    buffer_free(&xml.out);
    return xml.had_password;
}

/* Also drops a byte-order mark and leading space from *text. */
static bool is_xml(struct bytes *text)
{
    bytes_skip_prefix(text, "\xef\xbb\xbf");
    *text = bytes_trim(*text);
    return text->len > 0 && text->ptr[0] == '<';
}

void config_get(struct bytes text, const char *key, struct buffer *out)
{
    if (is_xml(&text) && key != NULL) {
        filter_xml(text, (const char *const[]){key, NULL}, true, out);
        return;
    }
    for (struct lines in = {.rest = text}; next_setting(&in);) {
        if (key == NULL || strcmp(in.key, key) == 0) {
            buffer_append(out, key == NULL ? bytes_str(in.key) : unquoted(in.value));
            return;
        }
    }
}

bool config_filter(struct bytes text, const char *const *patterns, struct buffer *out)
{
    return is_xml(&text) ? filter_xml(text, patterns, false, out)
                         : filter_lines(text, patterns, out);
}
