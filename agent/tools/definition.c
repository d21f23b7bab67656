#include "tools/definition.h"

#include "tools/schema.h"
#include "tools/user_json.h"

#include <string.h>

struct piece {
    struct bytes text; /* A literal, or a parameter's name. */
    bool is_placeholder;
};

/* "{name}" is a placeholder and "{{name}}" the text "{name}". Any other brace is itself. */
static bool take_piece(struct bytes *word, struct piece *out)
{
    struct bytes rest = *word;
    struct bytes name;
    *out = (struct piece){0};
    if (bytes_skip_prefix(&rest, "{")) {
        struct bytes inner = rest;
        bool doubled = bytes_skip_prefix(&rest, "{");
        if (bytes_take_until(&rest, '}', &name) && schema_name_valid(name)) {
            *out = (struct piece){doubled ? bytes_before(inner, rest) : name, !doubled};
            if (!doubled || bytes_skip_prefix(&rest, "}")) {
                *word = rest;
                return true;
            }
        }
    }
    return bytes_take(word, 1, &out->text);
}

bool template_has_placeholder(const char *word)
{
    struct bytes rest = bytes_str(word);
    struct piece piece;
    while (take_piece(&rest, &piece))
        if (piece.is_placeholder)
            return true;
    return false;
}

/* Removes the parameters that the word uses from `unused`. */
static enum status check_word(const char *word, const json_t *parameters, json_t *unused,
                              struct error *err)
{
    struct bytes rest = bytes_str(word);
    struct piece piece;
    while (take_piece(&rest, &piece)) {
        char name[NAME_MAX_BYTES + 1];
        if (!piece.is_placeholder || !bytes_to_string(piece.text, name, sizeof name))
            continue;
        const json_t *property = schema_property(parameters, piece.text);
        if (property == NULL)
            return error_set(err, ST_USAGE, "{%s} is no parameter (for that text, write {{%s}})",
                             name, name);
        if (schema_is_array(property) && strlen(word) != piece.text.len + 2)
            return error_set(err, ST_USAGE, "the array {%s} must be a word of its own", name);
        json_object_del(unused, name);
    }
    return ST_OK;
}

static enum status check_argv(const json_t *argv, const json_t *parameters, struct error *err)
{
    const char *program = user_json_text(json_array_get(argv, 0));
    if (program == NULL || program[0] == '\0')
        return error_set(err, ST_USAGE, "it must be an array of strings, the program first");
    if (template_has_placeholder(program))
        return error_set(err, ST_USAGE, "the program cannot be a parameter, since it is pinned");
    json_t *unused = json_copy(json_object_get(parameters, "properties"));
    enum status st = ST_OK;
    for (size_t i = 1; st == ST_OK && i < json_array_size(argv); i++) {
        const char *word = user_json_text(json_array_get(argv, i));
        st = word != NULL ? check_word(word, parameters, unused, err)
                          : error_set(err, ST_USAGE, "item %zu must be a string", i + 1);
    }
    if (st == ST_OK && json_object_size(unused) > 0)
        st = error_set(err, ST_USAGE, "no word uses the parameter {%s}",
                       json_object_iter_key(json_object_iter(unused)));
    json_decref(unused);
    return st;
}

static enum status check_definition(json_t *definition, struct error *err)
{
    static const char *const keys[] = {"name", "description", "parameters", "argv", NULL};
    if (user_json_check_keys(definition, keys, err) != ST_OK)
        return error_status(err);
    const char *name = user_json_text(json_object_get(definition, "name"));
    if (name == NULL || !schema_name_valid(bytes_str(name)))
        return error_set(err, ST_USAGE, "\"name\" must be up to 64 letters, digits, '_' and '-'");
    if (strcmp(name, "shell") == 0 || strcmp(name, "python") == 0 || strcmp(name, "exec") == 0)
        return error_set(err, ST_USAGE, "\"%s\" is the name of a built-in tool", name);
    if (user_json_text(json_object_get(definition, "description")) == NULL)
        return error_set(err, ST_USAGE, "\"description\" must be a string, for the model to read");
    if (json_object_get(definition, "parameters") == NULL &&
        json_object_set_new(definition, "parameters",
                            json_pack("{sss{}}", "type", "object", "properties")) != 0)
        return error_no_memory(err);
    json_t *parameters = json_object_get(definition, "parameters");
    if (schema_check(parameters, err) != ST_OK)
        return error_wrap(err, "\"parameters\"");
    if (check_argv(json_object_get(definition, "argv"), parameters, err) != ST_OK)
        return error_wrap(err, "\"argv\"");
    return ST_OK;
}

enum status definition_parse(struct bytes file, json_t **out, struct error *err)
{
    enum status st = user_json_parse(file, out, err);
    if (st == ST_OK && (st = check_definition(*out, err)) != ST_OK) {
        json_decref(*out);
        *out = NULL;
    }
    return st;
}

struct filling {
    const json_t *parameters;
    const json_t *arguments;
    bool options_ended; /* The template has had a "--". */
    struct buffer *out;
};

/* Free text at the start of a word could be taken for an option, such as find's -exec. */
static enum status put_value(const struct filling *filling, struct bytes name, const json_t *value,
                             bool starts_word, struct error *err)
{
    const json_t *property = schema_property(filling->parameters, name);
    const json_t *schema =
        schema_is_array(property) ? json_object_get(property, "items") : property;
    const char *text = json_string_value(value);
    if (text != NULL && text[0] == '-' && starts_word && !filling->options_ended &&
        json_object_get(schema, "enum") == NULL)
        return error_set(err, ST_USAGE, "\"%.*s\" cannot begin with '-': it would be an option",
                         BYTES_ARG(name));
    if (text != NULL)
        buffer_append_str(filling->out, text);
    else if (json_is_integer(value))
        buffer_printf(filling->out, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    else if (json_is_real(value))
        buffer_printf(filling->out, "%.15g", json_real_value(value));
    else
        buffer_append_str(filling->out, json_is_true(value) ? "true" : "false");
    return ST_OK;
}

static enum status put_array(const struct filling *filling, struct bytes name, const json_t *array,
                             struct error *err)
{
    enum status st = ST_OK;
    for (size_t i = 0; st == ST_OK && i < json_array_size(array); i++) {
        st = put_value(filling, name, json_array_get(array, i), true, err);
        buffer_append_be(filling->out, 1, 0);
    }
    return st;
}

/* A word that uses a parameter which was left out is dropped. */
static enum status put_word(const struct filling *filling, struct bytes word, struct error *err)
{
    struct buffer *out = filling->out;
    size_t start = out->len;
    struct piece piece;
    while (take_piece(&word, &piece)) {
        if (!piece.is_placeholder) {
            buffer_append(out, piece.text);
            continue;
        }
        const json_t *value = schema_value(filling->parameters, filling->arguments, piece.text);
        if (value == NULL) {
            out->len = start;
            return ST_OK;
        }
        if (json_is_array(value))
            return put_array(filling, piece.text, value, err);
        if (put_value(filling, piece.text, value, out->len == start, err) != ST_OK)
            return error_status(err);
    }
    buffer_append_be(out, 1, 0);
    return ST_OK;
}

enum status template_fill(const json_t *argv, const json_t *parameters, const json_t *arguments,
                          struct buffer *out, struct error *err)
{
    struct filling filling = {parameters, arguments, false, out};
    enum status st = ST_OK;
    for (size_t i = 0; st == ST_OK && i < json_array_size(argv); i++) {
        const char *word = json_string_value(json_array_get(argv, i));
        st = put_word(&filling, bytes_str(word), err);
        filling.options_ended |= strcmp(word, "--") == 0;
    }
    return st == ST_OK ? buffer_check(out, err) : st;
}
