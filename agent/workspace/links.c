/* Names the links that lead out of the copy, to nothing that the sandbox shows. */
#include "workspace/prepare.h"

#include "base/files.h"
#include "base/path.h"

#include <string.h>
#include <unistd.h>

#define MAX_NAMED 5
#define MAX_ARGUMENT_BYTES 65536

/* Only the sandbox knows all that it shows, and under Docker what the image has. */
static const char script[] = "for link; do [ -e \"./$link\" ] || printf '%s\\0' \"$link\"; done";

/* Where the link leads if the copy is at `top`, going by its text alone. */
static struct path destination(const char *top, const char *link, const char *target)
{
    struct path path = path_parent(path_join(top, link).text);
    path_extend(path.text, target);
    return path;
}

static bool read_target(const struct copy *copy, const char *link, struct path *target)
{
    *target = (struct path){0};
    return readlinkat(copy->root, link, target->text, PATH_MAX) > 0;
}

static bool leads_out(const struct copy *copy, const struct tree_entry *entry)
{
    const char *top = copy->config->mount_point;
    struct path target;
    if (entry->mode != TREE_LINK || entry->removed || !read_target(copy, entry->path, &target))
        return false;
    struct path path = destination(top, entry->path, target.text);
    return !path_below(path.text, top) &&
           !path_below(path.text, workspace_source(copy->start->workspace));
}

static void name_link(struct copy *copy, const char *link)
{
    struct path target;
    if (!read_target(copy, link, &target))
        return;
    struct path path = destination(workspace_source(copy->start->workspace), link, target.text);
    if (!path_exists(path.text))
        copy_note(copy, "the link %s leads out of the workspace, to %s, which does not exist", link,
                  path.text);
    else /* A relative link starts from another place in the sandbox, and would miss the mount. */
        copy_note(copy, "the link %s leads out of the workspace: %sadd --mount %s", link,
                  target.text[0] == '/' ? "" : "make it absolute, and ", path.text);
}

enum status copy_name_links(struct copy *copy, struct error *err)
{
    enum status st = ST_OK;
    size_t broken = 0;
    for (size_t next = 0; st == ST_OK && next < copy->tree->count;) {
        struct strings links = {0};
        struct process_result answer = {0};
        for (size_t bytes = 0; next < copy->tree->count && bytes < MAX_ARGUMENT_BYTES; next++) {
            const struct tree_entry *entry = &copy->tree->entries[next];
            if (leads_out(copy, entry)) {
                strings_add(&links, entry->path);
                bytes += strlen(entry->path) + 1 + sizeof(char *);
            }
        }
        if (links.count > 0 || links.failed)
            st = copy_run_script(copy, script, &links, &answer, err);
        struct bytes rest = buffer_view(&answer.out);
        struct bytes link;
        while (bytes_take_until(&rest, '\0', &link))
            if (strings_contain(strings_view(&links), (const char *)link.ptr) &&
                broken++ < MAX_NAMED)
                name_link(copy, (const char *)link.ptr);
        process_result_free(&answer);
        strings_free(&links);
    }
    if (broken > MAX_NAMED)
        copy_note(copy, "and %zu more that lead out: `find . -type l` lists all links",
                  broken - MAX_NAMED);
    return st;
}
