// Lists a file, a folder or a URL, and prints the first values of the tensor that is named, as floats.
//
//     list PATH [TENSOR]

#include <stdio.h>
#include <stdlib.h>

#include "tensor_loader.h"

enum { SHOWN = 4 };

static tl_status list(const tl_weights *weights) {
    printf("%s, %zu tensors\n", tl_weights_format(weights), tl_weights_count(weights));
    for (size_t index = 0; index < tl_weights_count(weights); index++) {
        tl_tensor *tensor;
        tl_status status = tl_weights_tensor_at(weights, index, &tensor);
        if (status != TL_OK) return status;
        tl_text name = tl_tensor_name(tensor);
        printf("%.*s %s [", (int)name.len, name.data, tl_tensor_dtype(tensor));
        for (size_t axis = 0; axis < tl_tensor_rank(tensor); axis++) {
            printf("%s%zu", axis ? ", " : "", tl_tensor_shape(tensor)[axis]);
        }
        puts("]");
        tl_tensor_free(tensor);
    }
    return TL_OK;
}

// The three views are lazy: only the first row is read, and it is converted in one pass.
static tl_status show(const tl_weights *weights, const char *name) {
    tl_tensor *stored = NULL, *real = NULL, *row = NULL, *wide = NULL;
    float *values = NULL;
    tl_status status = tl_weights_tensor(weights, name, &stored);
    if (status == TL_OK) status = tl_tensor_dequantize(stored, &real);
    if (status == TL_OK && tl_tensor_rank(real) > 1) status = tl_tensor_narrow(real, 0, 0, 1, &row);
    if (status == TL_OK) status = tl_tensor_cast(row ? row : real, "float32", &wide);
    if (status == TL_OK) {
        size_t len = tl_tensor_byte_len(wide);
        values = malloc(len);
        status = tl_tensor_read(wide, values, len);
        for (size_t index = 0; status == TL_OK && index < SHOWN && index < len / sizeof *values; index++) {
            printf("%.6g\n", values[index]);
        }
    }
    free(values);
    tl_tensor_free(wide);
    tl_tensor_free(row);
    tl_tensor_free(real);
    tl_tensor_free(stored);
    return status;
}

int main(int argc, char **argv) {
    if (argc != 2 && argc != 3) {
        fputs("usage: list PATH [TENSOR]\n", stderr);
        return 2;
    }
    tl_weights *weights;
    tl_status status = tl_open(argv[1], NULL, &weights);
    if (status == TL_OK) status = argc == 3 ? show(weights, argv[2]) : list(weights);
    if (status != TL_OK) fprintf(stderr, "error %d: %s\n", (int)status, tl_last_error());
    tl_weights_free(weights);
    return status != TL_OK;
}
