#include "tools/schema.h"

#include "tools/user_json.h"

#include <ctype.h>
#include <string.h>

bool schema_name_valid(struct bytes name)
{
    for (size_t i = 0; i < name.len; i++) {
        int c = name.ptr[i];
        if (c > 127 || !(isalpha(c) || c == '_' || (i > 0 && (isdigit(c) || c == '-'))))
            return false;
    }
    return name.len > 0 && name.len <= NAME_MAX_BYTES;
}

static bool has_type(const json_t *schema, const char *type)
{
    const char *stated = user_json_text(json_object_get(schema, "type"));
    return stated != NULL && strcmp(stated, type) == 0;
}

bool schema_is_array(const json_t *property)
{
    return has_type(property, "array");
}

static const json_t *member(const json_t *object, struct bytes name)
{
    char key[NAME_MAX_BYTES + 1];
    return bytes_to_string(name, key, sizeof key) ? json_object_get(object, key) : NULL;
}

json_t *schema_property(const json_t *parameters, struct bytes name)
{
    char key[NAME_MAX_BYTES + 1];
    if (!bytes_to_string(name, key, sizeof key))
        return NULL;
    return json_object_get(json_object_get(parameters, "properties"), key);
}

const json_t *schema_value(const json_t *parameters, const json_t *arguments, struct bytes name)
{
    const json_t *value = member(arguments, name);
    if (value == NULL || json_is_null(value))
        return json_object_get(schema_property(parameters, name), "default");
    return value;
}

static bool is_listed(const json_t *list, const json_t *value)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_equal(json_array_get(list, i), value))
            return true;
    return false;
}

/* To JSON Schema, 3.0 is an integer. */
static bool is_whole(const json_t *value)
{
    double real = json_real_value(value);
    return json_is_integer(value) ||
           (json_is_real(value) && real > -1e15 && real < 1e15 && real == (double)(int64_t)real);
}

static enum status admit_scalar(const json_t *schema, const json_t *value, struct error *err)
{
    if (!((has_type(schema, "string") && json_is_string(value)) ||
          (has_type(schema, "integer") && is_whole(value)) ||
          (has_type(schema, "number") && json_is_number(value)) ||
          (has_type(schema, "boolean") && json_is_boolean(value))))
        return error_set(err, ST_USAGE, "must be of type %s",
                         json_string_value(json_object_get(schema, "type")));
    if (json_is_string(value) && user_json_text(value) == NULL)
        return error_set(err, ST_USAGE, "cannot hold a NUL character");
    const json_t *choices = json_object_get(schema, "enum");
    if (choices != NULL && !is_listed(choices, value)) {
        char list[400] = {0};
        json_dumpb(choices, list, sizeof list - 1, 0);
        return error_set(err, ST_USAGE, "must be one of %s", list);
    }
    const json_t *minimum = json_object_get(schema, "minimum");
    const json_t *maximum = json_object_get(schema, "maximum");
    if (json_is_number(value) && minimum && json_number_value(value) < json_number_value(minimum))
        return error_set(err, ST_USAGE, "must be at least %g", json_number_value(minimum));
    if (json_is_number(value) && maximum && json_number_value(value) > json_number_value(maximum))
        return error_set(err, ST_USAGE, "must be at most %g", json_number_value(maximum));
    return ST_OK;
}

static enum status admit_value(const json_t *schema, const json_t *value, struct error *err)
{
    if (!schema_is_array(schema))
        return admit_scalar(schema, value, err);
    if (!json_is_array(value))
        return error_set(err, ST_USAGE, "must be of type array");
    for (size_t i = 0; i < json_array_size(value); i++)
        if (admit_scalar(json_object_get(schema, "items"), json_array_get(value, i), err) != ST_OK)
            return error_wrap(err, "item %zu", i + 1);
    return ST_OK;
}

static enum status check_scalar(json_t *schema, struct error *err)
{
    static const char *const keys[] = {"type",    "description", "title",   "enum",
                                       "default", "minimum",     "maximum", NULL};
    if (!has_type(schema, "string") && !has_type(schema, "integer") &&
        !has_type(schema, "number") && !has_type(schema, "boolean"))
        return error_set(err, ST_USAGE,
                         "\"type\" must be string, integer, number, boolean, or an array of one");
    const json_t *choices = json_object_get(schema, "enum");
    const json_t *minimum = json_object_get(schema, "minimum");
    const json_t *maximum = json_object_get(schema, "maximum");
    if (choices != NULL && json_array_size(choices) == 0)
        return error_set(err, ST_USAGE, "\"enum\" must be an array of at least one value");
    if ((minimum && !json_is_number(minimum)) || (maximum && !json_is_number(maximum)))
        return error_set(err, ST_USAGE, "\"minimum\" and \"maximum\" must be numbers");
    return user_json_check_keys(schema, keys, err);
}

static enum status check_property(const char *name, json_t *schema, struct error *err)
{
    static const char *const array_keys[] = {"type",    "description", "title",
                                             "default", "items",       NULL};
    if (!schema_name_valid(bytes_str(name)))
        return error_set(err, ST_USAGE, "a name is up to 64 letters, digits, '_' and '-'");
    if (strcmp(name, "tool") == 0 || strcmp(name, "may_fail") == 0)
        return error_set(err, ST_USAGE, "that name has its own meaning in a plan's steps");
    enum status st = schema_is_array(schema) ? user_json_check_keys(schema, array_keys, err)
                                             : check_scalar(schema, err);
    if (st == ST_OK && schema_is_array(schema) &&
        check_scalar(json_object_get(schema, "items"), err) != ST_OK)
        return error_wrap(err, "\"items\"");
    const json_t *fallback = json_object_get(schema, "default");
    if (st == ST_OK && fallback != NULL && admit_value(schema, fallback, err) != ST_OK)
        return error_wrap(err, "\"default\"");
    return st;
}

enum status schema_check(json_t *parameters, struct error *err)
{
    static const char *const keys[] = {
        "type",    "properties", "required",    "additionalProperties",
        "$schema", "title",      "description", NULL};
    if (!has_type(parameters, "object"))
        return error_set(err, ST_USAGE, "it must be a JSON Schema with \"type\": \"object\"");
    if (user_json_check_keys(parameters, keys, err) != ST_OK)
        return error_status(err);
    json_t *properties = json_object_get(parameters, "properties");
    const json_t *required = json_object_get(parameters, "required");
    const json_t *additional = json_object_get(parameters, "additionalProperties");
    if ((properties && !json_is_object(properties)) || (required && !json_is_array(required)))
        return error_set(err, ST_USAGE,
                         "\"properties\" must be an object and \"required\" an array");
    if (additional != NULL && !json_is_false(additional))
        return error_set(err, ST_USAGE, "\"additionalProperties\" can only be false");
    for (void *at = json_object_iter(properties); at; at = json_object_iter_next(properties, at))
        if (check_property(json_object_iter_key(at), json_object_iter_value(at), err) != ST_OK)
            return error_wrap(err, "\"%.80s\"", json_object_iter_key(at));
    for (size_t i = 0; i < json_array_size(required); i++) {
        const char *name = user_json_text(json_array_get(required, i));
        if (name == NULL || json_object_get(properties, name) == NULL)
            return error_set(err, ST_USAGE, "\"required\" lists \"%.80s\", which is no property",
                             name != NULL ? name : "");
    }
    return ST_OK;
}

static enum status refuse_unknown(json_t *properties, const char *name, struct error *err)
{
    struct buffer known = {0};
    for (void *at = json_object_iter(properties); at; at = json_object_iter_next(properties, at))
        buffer_printf(&known, "%s%s", known.len > 0 ? ", " : "", json_object_iter_key(at));
    error_format(err, ST_USAGE, "unknown argument \"%.80s\" (it takes %s)", name,
                 known.len > 0 ? buffer_str(&known) : "none");
    buffer_free(&known);
    return ST_USAGE;
}

enum status schema_admit(json_t *parameters, const json_t *arguments, struct error *err)
{
    if (!json_is_object(arguments))
        return error_set(err, ST_USAGE, "the arguments must be a JSON object");
    json_t *properties = json_object_get(parameters, "properties");
    json_t *given = json_deep_copy(arguments); /* jansson cannot walk a const object. */
    enum status st = given != NULL ? ST_OK : error_no_memory(err);
    for (void *at = json_object_iter(given); st == ST_OK && at != NULL;
         at = json_object_iter_next(given, at)) {
        const char *name = json_object_iter_key(at);
        const json_t *schema = json_object_get(properties, name);
        const json_t *value = json_object_iter_value(at);
        if (schema == NULL)
            st = refuse_unknown(properties, name, err);
        else if (!json_is_null(value) && admit_value(schema, value, err) != ST_OK)
            st = error_wrap(err, "\"%s\"", name);
    }
    json_decref(given);
    const json_t *required = json_object_get(parameters, "required");
    for (size_t i = 0; st == ST_OK && i < json_array_size(required); i++) {
        const char *name = json_string_value(json_array_get(required, i));
        if (schema_value(parameters, arguments, bytes_str(name)) == NULL)
            st = error_set(err, ST_USAGE, "\"%s\" is missing", name);
    }
    return st;
}
