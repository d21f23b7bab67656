#include "source/source.h"

bool id_prefix_matches(const struct id_prefix *prefix, const struct hash *id)
{
    for (size_t i = 0; prefix->hex[i] != '\0'; i++) {
        unsigned digit = i % 2 == 0 ? id->bytes[i / 2] / 16U : id->bytes[i / 2] % 16U;
        if ("0123456789abcdef"[digit] != prefix->hex[i])
            return false;
    }
    return true;
}

enum status id_prefix_unknown(const struct id_prefix *prefix, struct error *err)
{
    return error_set(err, ST_NOT_FOUND, "no commit's ID begins with %s", prefix->hex);
}

enum status id_prefix_ambiguous(const struct id_prefix *prefix, struct error *err)
{
    return error_set(err, ST_USAGE, "several IDs begin with %s: give more digits", prefix->hex);
}

enum status source_query_unmet(const struct source_query *query, struct error *err)
{
    if (query->commit != NULL)
        return id_prefix_unknown(query->commit, err);
    if (query->run != NULL)
        return error_set(err, ST_NOT_FOUND, "the log has no run \"%s\"", query->run);
    return error_set(err, ST_NOT_FOUND,
                     "the log has no run yet (a reported run is never \"latest\": name it)");
}

enum status source_open(const struct options *options, const struct location *location,
                        const struct trust *trust, const struct source_query *query,
                        struct source **out, struct error *err)
{
    *out = NULL;
    if (location->type == LOCATION_LOG)
        return source_open_log(options, trust->policy, query, out, err);
    if (location->type == LOCATION_FOLDER)
        return source_open_folder(location->path.text, trust->policy, query, out, err);
    return source_open_bundle(location->path.text, out, err);
}

void source_close(struct source *source)
{
    if (source == NULL)
        return;
    buffer_free(&source->checkpoint);
    source->close(source);
}
