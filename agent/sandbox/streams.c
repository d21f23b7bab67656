#include "sandbox/streams.h"

#include "sandbox/kernel.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#define READ_BYTES 65536

/* Returns the step's end. It owns the pipe, or it could not open /dev/stdout. */
static int make_pipe(int *ours, bool step_reads)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    struct sandbox_owner owner = sandbox_owner();
    int theirs = ends[!step_reads];
    *ours = ends[step_reads];
    /* If root cannot give it away, it cannot leave root either, and the command says so. */
    bool given = geteuid() != 0 || fchown(theirs, owner.uid, owner.gid) == 0;
    if ((!given && errno != EINVAL && errno != EPERM) || fcntl(*ours, F_SETFL, O_NONBLOCK) != 0)
        io_close(&theirs);
    return theirs;
}

enum status streams_open(struct streams *streams, const struct sandbox_step *step,
                         size_t limit_bytes, struct sandbox_result *result,
                         int theirs[STREAM_COUNT], struct error *err)
{
    *streams = (struct streams){
        .each = {{step->relay_stdin ? step->stdin_fd : -1, -1, .kept = NULL},
                 {-1, step->relay_output ? step->stdout_fd : -1, .kept = &result->out},
                 {-1, step->relay_output ? step->stderr_fd : -1, .kept = &result->err}},
        .limit_bytes = limit_bytes,
    };
    theirs[0] = step->relay_stdin ? make_pipe(&streams->each[0].to, true)
                                  : open("/dev/null", O_RDONLY | O_CLOEXEC);
    theirs[1] = make_pipe(&streams->each[1].from, false);
    theirs[2] = make_pipe(&streams->each[2].from, false);
    if (theirs[0] < 0 || theirs[1] < 0 || theirs[2] < 0)
        return error_system(err, errno, "make the step's streams");
    return ST_OK;
}

static void keep_last(struct buffer *tail, size_t len)
{
    if (tail->len <= len)
        return;
    memmove(tail->ptr, tail->ptr + tail->len - len, len);
    tail->len = len;
}

static void keep(struct sandbox_output *output, struct bytes data, size_t limit_bytes)
{
    size_t tail_bytes = limit_bytes / 2;
    struct bytes first;
    output->total_bytes += data.len;
    if (bytes_take(&data, MIN(data.len, limit_bytes - tail_bytes - output->head.len), &first))
        buffer_append(&output->head, first);
    buffer_append(&output->tail, data);
    if (output->tail.len > 2 * tail_bytes)
        keep_last(&output->tail, tail_bytes);
}

/* Closing our pipe tells the step: by an end of file, or by a SIGPIPE. */
static void end_stream(struct stream *stream)
{
    io_close(stream->kept ? &stream->from : &stream->to);
    stream->from = stream->to = -1;
    buffer_free(&stream->waiting);
}

/* False if there is nothing to read for now. */
static bool take_in(struct stream *stream, size_t limit_bytes)
{
    uint8_t data[READ_BYTES];
    ssize_t got = read(stream->from, data, sizeof data);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return false;
    if (got <= 0) {
        end_stream(stream);
        return false;
    }
    if (stream->kept)
        keep(stream->kept, bytes_of(data, (size_t)got), limit_bytes);
    if (stream->to >= 0)
        buffer_append(&stream->waiting, bytes_of(data, (size_t)got));
    return true;
}

/* The caller's descriptor may be a blocking one, where POLLOUT promises room for PIPE_BUF. */
static bool pass_on(struct stream *stream)
{
    size_t len = MIN(stream->waiting.len - stream->sent, PIPE_BUF);
    ssize_t written = write(stream->to, stream->waiting.ptr + stream->sent, len);
    if (written < 0)
        return errno == EAGAIN || errno == EINTR;
    stream->sent += (size_t)written;
    if (stream->sent == stream->waiting.len)
        stream->sent = stream->waiting.len = 0;
    return true;
}

void streams_watch(const struct streams *streams, struct pollfd fds[STREAM_COUNT])
{
    for (size_t i = 0; i < STREAM_COUNT; i++) {
        const struct stream *stream = &streams->each[i];
        fds[i] = stream->waiting.len > 0 ? (struct pollfd){stream->to, POLLOUT, 0}
                                         : (struct pollfd){stream->from, POLLIN, 0};
    }
}

void streams_serve(struct streams *streams, const struct pollfd fds[STREAM_COUNT])
{
    for (size_t i = 0; i < STREAM_COUNT; i++) {
        struct stream *stream = &streams->each[i];
        if (fds[i].revents && fds[i].events == POLLIN) {
            take_in(stream, streams->limit_bytes);
        } else if (fds[i].revents && !pass_on(stream)) {
            if (stream->kept) /* What the step has written already belongs in the record. */
                take_in(stream, streams->limit_bytes);
            end_stream(stream);
        }
    }
}

/* Stops at what the pipe holds now, as a process in the background may never stop writing. */
static void drain(struct stream *stream, size_t limit_bytes, int cancel_fd)
{
    int held = 0;
    if (stream->from >= 0)
        ioctl(stream->from, FIONREAD, &held);
    uint64_t goal = stream->kept->total_bytes + (uint64_t)held;
    do {
        while (stream->waiting.len > 0) {
            struct pollfd fds[] = {{stream->to, POLLOUT, 0}, {cancel_fd, POLLIN, 0}};
            if (poll(fds, COUNT_OF(fds), -1) < 0 && errno == EINTR)
                continue;
            if (!fds[0].revents || !pass_on(stream)) {
                stream->to = -1;
                stream->waiting.len = 0;
            }
        }
    } while (stream->kept->total_bytes < goal && take_in(stream, limit_bytes));
}

enum status streams_finish(struct streams *streams, int cancel_fd, struct streams *rest,
                           struct error *err)
{
    bool failed = false;
    for (size_t i = 0; i < STREAM_COUNT; i++) {
        struct stream *stream = &streams->each[i];
        struct sandbox_output *output = stream->kept;
        if (output) {
            drain(stream, streams->limit_bytes, cancel_fd);
            keep_last(&output->tail, streams->limit_bytes / 2);
            failed |= output->tail.failed;
            if (output->total_bytes <= streams->limit_bytes) {
                buffer_append(&output->head, buffer_view(&output->tail));
                buffer_free(&output->tail);
            }
            failed |= output->head.failed;
        }
        if (rest) {
            rest->each[i].from = output ? stream->from : -1;
            rest->each[i].to = stream->from = -1;
        }
        end_stream(stream);
    }
    return failed ? error_no_memory(err) : ST_OK;
}
