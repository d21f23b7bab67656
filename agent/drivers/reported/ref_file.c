#include "drivers/reported/ref_file.h"

#include <inttypes.h>

#define VERSION 1
#define FILE_MAX_BYTES 4096

enum status ref_file_parse(struct bytes in, const char *format, struct ref_file *out,
                           struct error *err)
{
    struct bytes line;
    uint64_t version;
    if (!bytes_skip_prefix(&in, "nightlog-") || !bytes_skip_prefix(&in, format) ||
        !bytes_skip_prefix(&in, " ") || !bytes_take_until(&in, '\n', &line) ||
        !bytes_to_u64(line, &version) || version == 0)
        return error_set(err, ST_MALFORMED, "it does not begin with \"nightlog-%s\"", format);
    if (version > VERSION)
        return error_set(err, ST_NEWER, "%s format %" PRIu64 " needs a newer nightlog-agent",
                         format, version);
    if (!bytes_take_until(&in, '\n', &line) || !run_name_valid(line) ||
        !bytes_to_string(line, out->name, sizeof out->name) ||
        !bytes_take_until(&in, '\n', &line) || !hash_parse_id(line, &out->commit) || in.len > 0)
        return error_set(err, ST_MALFORMED, "it is damaged");
    return ST_OK;
}

enum status ref_file_load(const char *path, const char *format, struct ref_file *out,
                          struct error *err)
{
    struct buffer text = {0};
    enum status st = file_read(path, FILE_MAX_BYTES, &text, err);
    if (st == ST_OK && ref_file_parse(buffer_view(&text), format, out, err) != ST_OK)
        st = error_wrap(err, "%s", path);
    buffer_free(&text);
    return st;
}

enum status ref_file_save(const char *path, const char *format, const struct ref_file *ref,
                          struct error *err)
{
    struct buffer text = {0};
    buffer_printf(&text, "nightlog-%s %d\n%s\n%s\n", format, VERSION, ref->name,
                  hash_hex(&ref->commit).text);
    enum status st = buffer_check(&text, err);
    if (st == ST_OK)
        st = folder_make(&io_system, path_parent(path).text, 0700, err);
    if (st == ST_OK)
        st = file_replace(&io_system, path, buffer_view(&text), 0600, err);
    buffer_free(&text);
    return st;
}
