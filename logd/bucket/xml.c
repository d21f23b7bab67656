#include "bucket/xml.h"

#include <expat.h>
#include <limits.h>
#include <string.h>

struct reading {
    XML_Parser parser;
    struct xml_reply *reply;
    unsigned depth;
    struct buffer text;
};

static void on_start(void *context, const char *name, const char **attributes)
{
    struct reading *reading = context;
    (void)attributes;
    if (reading->depth++ == 0)
        reading->reply->is_listing = strcmp(name, "ListBucketResult") == 0;
    reading->text.len = 0;
}

static void on_text(void *context, const char *text, int len)
{
    buffer_append(&((struct reading *)context)->text, bytes_of(text, (size_t)len));
}

static void on_end(void *context, const char *name)
{
    struct reading *reading = context;
    struct xml_reply *reply = reading->reply;
    struct bytes text = buffer_view(&reading->text), rest = text, line;
    unsigned depth = reading->depth--;
    if (depth == 3 && strcmp(name, "Key") == 0 && !bytes_take_until(&rest, '\n', &line)) {
        buffer_append(&reply->keys, text);
        buffer_append_str(&reply->keys, "\n");
    } else if (depth == 2 && strcmp(name, "IsTruncated") == 0) {
        reply->truncated = bytes_is(bytes_trim(text), "true");
    } else if (depth == 2 && strcmp(name, "NextContinuationToken") == 0) {
        buffer_append(&reply->token, text);
    } else if (depth == 2 && strcmp(name, "Code") == 0) {
        buffer_append(&reply->code, text);
    } else if (depth == 2 && strcmp(name, "Message") == 0) {
        buffer_append(&reply->message, text);
    }
    reading->text.len = 0;
}

/* Without a DTD there are no entities to expand. */
static void on_doctype(void *context, const char *name, const char *system, const char *public,
                       int has_subset)
{
    (void)name, (void)system, (void)public, (void)has_subset;
    XML_StopParser(((struct reading *)context)->parser, XML_FALSE);
}

enum status xml_reply_parse(struct bytes in, struct xml_reply *out, struct error *err)
{
    struct reading reading = {.parser = XML_ParserCreate(NULL), .reply = out};
    if (reading.parser == NULL)
        return error_no_memory(err);
    XML_SetUserData(reading.parser, &reading);
    XML_SetElementHandler(reading.parser, on_start, on_end);
    XML_SetCharacterDataHandler(reading.parser, on_text);
    XML_SetStartDoctypeDeclHandler(reading.parser, on_doctype);
    bool parsed = in.len > 0 && in.len <= INT_MAX &&
                  XML_Parse(reading.parser, (const char *)in.ptr, (int)in.len, 1) == XML_STATUS_OK;
    bool failed = reading.text.failed || out->keys.failed || out->token.failed;
    XML_ParserFree(reading.parser);
    buffer_free(&reading.text);
    if (failed)
        return error_no_memory(err);
    return parsed ? ST_OK : error_set(err, ST_MALFORMED, "the reply is not XML");
}

void xml_reply_free(struct xml_reply *reply)
{
    buffer_free(&reply->keys);
    buffer_free(&reply->token);
    buffer_free(&reply->code);
    buffer_free(&reply->message);
    *reply = (struct xml_reply){0};
}
