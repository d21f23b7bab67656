/* Statuses, and the message that travels up with them. */
#ifndef NIGHTLOG_CORE_ERROR_H
#define NIGHTLOG_CORE_ERROR_H

#define MUST_CHECK __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_at, args_at) __attribute__((format(printf, format_at, args_at)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* One for each way that a caller can react. */
enum status {
    ST_OK,
    ST_USAGE,       /* The user asked for something that cannot be done. */
    ST_MALFORMED,   /* The input is not in its format. */
    ST_TOO_BIG,     /* The input is over a limit. */
    ST_NEWER,       /* The input is in a format version newer than ours. */
    ST_INVALID,     /* A signature, proof, hash or checksum does not check out. */
    ST_DENIED,      /* This key or token may not do that. */
    ST_CONFLICT,    /* Not the run's next commit; or the thing already exists. */
    ST_NOT_FOUND,   /* No such file, entry, run or blob. */
    ST_GONE,        /* Erased. */
    ST_UNAVAILABLE, /* The same call may work later. */
    ST_FULL,        /* The disk is full. */
    ST_IO,          /* Any other failure of the system, lack of memory included. */
};

struct error {
    enum status status;
    char message[768]; /* One line, cut to fit. It may quote untrusted text. */
};

void error_format(struct error *err, enum status status, const char *format, ...) PRINTF_LIKE(3, 4);
void error_prefix(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);
void error_format_system(struct error *err, int code, const char *format, ...) PRINTF_LIKE(3, 4);

/* Tells the compiler and the analyser what the macros below guarantee: never ST_OK. */
static inline enum status error_status(const struct error *err)
{
    return err->status == ST_OK ? ST_IO : err->status;
}

/* Starts a message and yields the status. The arguments may point into err. */
#define error_set(err, status, ...) (error_format(err, status, __VA_ARGS__), error_status(err))
/* Puts "context: " before the message and yields the status that it already had. */
#define error_wrap(err, ...) (error_prefix(err, __VA_ARGS__), error_status(err))
/* Starts "context: <strerror(code)>". ENOENT is ST_NOT_FOUND, ENOSPC is ST_FULL, others ST_IO. */
#define error_system(err, code, ...)                                                               \
    (error_format_system(err, code, __VA_ARGS__), error_status(err))
#define error_no_memory(err) error_set(err, ST_IO, "out of memory")

/* Keeps the message and changes the status, where a failure means something else to the caller. */
static inline enum status error_recast(struct error *err, enum status status)
{
    err->status = status;
    return error_status(err);
}

#endif
