// Looks at a model as a runtime does that computes from the file: which tensors are tied, where the others lie,
// and what each quantized layer is made of.
//
//     packed PATH

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "tensor_loader.h"

static void print_shape(const char *title, const size_t *shape, size_t rank) {
    printf("%s [", title);
    for (size_t axis = 0; axis < rank; axis++) printf("%s%zu", axis ? ", " : "", shape[axis]);
    putchar(']');
}

static tl_status print_place(const tl_tensor *tensor) {
    const void *data;
    tl_location location;
    tl_status status = tl_tensor_borrow(tensor, &data);
    if (status == TL_OK) status = tl_tensor_location(tensor, &location);
    if (status == TL_OK) {
        printf(" at %" PRIu64 " of %s", location.offset, location.path);
        if (location.len > 0) printf(", first byte %d", *(const unsigned char *)data);
    }
    if (status != TL_NOT_IN_PLACE) return status;
    fputs(" must be read", stdout);
    return TL_OK;
}

static tl_status print_tensors(const tl_weights *weights) {
    size_t count = tl_weights_count(weights), *firsts = calloc(count + 1, sizeof *firsts);
    tl_status status = tl_weights_ties(weights, firsts, count);
    for (size_t index = 0; status == TL_OK && index < count; index++) {
        tl_tensor *tensor;
        if ((status = tl_weights_tensor_at(weights, index, &tensor)) != TL_OK) break;
        tl_text name = tl_tensor_name(tensor);
        printf("%.*s %s", (int)name.len, name.data, tl_type_name(tl_tensor_type(tensor)));
        if (tl_tensor_block_type(tensor) != TL_BLOCK_NONE) printf(" (ggml type %d)", tl_tensor_block_type(tensor));
        if (firsts[index] != index) {
            printf(" is tied to tensor %zu", firsts[index]);
        } else {
            status = print_place(tensor);
        }
        putchar('\n');
        tl_tensor_free(tensor);
    }
    free(firsts);
    return status;
}

static tl_status print_layer(const tl_layer *layer) {
    static const struct {
        tl_role role;
        const char *title;
    } parts[] = {
        {TL_ROLE_CODES, ", codes"},   {TL_ROLE_SCALES, ", scales"},           {TL_ROLE_ZERO_POINTS, ", zero points"},
        {TL_ROLE_BIASES, ", biases"}, {TL_ROLE_GROUP_INDEX, ", group index"}, {TL_ROLE_GLOBAL_SCALE, ", global scale"},
    };
    tl_layer_info info;
    tl_status status = tl_layer_describe(layer, &info);
    if (status != TL_OK) return status;
    printf("%.*s: %.*s", (int)info.name.len, info.name.data, (int)info.scheme.len, info.scheme.data);
    print_shape("", info.shape, info.rank);
    print_shape(" in groups of", info.group, info.group_rank);
    for (size_t index = 0; status == TL_OK && index < sizeof parts / sizeof *parts; index++) {
        tl_tensor *part;
        status = tl_layer_part(layer, parts[index].role, &part);
        if (part) print_shape(parts[index].title, tl_tensor_shape(part), tl_tensor_rank(part));
        tl_tensor_free(part);
    }
    putchar('\n');
    return status;
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: packed PATH\nbuilt with %s, running with %s\n", TL_VERSION_STRING, tl_version());
        return 2;
    }
    if (tl_version_number() < TL_VERSION_NUMBER) {
        fputs("the library is older than its header\n", stderr);
        return 1;
    }
    tl_weights *weights;
    size_t count = 0;
    tl_status status = tl_open(argv[1], NULL, &weights);
    if (status == TL_OK) status = print_tensors(weights);
    if (status == TL_OK) status = tl_weights_layer_count(weights, &count);
    for (size_t index = 0; status == TL_OK && index < count; index++) {
        tl_layer *layer;
        status = tl_weights_layer_at(weights, index, &layer);
        if (status == TL_OK) status = print_layer(layer);
        tl_layer_free(layer);
    }
    if (status != TL_OK) fprintf(stderr, "error %d: %s\n", (int)status, tl_last_error());
    tl_weights_free(weights);
    return status != TL_OK;
}
