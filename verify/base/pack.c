#include "base/pack.h"

#include <inttypes.h>
#include <pthread.h>
#include <zstd.h>

#define MAGIC "NLOGPACK"
#define VERSION 1
#define LEVEL 3

bool pack_position_before(struct pack_position a, struct pack_position b)
{
    return a.pack != b.pack ? a.pack < b.pack : a.offset < b.offset;
}

bool pack_frame_at(struct bytes pack, const struct blob_location *location, struct bytes *out)
{
    return bytes_take(&pack, location->at.offset, out) && bytes_take(&pack, location->length, out);
}

void pack_header_encode(struct buffer *out)
{
    /* The version is followed by its complement, so a changed byte is damage, not a new format. */
    buffer_append_str(out, MAGIC);
    buffer_append_be(out, 2, VERSION);
    buffer_append_be(out, 2, UINT16_MAX - VERSION);
}

enum status pack_header_check(struct bytes in, struct error *err)
{
    uint64_t version, complement;
    if (!bytes_skip_prefix(&in, MAGIC) || !bytes_take_be(&in, 2, &version) ||
        !bytes_take_be(&in, 2, &complement) || version + complement != UINT16_MAX || version == 0)
        return error_set(err, ST_INVALID, "the pack's header is damaged");
    if (version > VERSION)
        return error_set(err, ST_NEWER, "pack format %" PRIu64 " is newer than this program",
                         version);
    return ST_OK;
}

/* Making a zstd context costs more than a small blob does, so each thread keeps its own. */
static pthread_key_t compressor_key, expander_key;
static pthread_once_t keys_once = PTHREAD_ONCE_INIT;
static bool keys_made;

static void free_compressor(void *context)
{
    ZSTD_freeCCtx(context);
}

static void free_expander(void *context)
{
    ZSTD_freeDCtx(context);
}

static void make_keys(void)
{
    keys_made = pthread_key_create(&compressor_key, free_compressor) == 0 &&
                pthread_key_create(&expander_key, free_expander) == 0;
}

static void *thread_context(const pthread_key_t *key)
{
    pthread_once(&keys_once, make_keys);
    if (!keys_made)
        return NULL;
    if (pthread_getspecific(*key) == NULL) {
        bool compresses = key == &compressor_key;
        void *context = compresses ? (void *)ZSTD_createCCtx() : (void *)ZSTD_createDCtx();
        if (pthread_setspecific(*key, context) != 0)
            (compresses ? free_compressor : free_expander)(context);
    }
    return pthread_getspecific(*key);
}

enum status pack_compress(struct bytes blob, struct buffer *out, struct error *err)
{
    size_t room = ZSTD_compressBound(blob.len);
    ZSTD_CCtx *context = thread_context(&compressor_key);
    uint8_t *to = buffer_reserve(out, room);
    if (context == NULL || to == NULL)
        return error_no_memory(err);
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, LEVEL);
    /* Add a checksum. Without one, a partly overwritten frame could still decompress, and would
     * look like a blob with the wrong hash instead of like damage. */
    ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
    size_t len = ZSTD_compress2(context, to, room, blob.ptr, blob.len);
    if (ZSTD_isError(len))
        return error_set(err, ST_IO, "compress a blob: %s", ZSTD_getErrorName(len));
    out->len += len;
    return ST_OK;
}

enum status pack_expand(struct bytes frame, struct buffer *out, struct error *err)
{
    if (bytes_all_zero(frame))
        return error_set(err, ST_GONE, "it is overwritten with zeroes");
    /* The values for "unknown" and "error" are above the limit too. */
    unsigned long long size = ZSTD_getFrameContentSize(frame.ptr, frame.len);
    if (size < BLOB_SALT_BYTES || size > BLOB_MAX_BYTES)
        return error_set(err, ST_INVALID, "it is not a compressed blob");
    ZSTD_DCtx *context = thread_context(&expander_key);
    uint8_t *to = buffer_reserve(out, (size_t)size);
    if (context == NULL || to == NULL)
        return error_no_memory(err);
    size_t len = ZSTD_decompressDCtx(context, to, (size_t)size, frame.ptr, frame.len);
    if (ZSTD_isError(len))
        return error_set(err, ST_INVALID, "it does not decompress: %s", ZSTD_getErrorName(len));
    out->len += len;
    return ST_OK;
}
