/* Makes a tools folder's lock file. */
#include "base/path.h"
#include "core/text.h"
#include "tools/definition.h"
#include "tools/folder.h"
#include "tools/lock.h"
#include "tools/user_json.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const char *const system_folders[] = {"/usr/local/bin", "/usr/bin", "/bin"};

static bool is_file(const char *path, bool executable)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISREG(info.st_mode) &&
           (!executable || (info.st_mode & S_IXUSR));
}

/* Whether the word names a file in the tools folder. *out is then its path from there. */
static bool find_in_folder(const char *folder, const char *word, struct path *out)
{
    char real[PATH_MAX];
    if (realpath(tool_folder_path(folder, word).text, real) == NULL || !is_file(real, false))
        return false;
    const char *below = path_below(real, folder);
    if (below != NULL)
        *out = path_format("%s", below + (below[0] == '/'));
    return below != NULL;
}

static enum status find_program(const char *folder, const char *word, struct path *out,
                                struct error *err)
{
    if (find_in_folder(folder, word, out))
        return ST_OK;
    *out = path_format("%s", word);
    if (word[0] == '/')
        return is_file(word, true) ? ST_OK
                                   : error_set(err, ST_USAGE, "%s is no executable file", word);
    for (size_t i = 0; strchr(word, '/') == NULL && i < COUNT_OF(system_folders); i++) {
        *out = path_join(system_folders[i], word);
        if (is_file(out->text, true))
            return ST_OK;
    }
    return error_set(err, ST_USAGE,
                     "the program \"%s\" is not in the tools folder, /usr/local/bin or /usr/bin: "
                     "give its absolute path",
                     word);
}

static enum status pin_program(const char *folder, size_t word, const struct path *path,
                               struct pin *pin, struct error *err)
{
    if (pin->program_count == TOOL_MAX_PROGRAMS)
        return error_set(err, ST_USAGE, "a tool can name at most %d files", TOOL_MAX_PROGRAMS);
    if (!utf8_valid(bytes_str(path->text)))
        return error_set(err, ST_USAGE, "the name %s is not UTF-8", path->text);
    struct buffer content = {0};
    enum status st = tool_folder_read(folder, path->text, PROGRAM_MAX_BYTES, &content, err);
    pin->programs[pin->program_count++] =
        (struct pinned_program){word, *path, hash_bytes(buffer_view(&content))};
    buffer_free(&content);
    return st;
}

static enum status pin_programs(const char *folder, const json_t *argv, struct pin *pin,
                                struct error *err)
{
    struct path path;
    enum status st = find_program(folder, json_string_value(json_array_get(argv, 0)), &path, err);
    if (st == ST_OK)
        st = pin_program(folder, 0, &path, pin, err);
    for (size_t i = 1; st == ST_OK && i < json_array_size(argv); i++) {
        const char *word = json_string_value(json_array_get(argv, i));
        if (!template_has_placeholder(word) && find_in_folder(folder, word, &path))
            st = pin_program(folder, i, &path, pin, err);
    }
    return st;
}

static enum status pin_tool(const char *folder, const char *file, struct lock *lock,
                            struct error *err)
{
    struct pin *pin = &lock->pins[lock->count];
    struct buffer content = {0};
    json_t *definition = NULL;
    enum status st = utf8_valid(bytes_str(file))
                         ? tool_folder_read(folder, file, DEFINITION_MAX_BYTES, &content, err)
                         : error_set(err, ST_USAGE, "its name is not UTF-8");
    if (st == ST_OK)
        st = definition_parse(buffer_view(&content), &definition, err);
    if (st == ST_OK) {
        snprintf(pin->name, sizeof pin->name, "%s",
                 json_string_value(json_object_get(definition, "name")));
        snprintf(pin->file, sizeof pin->file, "%s", file);
        pin->definition = hash_bytes(buffer_view(&content));
        st = pin_programs(folder, json_object_get(definition, "argv"), pin, err);
    }
    for (size_t i = 0; st == ST_OK && i < lock->count; i++)
        if (strcmp(lock->pins[i].name, pin->name) == 0)
            st = error_set(err, ST_USAGE, "%s defines \"%s\" too", lock->pins[i].file, pin->name);
    lock->count++;
    json_decref(definition);
    buffer_free(&content);
    return st == ST_OK ? ST_OK : error_wrap(err, "%s", file);
}

static void describe(const struct pin *pin, struct buffer *report)
{
    buffer_printf(report, "pinned %s: ", pin->name);
    text_escape(report, bytes_str(pin->file));
    for (size_t i = 0; i < pin->program_count; i++) {
        buffer_append_str(report, ", ");
        text_escape(report, bytes_str(pin->programs[i].path.text));
    }
    buffer_append_str(report, "\n");
}

enum status tools_pin(const char *folder, struct buffer *report, struct error *err)
{
    struct path real;
    struct strings names;
    struct lock lock = {0};
    struct buffer text = {0};
    enum status st = tool_folder_list(folder, &real, &names, err);
    if (st == ST_OK && names.count > TOOLS_MAX)
        st = error_set(err, ST_USAGE, "%s holds more than %d tools", folder, TOOLS_MAX);
    if (st == ST_OK && (lock.pins = calloc(names.count + 1, sizeof *lock.pins)) == NULL)
        st = error_no_memory(err);
    for (size_t i = 0; st == ST_OK && i < names.count; i++)
        st = pin_tool(real.text, names.items[i], &lock, err);
    if (st == ST_OK) {
        lock_encode(&lock, &text);
        st = buffer_check(&text, err);
    }
    if (st == ST_OK)
        st = file_replace(&io_system, path_join(real.text, TOOLS_LOCK_FILE).text,
                          buffer_view(&text), 0644, err);
    for (size_t i = 0; st == ST_OK && i < lock.count; i++)
        describe(&lock.pins[i], report);
    buffer_free(&text);
    free(lock.pins);
    strings_free(&names);
    return st;
}
