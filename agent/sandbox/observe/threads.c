#include "sandbox/observe/threads.h"

#include "sandbox/kernel.h"
#include "sandbox/observe/tracee.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define MAX_COMMAND_LINE 1024

struct thread *threads_find(const struct threads *threads, pid_t tid)
{
    for (size_t i = threads->count; i-- > 0;)
        if (threads->items[i].event.tid == tid)
            return &threads->items[i];
    return NULL;
}

struct thread *threads_get(struct threads *threads, pid_t tid)
{
    struct thread *known = threads_find(threads, tid);
    if (known)
        return known;
    struct thread *items = reallocarray(threads->items, threads->count + 1, sizeof *items);
    if (!items)
        return NULL;
    threads->items = items;
    items[threads->count] = (struct thread){.event.tid = tid};
    return &items[threads->count++];
}

void threads_remove(struct threads *threads, pid_t tid)
{
    struct thread *thread = threads_find(threads, tid);
    if (!thread)
        return;
    size_t after = --threads->count - (size_t)(thread - threads->items);
    memmove(thread, thread + 1, after * sizeof *thread);
}

void threads_free(struct threads *threads)
{
    free(threads->items);
    *threads = (struct threads){0};
}

void threads_count_exit(const struct threads *threads, struct thread *thread, uint64_t total_bytes)
{
    struct thread_family *family = &thread->family;
    if (!thread->leads_process) {
        struct thread *leader = threads_find(threads, family->process);
        if (leader)
            leader->family.has_lost_thread = true;
        return;
    }
    /* An agent's processes are counted by their live threads, so what its other threads wrote long
     * ago would come back now as new. */
    if (!(thread->job->agent && family->has_lost_thread))
        thread->job->traced.written_bytes += total_bytes - MIN(total_bytes, family->children_bytes);
    family->has_exited = true;
    struct thread *parent = threads_find(threads, family->parent);
    if (parent)
        parent->family.children_bytes += total_bytes;
    /* Its live children have passed to process 1, or to a subreaper that will wait for them. */
    for (size_t i = 0; i < threads->count; i++) {
        struct thread *child = &threads->items[i];
        if (child->leads_process && child->family.parent == family->process)
            child->family.parent = tracee_parent(child->event.tid);
    }
}

pid_t threads_pick_culprit(const struct threads *threads, const struct job *job)
{
    pid_t culprit = 0;
    uint64_t best = 0;
    struct buffer text = {0};
    for (size_t i = 0; i < threads->count; i++) {
        pid_t tid = threads->items[i].event.tid;
        struct task_stat stat;
        if (threads->items[i].job != job ||
            !kernel_read(&text, AT_FDCWD, "/proc/%d/task/%d/stat", tid, tid) ||
            !kernel_task_stat(&text, &stat) || stat.state == 'Z' || stat.state == 'X')
            continue;
        bool running = stat.state == 'R' || stat.state == 't';
        uint64_t score = running ? 2 + stat.own_ms : threads->items[i].leads_process;
        if (score >= best) {
            best = score;
            culprit = tid;
        }
    }
    buffer_free(&text);
    return culprit;
}

static const char *read_command_line(pid_t tid, struct buffer *text)
{
    kernel_read(text, AT_FDCWD, "/proc/%d/cmdline", tid);
    if (text->len > MAX_COMMAND_LINE)
        text->len = MAX_COMMAND_LINE;
    for (size_t i = 0; i + 1 < text->len; i++)
        if (text->ptr[i] == '\0')
            text->ptr[i] = ' ';
    return buffer_str(text);
}

void threads_list_processes(const struct threads *threads, const struct job *job,
                            struct strings *out)
{
    struct threads listed = {0};
    struct buffer text = {0};
    for (size_t i = 0; i < threads->count; i++) {
        if (threads->items[i].job != job)
            continue;
        /* Any thread will do. The first may have exited, and then shows nothing. */
        pid_t tid = threads->items[i].event.tid;
        pid_t process = tracee_process(tid);
        char program[PATH_MAX];
        if (threads_find(&listed, process) || !tracee_program(tid, program))
            continue;
        threads_get(&listed, process);
        strings_add(out, program);
        strings_add(out, read_command_line(tid, &text));
    }
    buffer_free(&text);
    threads_free(&listed);
}
