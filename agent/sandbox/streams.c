#include "sandbox/streams.h"

#include "sandbox/kernel.h"
#include "sandbox/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define READ_BYTES 65536
#define HANGUP_MS 1000
#define TERMINAL_BYTES (1 << 17) /* More than the kernel holds for a pseudo-terminal. */

/* A step owns its streams, or it could not open /dev/stdout. If root cannot give one away, it
 * cannot leave root either, and the command says so. */
static bool give_to_step(int fd)
{
    struct sandbox_owner owner = sandbox_owner();
    return geteuid() != 0 || fchown(fd, owner.uid, owner.gid) == 0 || errno == EINVAL ||
           errno == EPERM;
}

/* Returns the step's end. */
static int make_pipe(int *ours, bool step_reads)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    int theirs = ends[!step_reads];
    *ours = ends[step_reads];
    if (!give_to_step(theirs) || fcntl(*ours, F_SETFL, O_NONBLOCK) != 0)
        io_close(&theirs);
    return theirs;
}

static enum status open_terminal(struct streams *streams, const struct sandbox_step *step,
                                 int theirs[STREAM_COUNT], struct error *err)
{
    *streams = (struct streams){
        .each = {{-1, -1, .kept = NULL}, {-1, -1, .kept = NULL}, {-1, -1, .kept = NULL}}};
    streams->cancel_fd = step->cancellable ? step->cancel_fd : -1;
    theirs[1] = theirs[2] = -1;
    if (terminal_open(step->stdin_fd, step->stdout_fd, &streams->terminal, &theirs[0], err))
        return error_status(err);
    if (!give_to_step(theirs[0]) || (theirs[1] = fcntl(theirs[0], F_DUPFD_CLOEXEC, 0)) < 0 ||
        (theirs[2] = fcntl(theirs[0], F_DUPFD_CLOEXEC, 0)) < 0)
        return error_system(err, errno, "make the step's terminal");
    const struct terminal *terminal = streams->terminal;
    streams->each[0] = (struct stream){.from = terminal->keyboard, .to = terminal->master};
    streams->each[1] = (struct stream){.from = terminal->master, .to = terminal->screen};
    streams->each[2].from = terminal->resized;
    return ST_OK;
}

enum status streams_open(struct streams *streams, const struct sandbox_step *step,
                         size_t limit_bytes, struct sandbox_result *result,
                         int theirs[STREAM_COUNT], struct error *err)
{
    if (step->terminal)
        return open_terminal(streams, step, theirs, err);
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
static void end_stream(const struct streams *streams, struct stream *stream)
{
    if (!streams->terminal)
        io_close(stream->kept ? &stream->from : &stream->to);
    stream->from = stream->to = -1;
    buffer_free(&stream->waiting);
}

/* Returns how many bytes there were to read for now. */
static size_t take_in(const struct streams *streams, struct stream *stream)
{
    uint8_t room[READ_BYTES];
    ssize_t got = read(stream->from, room, sizeof room);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return 0;
    if (got <= 0) {
        end_stream(streams, stream);
        return 0;
    }
    struct bytes data = bytes_of(room, (size_t)got);
    if (stream->kept)
        keep(stream->kept, data, streams->limit_bytes);
    else if (streams->terminal && stream == &streams->each[STDIN_FILENO])
        terminal_note_input(streams->terminal);
    if (stream->to >= 0)
        buffer_append(&stream->waiting, data);
    return data.len;
}

/* The caller's descriptor may be a blocking one, where POLLOUT promises room for PIPE_BUF. A
 * regular file has no reader to wait for. */
static bool pass_on(const struct streams *streams, struct stream *stream)
{
    struct bytes data =
        bytes_of(stream->waiting.ptr + stream->sent, stream->waiting.len - stream->sent);
    struct stat info;
    if (data.len > PIPE_BUF && (fstat(stream->to, &info) != 0 || !S_ISREG(info.st_mode)))
        data.len = PIPE_BUF;
    ssize_t written = streams->terminal && stream == &streams->each[STDOUT_FILENO]
                          ? terminal_write(streams->terminal, data)
                          : write(stream->to, data.ptr, data.len);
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

static void close_terminal(struct streams *streams)
{
    for (size_t i = 0; i < STREAM_COUNT; i++)
        end_stream(streams, &streams->each[i]);
    terminal_close(streams->terminal);
    streams->terminal = NULL;
}

void streams_serve(struct streams *streams, const struct pollfd fds[STREAM_COUNT])
{
    for (size_t i = 0; i < STREAM_COUNT; i++) {
        struct stream *stream = &streams->each[i];
        if (!fds[i].revents)
            continue;
        if (streams->terminal && i == STDERR_FILENO) {
            terminal_follow_size(streams->terminal);
        } else if (fds[i].events == POLLIN) {
            take_in(streams, stream);
        } else if (!pass_on(streams, stream)) {
            if (stream->kept) /* What the step has written already belongs in the record. */
                take_in(streams, stream);
            end_stream(streams, stream);
        }
    }
    /* The user's terminal is gone. The SIGHUP that says so may take a moment to come through the
     * shell and cancel the step. If none does, the step's terminal is hung up too. */
    if (streams->terminal && streams->each[STDIN_FILENO].from < 0 &&
        TEMP_FAILURE_RETRY(poll(&(struct pollfd){streams->cancel_fd, POLLIN, 0}, 1,
                                streams->cancel_fd < 0 ? 0 : HANGUP_MS)) <= 0)
        close_terminal(streams);
}

/* Stops at what can have been written by now, as a process in the background may never stop. */
static void drain(const struct streams *streams, struct stream *stream, int cancel_fd)
{
    int held = TERMINAL_BYTES;
    if (!streams->terminal && ioctl(stream->from, FIONREAD, &held) != 0)
        held = 0;
    size_t taken = 0, got = 0;
    do {
        taken += got;
        while (stream->waiting.len > 0) {
            struct pollfd fds[] = {{stream->to, POLLOUT, 0}, {cancel_fd, POLLIN, 0}};
            if (poll(fds, COUNT_OF(fds), -1) < 0 && errno == EINTR)
                continue;
            if (!fds[0].revents || !pass_on(streams, stream)) {
                stream->to = -1;
                stream->waiting.len = 0;
            }
        }
    } while (taken < (size_t)held && (got = take_in(streams, stream)) > 0);
}

enum status streams_finish(struct streams *streams, int cancel_fd, struct streams *rest,
                           struct error *err)
{
    if (streams->terminal) {
        drain(streams, &streams->each[STDOUT_FILENO], cancel_fd);
        close_terminal(streams);
    }
    bool failed = false;
    for (size_t i = 0; i < STREAM_COUNT; i++) {
        struct stream *stream = &streams->each[i];
        struct sandbox_output *output = stream->kept;
        if (output) {
            drain(streams, stream, cancel_fd);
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
        end_stream(streams, stream);
    }
    return failed ? error_no_memory(err) : ST_OK;
}
