/* The device's properties, and what a test sets and reads. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "stand_in.h"

stand_in_counts stand_in_count;

void stand_in_stop(const char *where, const char *rule) {
    fprintf(stderr, "stand-in: %s requires: %s\n", where, rule);
    _exit(STAND_IN_BROKEN_RULE);
}

size_t stand_in_setting(const char *name, size_t usual) {
    const char *text = getenv(name);
    return text != NULL ? strtoull(text, NULL, 10) : usual;
}

void *stand_in_new(size_t bytes) {
    void *memory = calloc(bytes, 1);
    REQUIRE(memory != NULL);
    return memory;
}

bool stand_in_fails(const char *call) {
    static size_t calls;
    const char *failing = getenv("STAND_IN_FAILING");
    return failing != NULL && strcmp(failing, call) == 0 &&
           calls++ == stand_in_setting("STAND_IN_SUCCESSES", 0);
}

__attribute__((destructor)) static void report(void) {
    const stand_in_counts *count = &stand_in_count;
    const char *path = getenv("STAND_IN_REPORT");
    FILE *file = path != NULL ? fopen(path, "w") : NULL;
    if (file != NULL) {
        fprintf(file,
                "{\"launches\": %zu, \"graph_launches\": %zu, \"downloads\": %zu, "
                "\"uploaded_bytes\": %zu, \"peak_bytes\": %zu, \"mapped_bytes\": %zu, "
                "\"refusals\": %zu}\n",
                count->launches, count->graph_launches, count->downloads, count->uploaded_bytes,
                count->peak_bytes, count->mapped_bytes, count->refusals);
        fclose(file);
    }
}

static int capability(void) {
    return (int)stand_in_setting("STAND_IN_CAPABILITY", 9);
}

cudaError_t cudaGetDeviceCount(int *count) {
    if (capability() == 0) {
        return cudaErrorNoDevice;
    }
    *count = 1;
    return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int *version) {
    *version = 13000;
    return cudaSuccess;
}

cudaError_t cudaGetDevice(int *device) {
    MAY_FAIL(cudaErrorUnknown);
    *device = 0;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device) {
    MAY_FAIL(cudaErrorUnknown);
    REQUIRE(device == 0);
    *properties = (struct cudaDeviceProp){"Host stand-in", capability(), 0};
    return cudaSuccess;
}

cudaError_t cudaGetLastError(void) {
    return cudaSuccess;
}

const char *cudaGetErrorString(cudaError_t error) {
    return error == cudaErrorNoDevice ? "no device" : "a planted failure";
}
