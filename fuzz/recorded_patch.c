#include "fuzz.h"

#include "apply/recorded.h"
#include "core/bundle.h"

/* Shows the observer a commit and its blobs as check_run() would, but checks none of them. */
static bool show_commit(const struct observer *observer, struct bytes entry, struct bytes *bundle)
{
    struct checked_commit checked = {0};
    struct blob_ref refs[COMMIT_MAX_BLOBS];
    struct error err;
    if (commit_parse(entry, &checked.commit, &err) != ST_OK)
        return false;
    for (size_t i = 0, count = commit_blobs(&checked.commit, refs); i < count; i++) {
        struct bundle_item item;
        struct bytes salt;
        if (bundle_item_take(bundle, &item, &err) != ST_OK)
            return false;
        struct checked_blob blob = {.ref = refs[i], .state = BLOB_ERASED, .content = item.data};
        if (item.type == BUNDLE_BLOB && bytes_take(&blob.content, BLOB_SALT_BYTES, &salt))
            blob.state = BLOB_PRESENT;
        FUZZ_CHECK(observer->blob(observer->context, &checked, &blob, &err) == ST_OK);
    }
    FUZZ_CHECK(observer->end(observer->context, &checked, &err) == ST_OK);
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct recorded_patch patch = {0};
    const struct observer observer = recorded_patch_observer(&patch);
    struct bytes bundle = bytes_of(data, size);
    struct bundle_item item;
    struct error err;
    bool more = bundle_header_take(&bundle, &err) == ST_OK;
    while (more && bundle_item_take(&bundle, &item, &err) == ST_OK)
        more = item.type != BUNDLE_COMMIT || show_commit(&observer, item.data, &bundle);
    if (recorded_patch_finish(&patch, &err) == ST_OK)
        FUZZ_CHECK(patch.diff.len <= size);
    recorded_patch_free(&patch);
    return 0;
}
