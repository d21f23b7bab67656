#include "source/inquiry.h"

#include <string.h>

enum status inquiry_ask_run(struct inquiry *inquiry, const char *run, struct error *err)
{
    if (!run_name_valid(bytes_str(run)))
        return error_set(
            err, ST_USAGE,
            "\"%s\" is not a run's name, which matches [A-Za-z0-9][A-Za-z0-9._-]{0,127}", run);
    if (strcmp(run, ADMIN_RUN) == 0)
        return error_set(err, ST_USAGE, "\"admin\" is the log's own run: \"audit\" checks it");
    inquiry->query.run = strcmp(run, "latest") == 0 ? NULL : run;
    return ST_OK;
}

enum status inquiry_check(struct inquiry *inquiry, const struct options *options,
                          const struct observer *observer, struct error *err)
{
    if (location_choose(options, &inquiry->location, err) != ST_OK ||
        trust_load(options, &inquiry->location, &inquiry->trust, err) != ST_OK ||
        source_open(options, &inquiry->location, &inquiry->trust, &inquiry->query, &inquiry->source,
                    err) != ST_OK)
        return error_status(err);
    return check_run(inquiry->source, &inquiry->query, &inquiry->trust, observer, &inquiry->facts,
                     err);
}

void inquiry_free(struct inquiry *inquiry)
{
    source_close(inquiry->source);
    trust_free(&inquiry->trust);
}
