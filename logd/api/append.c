/* POST /v1/commits */
#include "api/internal.h"

#include <stdlib.h>

static json_t *describe_head(const struct submission *submission)
{
    const struct run_head *head = &submission->head;
    if (!submission->has_head)
        return json_pack("{s:n}", "head");
    return json_pack("{s:{s:I, s:o, s:b}}", "head", "seq", (json_int_t)head->seq, "id",
                     json_id(&head->id), "sealed", head->sealed);
}

static void finish(struct submission *submission)
{
    struct request *request = submission->context;
    if (submission->error.status == ST_OK)
        reply_buffer(request, 200, TYPE_TEXT, &submission->receipt);
    else if (submission->error.status == ST_CONFLICT)
        reply_problem(request, 409, submission->error.message, describe_head(submission));
    else
        reply_error(request, &submission->error);
    log_submission_free(submission);
    free(submission);
}

void post_commits(void *context, struct request *request)
{
    const struct api *api = context;
    if (!request_has_type(request, "application/cbor-seq")) {
        reply_problem(request, 400, "the Content-Type must be application/cbor-seq", NULL);
        return;
    }
    struct submission *submission = calloc(1, sizeof *submission);
    if (submission == NULL) {
        reply_problem(request, 503, "out of memory", NULL);
        return;
    }
    submission->finish = finish;
    submission->context = request;
    if (log_prepare(api->log, request_body(request), submission))
        sequencer_submit(api->sequencer, submission, request_came_alone(request));
    else
        finish(submission);
}
