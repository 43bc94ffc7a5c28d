// Takes a model through the steps that the arguments name, in their order, and saves it. Nothing is read before that.
//
//     convert SOURCE TARGET [lora ADAPTER | drop TEXT | strip PREFIX | fuse A,B | cast TYPE | quantize TYPE]...

#include <stdio.h>
#include <string.h>

#include "tensor_loader.h"

static bool lacks(void *text, tl_text name) { return strstr(name.data, text) == NULL; }

static const char *strip(void *prefix, tl_text name) {
    return strncmp(name.data, prefix, strlen(prefix)) == 0 ? name.data + strlen(prefix) : NULL;
}

// Adds the rows of two matrices as one that is transposed, as a kernel may want them.
static tl_status fuse(const tl_weights *model, char *names, tl_weights **out) {
    tl_tensor *halves[2] = {NULL, NULL}, *joined = NULL, *transposed = NULL, *fused = NULL;
    tl_status status = tl_weights_tensor(model, strtok(names, ","), &halves[0]);
    if (status == TL_OK) status = tl_weights_tensor(model, strtok(NULL, ","), &halves[1]);
    if (status == TL_OK) status = tl_tensor_concat((const tl_tensor *const *)halves, 2, 0, &joined);
    if (status == TL_OK) status = tl_tensor_transpose(joined, 0, 1, &transposed);
    if (status == TL_OK) status = tl_tensor_with_name(transposed, "fused", &fused);
    if (status == TL_OK) status = tl_weights_with_tensors(model, (const tl_tensor *const *)&fused, 1, out);
    tl_tensor_free(fused);
    tl_tensor_free(transposed);
    tl_tensor_free(joined);
    tl_tensor_free(halves[1]);
    tl_tensor_free(halves[0]);
    return status;
}

static tl_status step(const tl_weights *model, const char *name, char *argument, tl_weights **out) {
    tl_weights *adapter = NULL;
    tl_quantizer *quantizer = NULL;
    tl_status status;
    if (strcmp(name, "lora") == 0) {
        status = tl_open(argument, NULL, &adapter);
        if (status == TL_OK) status = tl_weights_with_lora(model, adapter, out);
    } else if (strcmp(name, "drop") == 0) {
        status = tl_weights_filter(model, lacks, argument, out);
    } else if (strcmp(name, "strip") == 0) {
        status = tl_weights_rename(model, strip, argument, out);
    } else if (strcmp(name, "fuse") == 0) {
        status = fuse(model, argument, out);
    } else if (strcmp(name, "cast") == 0) {
        status = tl_weights_cast(model, argument, out);
    } else {
        status = tl_quantizer_new(argument, &quantizer);
        if (status == TL_OK) status = tl_weights_quantize(model, quantizer, out);
    }
    tl_quantizer_free(quantizer);
    tl_weights_free(adapter);
    return status;
}

static tl_status save(const tl_weights *model, const char *target) {
    tl_save_options *options = tl_save_options_new();
    tl_saved *saved = NULL;
    tl_status status = tl_save_options_set_max_shard_size(options, UINT64_C(5000000000));
    if (status == TL_OK) status = tl_save(model, target, options, &saved);
    for (size_t index = 0; index < tl_saved_file_count(saved); index++) {
        printf("wrote %s\n", tl_saved_file_at(saved, index));
    }
    for (size_t index = 0; status == TL_OK && index < tl_saved_notice_count(saved); index++) {
        tl_text text;
        bool is_routine;
        status = tl_saved_notice_at(saved, index, &text, &is_routine);
        if (status == TL_OK && !is_routine) printf("note: %.*s\n", (int)text.len, text.data);
    }
    tl_saved_free(saved);
    tl_save_options_free(options);
    return status;
}

static bool is_step(const char *name) {
    static const char *const steps[] = {"lora", "drop", "strip", "fuse", "cast", "quantize"};
    for (size_t index = 0; index < sizeof steps / sizeof *steps; index++) {
        if (strcmp(name, steps[index]) == 0) return true;
    }
    return false;
}

int main(int argc, char **argv) {
    bool is_sound = argc >= 3 && argc % 2 == 1;
    for (int index = 3; is_sound && index < argc; index += 2) is_sound = is_step(argv[index]);
    if (!is_sound) {
        fputs("usage: convert SOURCE TARGET [STEP ARGUMENT]...\n", stderr);
        return 2;
    }
    tl_weights *model;
    tl_status status = tl_open(argv[1], NULL, &model);
    for (int index = 3; status == TL_OK && index < argc; index += 2) {
        tl_weights *next = NULL;
        status = step(model, argv[index], argv[index + 1], &next);
        tl_weights_free(model);
        model = next;
    }
    if (status == TL_OK) status = save(model, argv[2]);
    if (status != TL_OK) fprintf(stderr, "error %d: %s\n", (int)status, tl_last_error());
    tl_weights_free(model);
    return status != TL_OK;
}
