#include "run/project_file.h"

#include "base/envfile.h"
#include "base/options.h"
#include "sandbox/proxy/hosts.h"

#include <stdlib.h>
#include <string.h>

/* The log, the key and the home are missing on purpose: the verifier must find them too. */
const struct project_setting project_settings[] = {
    {"profile", PROJECT_CHOICE, .is_ceiling = true, .choices = "strict, dev"},
    {"check", .kind = PROJECT_TEXT},
    {"sandbox", PROJECT_CHOICE, .is_ceiling = true, .choices = "bwrap, docker"},
    {"watch-reads", PROJECT_CHOICE, .is_ceiling = true, .choices = "decoy, stops"},
    {"image", .kind = PROJECT_TEXT},
    {"memory", PROJECT_SIZE, .is_ceiling = true},
    {"cpus", PROJECT_NUMBER, .is_ceiling = true},
    {"pids", PROJECT_NUMBER, .is_ceiling = true},
    {"disk", PROJECT_SIZE, .is_ceiling = true},
    {"timeout", PROJECT_NUMBER, .is_ceiling = true},
    {"max-output", PROJECT_SIZE, .is_ceiling = true},
    {"mount", PROJECT_PATH, .repeats = true},
    {"env", PROJECT_VARIABLE, .repeats = true},
    {"secret", PROJECT_SECRET, .repeats = true},
    {"allow-host", PROJECT_HOST, .repeats = true, .is_ceiling = true},
    {"heuristics", PROJECT_CHOICE, .is_ceiling = true, .choices = "enforce, record, off"},
    {"rules", PROJECT_PATH, .repeats = true, .is_ceiling = true},
    {"tools", .kind = PROJECT_PATH},
    {"model", .kind = PROJECT_TEXT},
    {"api", PROJECT_CHOICE, .choices = "chat, responses, messages"},
    {"reasoning-effort", .kind = PROJECT_TEXT},
    {"model-option", PROJECT_TEXT, .repeats = true},
    {"max-steps", PROJECT_NUMBER, .is_ceiling = true},
    {"max-tokens", PROJECT_NUMBER, .is_ceiling = true},
    {"max-hours", PROJECT_NUMBER, .is_ceiling = true},
    {"max-repeats", PROJECT_NUMBER, .is_ceiling = true},
    {"context", .kind = PROJECT_NUMBER},
    {"reply-tokens", .kind = PROJECT_NUMBER},
    {"excerpt", .kind = PROJECT_SIZE},
    {"text-calls", PROJECT_CHOICE, .choices = "1, 0"},
    {"model-timeout", .kind = PROJECT_NUMBER},
    {"model-ca-file", .kind = PROJECT_PATH},
    {0},
};

static const struct project_setting folder_setting = {"folder", .kind = PROJECT_PATH};

const struct project_setting *project_setting_find(struct bytes name)
{
    for (const struct project_setting *setting = project_settings; setting->name; setting++)
        if (bytes_is(name, setting->name))
            return setting;
    return NULL;
}

static bool has_control_character(struct bytes text)
{
    for (size_t i = 0; i < text.len; i++)
        if (text.ptr[i] < ' ' && text.ptr[i] != '\t')
            return true;
    return false;
}

/* A value is the whole rest of its line, so a command needs no quoting. */
static bool split_line(struct bytes line, struct bytes *name, struct bytes *value)
{
    if (!bytes_take_until(&line, '=', name))
        return false;
    *name = bytes_trim(*name);
    *value = bytes_trim(line);
    return true;
}

static struct bytes variable_name(struct bytes item)
{
    struct bytes name;
    return bytes_take_until(&item, '=', &name) ? name : item;
}

static bool is_choice(const char *choices, const char *value)
{
    struct bytes rest = bytes_str(choices), choice;
    while (bytes_take_until(&rest, ',', &choice))
        if (bytes_is(bytes_trim(choice), value))
            return true;
    return bytes_is(bytes_trim(rest), value);
}

static enum status check_host(const char *value, struct error *err)
{
    struct host_list hosts;
    enum status st = hosts_parse((const char *const[]){value, NULL}, &hosts, err);
    free(hosts.items);
    return st;
}

/* Ranges, and what depends on the machine, are checked when a value is used. */
static enum status check_value(const struct project_setting *setting, const char *value,
                               struct error *err)
{
    const struct bytes text = bytes_str(value);
    const char *wanted = NULL;
    uint64_t number;
    switch (setting->kind) {
    case PROJECT_TEXT:
        wanted = text.len > 0 ? NULL : "more than blanks";
        break;
    case PROJECT_CHOICE:
        if (!is_choice(setting->choices, value))
            return error_set(err, ST_USAGE, "%s must be one of %s, not \"%s\"", setting->name,
                             setting->choices, value);
        break;
    case PROJECT_SIZE:
        wanted = parse_size(text, &number) ? NULL : "a size such as 65536, 512m or 2g";
        break;
    case PROJECT_NUMBER:
        wanted = parse_thousandths(text, &number) ? NULL : "a number";
        break;
    case PROJECT_PATH:
        wanted = value[0] == '/' ? NULL : "an absolute path";
        break;
    case PROJECT_HOST:
        return check_host(value, err);
    case PROJECT_VARIABLE:
        wanted = envfile_name_valid(variable_name(text)) ? NULL : "NAME or NAME=VALUE";
        break;
    case PROJECT_SECRET:
        wanted = envfile_name_valid(text) ? NULL : "a variable's name, not its value";
        break;
    }
    return wanted == NULL ? ST_OK
                          : error_set(err, ST_USAGE, "%s must be %s", setting->name, wanted);
}

static enum status check_version(struct bytes name, struct bytes value, struct error *err)
{
    uint64_t version;
    if (!bytes_is(name, "version") || !bytes_to_u64(value, &version) || version == 0)
        return error_set(err, ST_MALFORMED, "expected \"version = %d\" before any setting",
                         PROJECT_FILE_VERSION);
    if (version > PROJECT_FILE_VERSION)
        return error_set(err, ST_NEWER,
                         "version %.*s is newer than this program, which reads version %d",
                         BYTES_ARG(value), PROJECT_FILE_VERSION);
    return ST_OK;
}

static enum status add_entry(struct project_file *file, struct bytes name, struct bytes value,
                             size_t line, struct error *err)
{
    bool is_folder = bytes_is(name, folder_setting.name);
    const struct project_setting *setting =
        is_folder ? &folder_setting : project_setting_find(name);
    if (setting == NULL)
        return error_set(err, ST_MALFORMED, "\"%.*s\" is not a setting of a project",
                         BYTES_ARG(name));
    bool twice = is_folder && file->folder != NULL;
    for (size_t i = 0; !setting->repeats && i < file->count; i++)
        twice |= file->entries[i].setting == setting;
    if (twice)
        return error_set(err, ST_MALFORMED, "%s is set twice", setting->name);
    struct project_entry *grown = reallocarray(file->entries, file->count + 1, sizeof *grown);
    if (grown == NULL)
        return error_no_memory(err);
    file->entries = grown;
    char *copy = strndup(value.len > 0 ? (const char *)value.ptr : "", value.len);
    if (copy == NULL)
        return error_no_memory(err);
    if (is_folder)
        file->folder = copy;
    else
        grown[file->count++] = (struct project_entry){setting, copy, line};
    return check_value(setting, copy, err);
}

enum status project_file_parse(struct bytes text, struct project_file *out, struct error *err)
{
    struct bytes line, name, value;
    bool versioned = false;
    for (size_t number = 1; bytes_take_line(&text, &line); number++) {
        enum status st;
        line = bytes_trim(line);
        if (has_control_character(line))
            st = error_set(err, ST_MALFORMED, "it holds a control character");
        else if (line.len == 0 || line.ptr[0] == '#')
            continue;
        else if (!split_line(line, &name, &value))
            st = error_set(err, ST_MALFORMED, "expected \"name = value\"");
        else
            st = versioned ? add_entry(out, name, value, number, err)
                           : check_version(name, value, err);
        if (st != ST_OK)
            return error_wrap(err, "line %zu", number);
        versioned = true;
    }
    if (out->folder == NULL)
        return error_set(err, ST_MALFORMED, "it has no line \"%s = ...\"",
                         versioned ? "folder" : "version");
    return ST_OK;
}

void project_file_free(struct project_file *file)
{
    for (size_t i = 0; i < file->count; i++)
        free(file->entries[i].value);
    free(file->entries);
    free(file->folder);
    *file = (struct project_file){0};
}

static bool replaces(const struct project_setting *setting, const char *value, struct bytes old)
{
    if (value == NULL || !setting->repeats)
        return true;
    return setting->kind == PROJECT_VARIABLE
               ? bytes_equal(variable_name(old), variable_name(bytes_str(value)))
               : bytes_is(old, value);
}

/* The new line takes the place of the first that it replaces. With no value, all are removed. */
static void rewrite(struct buffer *text, const struct project_setting *setting, const char *value)
{
    struct buffer out = {.failed = text->failed};
    struct bytes rest = buffer_view(text), line, name, old;
    bool written = value == NULL;
    while (bytes_take_line(&rest, &line)) {
        if (!split_line(line, &name, &old) || !bytes_is(name, setting->name) ||
            !replaces(setting, value, old)) {
            buffer_append(&out, line);
            buffer_append_str(&out, "\n");
        } else if (!written) {
            buffer_printf(&out, "%s = %s\n", setting->name, value);
            written = true;
        }
    }
    if (!written)
        buffer_printf(&out, "%s = %s\n", setting->name, value);
    buffer_free(text);
    *text = out;
}

enum status project_file_set(struct buffer *text, const struct project_setting *setting,
                             const char *value, struct error *err)
{
    const struct bytes whole = bytes_str(value);
    bool blanks_matter = setting->kind != PROJECT_TEXT || bytes_trim(whole).len == 0;
    if (has_control_character(whole) || (blanks_matter && bytes_trim(whole).len != whole.len))
        return error_set(err, ST_USAGE,
                         "%s cannot be saved: it must be one line, with no blank at either end",
                         setting->name);
    if (check_value(setting, value, err) != ST_OK)
        return error_status(err);
    rewrite(text, setting, value);
    return buffer_check(text, err);
}

enum status project_file_set_folder(struct buffer *text, const char *folder, struct error *err)
{
    if (text->len == 0)
        buffer_printf(text,
                      "# A project's settings for nightlog-agent. You may edit them.\n"
                      "# A name is that of a flag. A value is the rest of its line, unquoted.\n"
                      "version = %d\n",
                      PROJECT_FILE_VERSION);
    return project_file_set(text, &folder_setting, folder, err);
}

void project_file_unset(struct buffer *text, const struct project_setting *setting)
{
    rewrite(text, setting, NULL);
}
