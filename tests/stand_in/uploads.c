/* Uploads that are under way, and the events that tell the host when they are not. */
#include <stdlib.h>
#include <string.h>

#include "stand_in.h"

typedef struct upload {
    struct upload *next;
    size_t number;
    cudaStream_t stream;
    const char *source;
    size_t bytes;
    char sent[];
} upload;

struct stand_in_event {
    cudaStream_t stream;
    size_t latest_upload;
};

static upload *under_way;
static size_t upload_count;

void stand_in_begin_upload(const void *source, size_t bytes, cudaStream_t stream) {
    upload *begun = stand_in_new(sizeof *begun + bytes);
    *begun = (upload){under_way, ++upload_count, stream, source, bytes};
    memcpy(begun->sent, source, bytes);
    under_way = begun;
}

void stand_in_end_uploads(cudaStream_t stream, size_t number) {
    for (upload **link = &under_way; *link != NULL;) {
        upload *each = *link;
        if (each->stream != stream || each->number > number) {
            link = &each->next;
            continue;
        }
        if (memcmp(each->sent, each->source, each->bytes) != 0) {
            stand_in_stop("an upload", "that its source last until the host has waited for it");
        }
        *link = each->next;
        free(each);
    }
}

bool stand_in_is_uploading(const void *start, size_t bytes) {
    const upload *each = under_way;
    while (each != NULL && (uintptr_t)each->source - (uintptr_t)start >= bytes) {
        each = each->next;
    }
    return each != NULL;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) {
    MAY_FAIL(cudaErrorUnknown);
    REQUIRE(flags == cudaEventDisableTiming);
    *event = stand_in_new(sizeof **event);
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    MAY_FAIL(cudaErrorUnknown);
    REQUIRE(stand_in_is_ready(stream));
    *event = (struct stand_in_event){stream, upload_count};
    return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    MAY_FAIL(cudaErrorUnknown);
    stand_in_end_uploads(event->stream, event->latest_upload);
    return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    free(event);
    return cudaSuccess;
}
