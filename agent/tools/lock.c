#include "tools/lock.h"

#include "tools/user_json.h"

#include <stdlib.h>
#include <string.h>

#define VERSION 1

static bool read_text(const json_t *object, const char *key, char *out, size_t size)
{
    const char *text = user_json_text(json_object_get(object, key));
    return text != NULL && text[0] != '\0' && bytes_to_string(bytes_str(text), out, size);
}

static bool read_hash(const json_t *object, struct hash *out)
{
    const char *text = user_json_text(json_object_get(object, "sha256"));
    return text != NULL && hash_parse_id(bytes_str(text), out);
}

static bool leaves_folder(const char *path)
{
    return path[0] != '/' && (strncmp(path, "../", 3) == 0 || strstr(path, "/../") != NULL);
}

static bool read_program(const json_t *object, struct pinned_program *out)
{
    const json_t *word = json_object_get(object, "word");
    out->word = (size_t)json_integer_value(word);
    return json_is_integer(word) && json_integer_value(word) >= 0 &&
           read_text(object, "path", out->path.text, PATH_MAX) && !leaves_folder(out->path.text) &&
           read_hash(object, &out->hash);
}

static bool read_pin(const char *name, const json_t *object, struct pin *out)
{
    const json_t *programs = json_object_get(object, "programs");
    out->program_count = json_array_size(programs);
    if (!schema_name_valid(bytes_str(name)) ||
        !bytes_to_string(bytes_str(name), out->name, sizeof out->name) ||
        !read_text(object, "file", out->file, sizeof out->file) || strchr(out->file, '/') != NULL ||
        !read_hash(object, &out->definition) || out->program_count == 0 ||
        out->program_count > TOOL_MAX_PROGRAMS)
        return false;
    for (size_t i = 0; i < out->program_count; i++)
        if (!read_program(json_array_get(programs, i), &out->programs[i]))
            return false;
    return out->programs[0].word == 0;
}

static enum status read_lock(const json_t *root, struct lock *out, struct error *err)
{
    json_int_t version = json_integer_value(json_object_get(root, "version"));
    json_t *tools = json_object_get(root, "tools");
    if (version > VERSION)
        return error_set(err, ST_NEWER, "version %" JSON_INTEGER_FORMAT " needs a newer agent",
                         version);
    if (version != VERSION || !json_is_object(tools) || json_object_size(tools) > TOOLS_MAX)
        return error_set(err, ST_MALFORMED, "not a lock file that `pin` wrote");
    out->pins = calloc(json_object_size(tools) + 1, sizeof *out->pins);
    if (out->pins == NULL)
        return error_no_memory(err);
    for (void *at = json_object_iter(tools); at != NULL; at = json_object_iter_next(tools, at)) {
        const char *name = json_object_iter_key(at);
        if (!read_pin(name, json_object_iter_value(at), &out->pins[out->count]))
            return error_set(err, ST_MALFORMED, "the entry \"%.80s\" is damaged", name);
        out->count++;
    }
    return ST_OK;
}

enum status lock_parse(struct bytes file, struct lock *out, struct error *err)
{
    json_t *root;
    enum status st = user_json_parse(file, &root, err);
    if (st == ST_OK)
        st = read_lock(root, out, err);
    json_decref(root);
    return st;
}

static json_t *encode_pin(const struct pin *pin, bool *failed)
{
    json_t *programs = json_array();
    for (size_t i = 0; i < pin->program_count; i++) {
        const struct pinned_program *program = &pin->programs[i];
        *failed |=
            json_array_append_new(programs, json_pack("{sIssss}", "word", (json_int_t)program->word,
                                                      "path", program->path.text, "sha256",
                                                      hash_hex(&program->hash).text)) != 0;
    }
    return json_pack("{ssssso}", "file", pin->file, "sha256", hash_hex(&pin->definition).text,
                     "programs", programs);
}

void lock_encode(const struct lock *lock, struct buffer *out)
{
    json_t *tools = json_object();
    bool failed = false;
    for (size_t i = 0; i < lock->count; i++) {
        json_t *pin = encode_pin(&lock->pins[i], &failed);
        failed |= json_object_set_new(tools, lock->pins[i].name, pin) != 0;
    }
    json_t *root = json_pack("{siso}", "version", VERSION, "tools", tools);
    char *text = json_dumps(root, JSON_INDENT(2));
    if (text != NULL)
        buffer_printf(out, "%s\n", text);
    out->failed |= failed || text == NULL;
    free(text);
    json_decref(root);
}
