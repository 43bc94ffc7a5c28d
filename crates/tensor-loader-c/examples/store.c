// Opens a model through a store of its own, as a program does whose files are assets, encrypted or far away, and
// streams it through two staging buffers of its own, which a runtime would pin.
//
//     store ROOT PATH

#define _POSIX_C_SOURCE 200809L

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tensor_loader.h"

enum { STAGING_BYTES = 4 << 20 };

// A descriptor is all the context that a file or the store needs, and several threads can share it.
static int descriptor(void *context) { return (int)(intptr_t)context; }

static void release(void *context) { close(descriptor(context)); }

static tl_status fail_by_errno(void) {
    tl_status status = errno == ENOENT || errno == ENOTDIR ? TL_NO_SUCH_FILE : TL_IO;
    char message[128];
    return tl_fail(status, strerror_r(errno, message, sizeof message) == 0 ? message : NULL);
}

static tl_status read_ranges(void *file, const tl_request *request) {
    for (const tl_range *range = request->ranges; range < request->ranges + request->count; range++) {
        if (tl_request_is_stopped(request)) return TL_CANCELLED;
        for (size_t done = 0; done < range->len;) {
            char *rest = (char *)range->buffer + done;
            ssize_t len = pread(descriptor(file), rest, range->len - done, (off_t)(range->offset + done));
            if (len < 0) return fail_by_errno();
            if (len == 0) return tl_fail(TL_IO, "the file has become shorter");
            done += (size_t)len;
        }
    }
    return TL_OK;
}

static tl_status open_file(void *root, const char *path, tl_source *source) {
    struct stat about;
    if (fstatat(descriptor(root), path, &about, 0) != 0) return fail_by_errno();
    if (!S_ISREG(about.st_mode)) return TL_NO_SUCH_FILE;
    int file = openat(descriptor(root), path, O_RDONLY);
    if (file < 0) return fail_by_errno();
    source->context = (void *)(intptr_t)file;
    source->len = (uint64_t)about.st_size;
    source->read = read_ranges;
    source->release = release;
    return TL_OK;
}

static tl_status list_folder(void *root, const char *path, tl_listing *listing) {
    int folder = openat(descriptor(root), *path ? path : ".", O_RDONLY | O_DIRECTORY);
    DIR *entries = folder < 0 ? NULL : fdopendir(folder);
    if (!entries) return fail_by_errno();
    tl_status status = TL_OK;
    for (struct dirent *entry; status == TL_OK && (entry = readdir(entries));) {
        struct stat about;
        if (entry->d_name[0] == '.' || fstatat(folder, entry->d_name, &about, 0) != 0) continue;
        status = S_ISDIR(about.st_mode) ? tl_listing_add_folder(listing, entry->d_name)
                                        : tl_listing_add_file(listing, entry->d_name, (uint64_t)about.st_size);
    }
    closedir(entries);
    return status == TL_OK ? TL_OK : tl_fail(status, tl_last_error());
}

struct device {
    uint64_t bytes, sum;
};

// A runtime would copy to the device here, and wait for that: the buffer is filled again once this returns.
static tl_status upload(void *context, const tl_chunk *chunk) {
    struct device *device = context;
    for (size_t at = 0; at < chunk->len; at++) device->sum += ((const unsigned char *)chunk->data)[at];
    device->bytes += chunk->len;
    return TL_OK;
}

static tl_status stream(const tl_weights *weights) {
    static char staging[2][STAGING_BYTES];
    tl_buffer buffers[] = {{staging[0], STAGING_BYTES}, {staging[1], STAGING_BYTES}};
    size_t count = tl_weights_count(weights);
    tl_tensor **tensors = calloc(count + 1, sizeof *tensors);
    if (!tensors) abort();
    tl_status status = TL_OK;
    for (size_t index = 0; status == TL_OK && index < count; index++) {
        status = tl_weights_tensor_at(weights, index, &tensors[index]);
    }
    struct device device = {0, 0};
    if (status == TL_OK) {
        status = tl_stream_through((const tl_tensor *const *)tensors, count, buffers, 2, NULL, upload, &device);
    }
    if (status == TL_OK) printf("%zu tensors, %" PRIu64 " bytes, sum %" PRIu64 "\n", count, device.bytes, device.sum);
    for (size_t index = 0; index < count; index++) tl_tensor_free(tensors[index]);
    free(tensors);
    return status;
}

int main(int argc, char **argv) {
    int root = argc == 3 ? open(argv[1], O_RDONLY | O_DIRECTORY) : -1;
    if (root < 0) {
        fputs("usage: store ROOT PATH, where ROOT is a folder\n", stderr);
        return 2;
    }
    tl_store store = {
        .context = (void *)(intptr_t)root, .open = open_file, .list = list_folder, .release = release, .label = "mine:",
    };
    tl_weights *weights;
    tl_status status = tl_open_store(&store, argv[2], NULL, &weights);
    if (status == TL_OK) status = stream(weights);
    if (status != TL_OK) fprintf(stderr, "error %d: %s\n", (int)status, tl_last_error());
    tl_weights_free(weights);
    return status != TL_OK;
}
